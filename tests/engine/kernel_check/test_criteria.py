import numpy as np
import pytest

from quantry.engine.kernel_check.criteria import criteria_for, departure, group_of


@pytest.mark.parametrize(
    ("op_types", "float32", "float16", "quantized"),
    [
        (["Reshape"], (1e-7, 1e-10, 1e-6), (1e-4, 1e-8, 1e-3), (0.1, 0.1, 1)),
        (["Concat"], (1e-6, 1e-8, 1e-5), (1e-3, 1e-5, 1e-2), (1.2, 1.2, 2)),
        (["Gemm"], (3e-5, 1e-6, 1e-3), (5e-3, 1e-3, 1), (1.5, 1.5, 10)),
        (["Conv"], (4e-4, 1e-5, 2e-2), (5e-2, 1e-2, 1), (1.5, 1.5, 10)),
        (["Add"] * 5, (4e-4, 1e-5, 1e-2), (5e-2, 1e-2, 1), (2, 2, 12)),
        (["Add"] * 40, (1e-2, 1e-4, 1e-1), (1e-1, 5e-2, 1), (2, 2, 12)),
    ],
)
def test_the_limits(op_types, float32, float16, quantized):
    found = [criteria_for(group_of(op_types), kind) for kind in ("float32", "float16", "quantized")]
    assert found == [float32, float16, quantized]


@pytest.mark.parametrize(
    ("steps", "said"),
    [
        ([1] * 10, None),
        ([3] + [0] * 99, "1 of 100 values are too far off, by up to 3 steps"),
        ([-2] * 10, "its bias is -2 steps, and the limit is 1.2"),
        ([2, -2] * 5, "its mean squared error is 4, and the limit is 1.2"),
        ([2] * 9, None),
    ],
)
def test_three_checks_in_steps_and_means_need_ten(steps, said):
    golden = np.full(len(steps), 200, np.uint8)
    assert departure((golden + np.array(steps)).astype(np.uint8), golden, "simple") == said


def test_floats_are_relative_above_one():
    assert departure(np.float32([1000.009]), np.float32([1000]), "simple") is None
    assert departure(np.float32([1000.02]), np.float32([1000]), "simple")
    assert departure(np.float32([2e-5]), np.float32([0]), "simple")
    assert "bias" in departure(np.full(10, 1000.005, "f"), np.full(10, 1000, "f"), "simple")
    assert departure(np.float16([1.01]), np.float16([1]), "simple") is None


@pytest.mark.parametrize(
    ("actual", "golden"),
    [
        (np.float32([np.nan]), np.float32([1])),
        (np.float32([np.inf]), np.float32([-np.inf])),
        (np.int64([4]), np.int64([5])),
        (np.array([True]), np.array([False])),
        (np.float32([[1]]), np.float32([1])),
        (np.int8([1]), np.uint8([1])),
    ],
)
def test_what_must_be_exact(actual, golden):
    assert departure(actual, golden, "large-graph")
    assert departure(actual, actual, "movement") is None
