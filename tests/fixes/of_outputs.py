"""Fixes that change how the outputs are judged."""

import numpy as np

from tests.fixes.cases import WITH_DATA, case, model, normal
from tests.fixes.pasting import in_the_recipe, into_the_recipe, quoted, write_recipe

COMPARE = "quantry compare m.onnx c.onnx --data d.npz"


def layer_and(outputs, nodes, path="m.onnx", width=16):
    """A model whose outputs are made from `scores`, with samples."""
    text = f"(float[n, 64] x) => ({outputs}) {{ scores = MatMul (x, w) \n {nodes} }}"
    model(text, path, w=(64, width))
    np.savez("d.npz", x=normal(96, 64))


IN_FOURS = "shape = Constant <value = int64[4] {0, 1, 4, 4}> () \n maps = Reshape (scores, shape)"


@case("to your recipe", into_the_recipe)
def a_limit_on_classes_where_none_are_guessed():
    layer_and("float[n, 1, 4, 4] maps", IN_FOURS)
    return f"{WITH_DATA} --budget kl=0.5"


@case(
    "Leave `class_axis` out",
    in_the_recipe(lambda recipe, names: recipe["outputs"][0].pop(names[0])),
)
def a_class_axis_for_class_numbers():
    layer_and("int64[n, 1] top", "top = ArgMax <axis = 1> (scores)")
    outputs = [{"name": "top", "class_axis": -1}]
    return f"{WITH_DATA} {write_recipe(outputs=outputs, budget={'agreement': 0.8})}"


@case("or leave them out with", into_the_recipe)
def a_candidate_with_fewer_outputs():
    layer_and("float[n, 16] scores, float[n, 16] positive", "positive = Relu (scores)")
    layer_and("float[n, 16] scores", "", "c.onnx")
    return f"{COMPARE} {write_recipe()}"


def with_the_first_limit(message, command):
    return f"{command} --budget {quoted(message, '')}=0.1"


@case("To limit that, add `agreement`", with_the_first_limit)
def top_classes_that_change_within_the_budget():
    layer_and("float[n, 1000] logits", "logits = Identity (scores)", width=1000)
    return f"{WITH_DATA.replace('int8', 'w2')} --budget sqnr_db=1"


def in_boxes(**fields):
    """Sets fields of `boxes`. Each is a function of the names in the message."""

    def change(recipe, names):
        recipe["outputs"][0]["boxes"] |= {key: pick(names) for key, pick in fields.items()}

    return in_the_recipe(change)


def as_boxes(name, fields):
    return f"""{name}_shape = Constant <value = int64[3] {{0, -1, {fields}}}> ()
        {name} = Reshape (scores, {name}_shape)
    """


@case("set `activation` for logits", in_boxes(activation=lambda _: "sigmoid"))
def logits_for_the_scores_of_boxes():
    for path in ("m.onnx", "c.onnx"):
        layer_and("float[n, 20, 6] found", as_boxes("found", 6), path, width=120)
    return f"{COMPARE} {write_recipe(outputs=[{'name': 'found', 'boxes': {}}])}"


@case("name other outputs: set layout", in_boxes(layout=lambda names: names[-1]))
def scores_in_another_output():
    nodes = as_boxes("corners", 4) + "chances = Sigmoid (corners)"
    for path in ("m.onnx", "c.onnx"):
        layer_and("float[n, 20, 4] corners, float[n, 20, 4] chances", nodes, path, width=80)
    rule = {"name": "corners", "boxes": {"scores": "chances"}}
    return f"{COMPARE} {write_recipe(outputs=[rule])}"


@case(
    "To turn this guess off",
    in_the_recipe(lambda r, n: r.update(outputs=[{"name": "*", n[0]: False}])),
)
def a_guess_that_is_not_wanted():
    layer_and("float[n, 16] logits", "logits = Identity (scores)")
    return f"{WITH_DATA} {write_recipe()}"


@case("For a single score, leave", in_the_recipe(lambda r, n: r["outputs"][0].pop(n[0])))
def a_class_axis_for_one_score():
    for path in ("m.onnx", "c.onnx"):
        layer_and("float[n, 1] yes", "yes = Sigmoid (scores)", path, width=1)
    outputs = [{"name": "yes", "class_axis": -1}]
    return f"{COMPARE} {write_recipe(outputs=outputs, budget={'agreement': 0.8})}"


@case("No accuracy can be lost", into_the_recipe)
def labels_of_another_model():
    for path in ("m.onnx", "c.onnx"):
        layer_and("float[n, 16] logits", "logits = Identity (scores)", path)
    np.savez("d.npz", x=normal(800, 64), labels=np.arange(800) % 16)
    return f"{COMPARE} {write_recipe(budget={'accuracy_drop': 0.02})}"


@case("Run such samples apart", lambda message, _: f"{WITH_DATA[:-4]}{quoted(message, '')}")
def one_range_for_loud_and_quiet_rows():
    layer_and("float[n, 64] scores", "", width=64)
    np.savez("d.npz", x=normal(96, 64) * np.float32([1, 1, 100] * 32)[:, None])
    return f"{WITH_DATA} {write_recipe(rules=[{'op': 'MatMul', 'form': 'dynamic'}])}"
