"""The bytes that a layer takes in the file, in each form."""

from quantry.catalog.forms import BLOCK_FORMS, FLOAT_FORMS, FORMS, Form
from quantry.engine.graph.layers import Layer

# Nodes, names and small constants that a form adds.
_WRAPPING_BYTES = 400


def stored_bytes(layer: Layer, form: Form, block: int) -> float:
    if form in FLOAT_FORMS:
        copies = 2 if layer.table and form != "fp16-folded" else 1
        return layer.size * copies * (4 if form == "float" else 2)
    total = float(_WRAPPING_BYTES)
    for weight in layer.weights:
        rows, columns = weight.shape
        if form in BLOCK_FORMS:
            total += columns * -(-rows // block) * ((block + 1) * FORMS[form].weights.bits / 8 + 2)
        else:
            total += columns * (rows + 4 + 32 * form.endswith("outliers"))
    return total
