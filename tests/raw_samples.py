"""Folders of pictures and recordings, with small models that take them."""

import numpy as np
import onnx_ir as ir
import soundfile
from PIL import Image

from tests.engine.graphs import build
from tests.engine.runs import weight
from tests.engine.tasks import folders


def photographs(folder, count=48):
    random = np.random.default_rng(0)
    folder.mkdir()
    for number in range(count):
        patches = Image.fromarray(random.integers(0, 256, (3, 4, 3), np.uint8))
        patches.resize((120, 90), Image.Resampling.BICUBIC).save(folder / f"{number}.jpg")
    return folder


def recordings(folder, count=24):
    random = np.random.default_rng(0)
    folder.mkdir()
    for number in range(count):
        tone = np.sin(np.cumsum(np.repeat(random.uniform(0.05, 0.6, 10), 2205)))
        soundfile.write(folder / f"{number}.wav", 0.3 * tone, 22_050)
    return folder


def lone_classifier(path):
    """It takes pictures of 64 by 64 pixels, and no file beside it says so."""
    model = build(
        """(float[n, 3, 64, 64] image) => (float[n, 10] y) {
            a = Conv <strides = [8, 8]> (image, k) r = Relu (a) f = Flatten (r) y = MatMul (f, v)
        }""",
        k=weight(32, 3, 8, 8),
        v=weight(2048, 10),
    )
    ir.save(model, path)
    return path


def detector(folder):
    head = """c = Slice (maps, zeros, ends) rows = Reshape (c, shape)
        logits = Transpose <perm = [0, 2, 1]> (rows) s = Sigmoid (logits) t = Mul (s, small)
        pred_boxes = Add (t, boxes)"""
    sizes = {"zeros": [0] * 4, "ends": [1, 4, 1, 8], "shape": [1, 4, 8], "small": 0.01}
    boxes = np.array([[[0.1 * i + 0.1, 0.5, 0.1, 0.2] for i in range(8)]])
    ends = "float[1, 8, 4] logits, float[1, 8, 4] pred_boxes"
    return folders.pixel_model(folder, "DetrForObjectDetection", ends, head, boxes=boxes, **sizes)


def sound_classifier(folder):
    model = build(
        """(float[1, t] input_values) => (float[1, 4] logits) {
            x = Unsqueeze (input_values, one) a = Conv <strides = [64]> (x, k) r = Relu (a)
            m = GlobalAveragePool (r) f = Flatten (m) logits = MatMul (f, v)
        }""",
        one=[1],
        k=weight(64, 1, 128),
        v=weight(64, 4),
    )
    processor = {"feature_extractor_type": "Wav2Vec2FeatureExtractor", "sampling_rate": 16_000}
    config = {"architectures": ["Wav2Vec2ForSequenceClassification"]}
    files = {"model.onnx": model, "config.json": config, "preprocessor_config.json": processor}
    return folders.write(folder, files, with_tokenizer=False)
