"""A small image classifier with samples, the same every time.

The weights and the images are random: they show the calls, not what a trained model would score.
"""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser

_GRAPH = """
<ir_version: 9, opset_import: ["": 17]>
classifier (float[batch, 3, 32, 32] image) => (float[batch, 10] logits) {
    [conv1] a = Conv <pads = [1, 1, 1, 1]> (image, conv1_weight, conv1_bias)
    [relu1] b = Relu (a)
    [conv2] c = Conv <pads = [1, 1, 1, 1]> (b, conv2_weight, conv2_bias)
    [relu2] d = Relu (c)
    [conv3] e = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (d, conv3_weight, conv3_bias)
    [relu3] f = Relu (e)
    [pool] g = GlobalAveragePool (f)
    [flatten] h = Flatten (g)
    [head] logits = Gemm <transB = 1> (h, head_weight, head_bias)
}
"""
_WEIGHT_SHAPES = {
    "conv1": (32, 3, 3, 3),
    "conv2": (64, 32, 3, 3),
    "conv3": (128, 64, 3, 3),
    "head": (10, 128),
}


def write_example(folder: Path) -> tuple[Path, Path]:
    """Write model.onnx and samples.npz into the folder, and return their paths."""
    random = np.random.default_rng(0)
    model = onnx.parser.parse_model(_GRAPH)
    for layer, shape in _WEIGHT_SHAPES.items():
        weight = random.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape)
        bias = random.normal(0, 0.1, shape[0])
        for name, values in ((f"{layer}_weight", weight), (f"{layer}_bias", bias)):
            tensor = onnx.numpy_helper.from_array(values.astype(np.float32), name)
            model.graph.initializer.append(tensor)
    tints = random.normal(0, 1, (256, 3, 1, 1))
    images = tints + random.normal(0, 0.5, (256, 3, 32, 32))

    folder.mkdir(parents=True, exist_ok=True)
    model_path, samples_path = folder / "model.onnx", folder / "samples.npz"
    onnx.save(model, model_path)
    # One array for each input of the model, under its name, with the samples along axis 0.
    np.savez(samples_path, image=images.astype(np.float32))
    return model_path, samples_path
