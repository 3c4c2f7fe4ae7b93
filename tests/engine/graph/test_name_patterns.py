import pytest

from quantry.engine.graph.name_patterns import matching
from tests.files.files import refused

NAMES = ["/head/Conv", "/head/fc/Gemm", "/body/Conv", "layer[0]"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("/head/*", ["/head/Conv", "/head/fc/Gemm"]),
        ("/????/Conv", ["/head/Conv", "/body/Conv"]),
        ("layer[0]", ["layer[0]"]),
    ],
)
def test_globs_and_exact_names_match(pattern, expected):
    assert matching(pattern, NAMES, "node") == expected


def test_a_pattern_that_matches_nothing_lists_the_nearest_first():
    with refused("no_match", "No node matches '/body/conv'", "nearest: '/body/Conv'"):
        matching("/body/conv", NAMES, "node")
