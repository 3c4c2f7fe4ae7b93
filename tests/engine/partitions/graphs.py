import onnx_ir as ir


def parsed(text, functions=""):
    """Nodes are named after their first output."""
    header = '<ir_version: 10, opset_import: ["" : 21, "test" : 1, "com.microsoft" : 1]>'
    model = ir.from_onnx_text(f"{header}\n{text}\n{functions}")
    for node in model.graph:
        node.name = node.outputs[0].name
    return model


def of_types(*op_types):
    return lambda node: node.op_type in op_types


def names(items):
    return [item.name for item in items]
