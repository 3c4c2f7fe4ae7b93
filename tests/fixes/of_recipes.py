"""Fixes that change the recipe. No model here has the usual names or sizes."""

from pathlib import Path

import numpy as np
import onnx_ir as ir
import pytest
from PIL import Image

from quantry.hosting.node_packages import find_node_package
from tests.engine import graphs
from tests.fixes.cases import QUANTIZE, WITH_DATA, case, dense, model, normal
from tests.fixes.pasting import in_the_recipe, into_the_recipe, quoted, write_recipe


def with_a_second_input(declaration):
    """The second input is only passed on, and the data lacks it."""
    kind, name = declaration.rsplit(" ", 1)
    text = f"""(float[n, 64] x, {declaration}) => (float[n, 16] y, {kind} same) {{
        y = MatMul (x, w)
        same = Identity ({name})
    }}"""
    model(text, w=(64, 16))
    np.savez("d.npz", x=normal(96, 64))


@case("have it filled in by", into_the_recipe)
def a_mask_that_the_data_lacks():
    with_a_second_input("int64[n, 64] attention_mask")
    return WITH_DATA


@case("Cannot fill", into_the_recipe)
def a_fill_with_an_axis_that_nothing_sets():
    with_a_second_input("float[n, 3, depth] state")
    return f"{WITH_DATA} {write_recipe(inputs=[{'name': 'state', 'fill': 'ones'}])}"


@case("Cannot fill", into_the_recipe)
def a_fill_with_axes_that_have_no_names():
    with_a_second_input("float[?, 3, ?] state")
    return f"{WITH_DATA} {write_recipe(inputs=[{'name': 'state', 'fill': 'zeros'}])}"


@case("because no length is free", into_the_recipe)
def an_empty_fill_of_a_fixed_shape():
    with_a_second_input("float[2, 3] state")
    return f"{WITH_DATA} {write_recipe(inputs=[{'name': 'state', 'fill': 'empty'}])}"


def photographs(declaration, planes="Identity (pixels)", channels=3):
    text = f"""({declaration} pixels) => (float[n, 64, h, w] y) {{
        planes = {planes}
        y = Conv (planes, kernel)
    }}"""
    model(text, kernel=(64, channels, 3, 3))
    Path("photos").mkdir()
    for seed in range(12):
        pixels = np.random.default_rng(seed).integers(256, size=(40, 50, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(f"photos/{seed}.png")
    return f"{QUANTIZE} --data photos --scheme int8"


HOW_TO_PREPARE = "does not say how the model wants them"


@case(HOW_TO_PREPARE, into_the_recipe)
def photographs_for_a_small_input():
    return photographs("float[n, 3, 16, 24]")


@case(HOW_TO_PREPARE, into_the_recipe)
def photographs_for_a_grey_input():
    return photographs("float[n, 1, 28, 28]", channels=1)


@case(HOW_TO_PREPARE, into_the_recipe)
def photographs_for_an_input_with_channels_last():
    return photographs("float[n, 16, 24, 3]", "Transpose <perm = [0, 3, 1, 2]> (pixels)")


@case(HOW_TO_PREPARE, into_the_recipe)
def photographs_for_an_input_of_bytes():
    return photographs("uint8[n, 3, 16, 24]", "Cast <to = 1> (pixels)")


@case(HOW_TO_PREPARE, into_the_recipe)
def photographs_for_an_input_with_one_free_side():
    return photographs("float[n, 3, 16, width]")


def with_shapes(recipe, names):
    outer, inner = names[0].split(".")
    recipe[outer] = {inner: {"x": [1, 67]}}


@case("Give a dataset, or `benchmark.shapes`", in_the_recipe(with_shapes))
def a_model_that_refuses_made_up_samples():
    text = """(float[n, width] x) => (float[m, 16] y) {
        shape = Constant <value = int64[2] {-1, 67}> ()
        rows = Reshape (x, shape)
        y = MatMul (rows, w)
    }"""
    model(text, w=(67, 16))
    return f"{QUANTIZE} {write_recipe(scheme='w8')}"


def setting(**fields):
    return in_the_recipe(lambda recipe, _: recipe.update(fields))


@case("Set `runtime_version` to", setting(runtime_version="1.24"))
def an_operator_that_the_release_lacks():
    dense()
    swish = graphs.build(
        "(float[n, 64] x) => (float[n, 64] y) { a = MatMul (x, w) y = Swish (a) }",
        opset=24,
        w=normal(64, 64),
    )
    ir.save(swish, "m.onnx")
    return f"{WITH_DATA} {write_recipe(runtime_version='1.16')}"


@case(
    "give a version of ONNX Runtime",
    lambda message, command: command.replace("latest", quoted(message, "1")),
)
def a_release_by_a_word():
    dense()
    return f"{WITH_DATA} --runtime-version latest"


@case("To time it, set", setting(benchmark={"load_float": True}))
def a_float_model_that_is_not_loaded():
    dense()
    return f"{WITH_DATA} {write_recipe(benchmark={'load_float': False})}"


@case("Set `benchmark.threads` to 1", setting(benchmark={"threads": 1}))
def threads_on_the_web():
    if not find_node_package("onnxruntime-web"):
        pytest.skip("It needs onnxruntime-web.")
    dense()
    return f"{WITH_DATA} --target web {write_recipe(benchmark={'threads': 2})}"
