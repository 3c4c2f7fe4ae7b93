import numpy as np
import onnx
import onnx.parser

from quantry.files.bundles import pack_model, unpack_model, write_zip
from quantry.files.models import inspect_model

NESTED = """
<ir_version: 9, opset_import: ["": 17]>
g (bool c) => (float[2] y) {
    y = If (c) <then_branch = yes () => (float[2] a) { a = Identity (w) },
                else_branch = no () => (float[2] b) { b = Constant <value = float[2] {0, 0}> () }>
}
"""


def test_every_location_follows_the_outputs_name(tmp_path):
    model = onnx.parser.parse_model(NESTED)
    yes, no = (attribute.g for attribute in model.graph.node[0].attribute)
    yes.initializer.append(onnx.numpy_helper.from_array(np.float32([1, 2]), "w"))
    no.node[0].attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(np.float32([3, 4])))
    external = {"location": "model.onnx.data", "size_threshold": 0, "convert_attribute": True}
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, **external)
    archive = write_zip({file.name: file for file in tmp_path.iterdir()}, tmp_path / "m.zip")

    (tmp_path / "out").mkdir()
    output = tmp_path / "out" / "größer.onnx"
    unpack_model(archive, output)
    assert inspect_model(output, siblings=True).data_files == ["größer.onnx.data"]
    yes, no = (attribute.g for attribute in onnx.load(output).graph.node[0].attribute)
    assert onnx.numpy_helper.to_array(yes.initializer[0]).tolist() == [1, 2]
    assert onnx.numpy_helper.to_array(no.node[0].attribute[0].t).tolist() == [3, 4]


def test_only_a_model_with_files_beside_it_is_zipped(small, tmp_path):
    assert pack_model(small.model, tmp_path / "a.zip") == small.model
    archive = pack_model(small.external, tmp_path / "b.zip")
    assert inspect_model(archive, siblings=False).data_files == ["weights.bin"]
    assert pack_model(archive, tmp_path / "c.zip") == archive
