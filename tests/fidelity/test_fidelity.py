"""Scheme `int8` keeps its accuracy and size on two pretrained models.

The judge is plain NumPy and a stock session, on samples that the job never saw.
Each floor lies half a decibel under the measured figure.
"""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download

import quantry
from quantry.catalog.forms import INTEGER_FORMS
from tests.fidelity.resnet18 import write_resnet18
from tests.fidelity.samples import MINILM, pictures, texts

pytestmark = pytest.mark.slow


def test_resnet18_keeps_its_accuracy_and_size(tmp_path):
    model, result = tmp_path / "resnet18.onnx", tmp_path / "int8.onnx"
    write_resnet18(model)
    report, sqnr_db = quantize_and_judge(model, result, pictures(192))
    assert sqnr_db >= 37.5  # measured: 38.0
    assert model.stat().st_size / result.stat().st_size >= 3.93  # measured: 3.97
    assert integer_layers(report) >= 21  # its 20 convolutions and its head


def test_minilm_keeps_its_accuracy_and_size(tmp_path):
    model, result = Path(hf_hub_download(MINILM, "onnx/model.onnx")), tmp_path / "int8.onnx"
    report, sqnr_db = quantize_and_judge(model, result, texts(384))
    assert sqnr_db >= 31.0  # measured: 31.5
    assert model.stat().st_size / result.stat().st_size >= 3.84  # measured: 3.88
    assert integer_layers(report) >= 36  # six matmuls in each of its six blocks


def quantize_and_judge(model, result, feeds):
    """Gives the job half of the samples, and returns its report and the SQNR on the other half."""
    given, unseen = feeds[: len(feeds) // 2], feeds[len(feeds) // 2 :]
    report = quantry.quantize(model, result, data=given, recipe={"scheme": "int8"})
    assert report.verdict == "passed", report.summary
    expected, actual = outputs(model, unseen), outputs(result, unseen)
    sqnr_db = 10 * np.log10(np.sum(expected**2) / np.sum((actual - expected) ** 2))
    assert report.outputs[0].sqnr_db == pytest.approx(sqnr_db, abs=1.5)
    return report, sqnr_db


def outputs(model, feeds):
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    return np.concatenate([session.run(None, feed)[0].ravel() for feed in feeds], dtype=np.float64)


def integer_layers(report):
    """Counts the layers with weights that run integer kernels, which is what makes a model fast."""
    return sum(
        layer.op in ("Conv", "Gemm", "MatMul")
        and layer.form in INTEGER_FORMS
        and layer.name not in report.kernels.not_integer
        for layer in report.layers
    )
