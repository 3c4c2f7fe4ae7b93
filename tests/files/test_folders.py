"""Which files of a model's folder are run, and what a folder may not do."""

import zipfile

import onnx
import pytest

import quantry
from quantry.errors import InputError
from quantry.files.layouts import find_layout
from tests.engine.tasks import folders


@pytest.mark.parametrize(
    ("names", "parts", "alternatives"),
    [
        (["model.onnx", "model.onnx.data"], ["model.onnx"], 0),
        (
            ["onnx/model_O2.onnx", "onnx/model.onnx", "onnx/model_qint8_arm64.onnx"],
            ["onnx/model.onnx"],
            2,
        ),
        (["model_quantized.onnx"], ["model_quantized.onnx"], 0),
        (["voice.onnx", "voice.onnx.json"], ["voice.onnx"], 0),
        (
            ["decoder_with_past_model.onnx", "decoder_model.onnx", "encoder_model.onnx"],
            ["encoder_model.onnx", "decoder_model.onnx", "decoder_with_past_model.onnx"],
            0,
        ),
        (
            [
                f"onnx/{a}{b}.onnx"
                for a in ("encoder_model", "decoder_model", "decoder_model_merged")
                for b in ("", "_fp16")
            ],
            ["onnx/encoder_model.onnx", "onnx/decoder_model_merged.onnx"],
            4,
        ),
    ],
)
def test_the_parts_that_a_task_runs(names, parts, alternatives):
    layout = find_layout(names)
    assert (list(layout.parts.values()), len(layout.alternatives)) == (parts, alternatives)


@pytest.mark.parametrize(
    ("names", "code"),
    [
        (["a.onnx", "b.onnx"], "several_models"),
        (["unet/model.onnx", "vae/model.onnx"], "several_models"),
        (["config.json", "model.safetensors"], "checkpoint"),
        (["config.json"], "not_a_model"),
    ],
)
def test_what_is_no_single_model(names, code):
    with pytest.raises(InputError) as refusal:
        find_layout(names)
    assert refusal.value.code == code


@pytest.mark.parametrize("name", ["../escaped.txt", "/tmp/escaped.txt", "config.json/under-a-file"])
def test_a_zip_writes_nothing_outside_its_folder(tmp_path, name):
    model, archive = folders.translator(tmp_path / "model"), tmp_path / "model.zip"
    with zipfile.ZipFile(archive, "w") as bundle:
        for file in model.iterdir():
            bundle.write(file, file.name)
        bundle.writestr(zipfile.ZipInfo(name), "x")
    with pytest.raises(InputError) as refusal:
        quantry.quantize(archive, tmp_path / "out", recipe={"scheme": "w8"})
    assert refusal.value.code == "unsafe_path"
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "content"),
    [("config.json", b"{oops"), ("config.json", b'{"id2label": 3}'), ("tokenizer.json", b"{}")],
)
def test_a_damaged_configuration_is_named(tmp_path, name, content):
    model, data = folders.classifier(tmp_path / "model"), tmp_path / "a.txt"
    data.write_text("bam ben\n")
    (model / name).write_bytes(content)
    with pytest.raises(InputError, match=f"The folder's {name} cannot be used"):
        quantry.compare(model, model, data=data)


def test_external_data_keeps_its_name(tmp_path):
    model, out = folders.embedder(tmp_path / "model"), tmp_path / "out"
    file = model / "onnx" / "model.onnx"
    onnx.save(onnx.load(file), file, save_as_external_data=True, location="model.onnx_data")
    quantry.quantize(model, out, recipe={"scheme": "w8"})
    sizes = [(one / "onnx" / "model.onnx_data").stat().st_size for one in (model, out)]
    assert sorted(one.name for one in (out / "onnx").iterdir()) == ["model.onnx", "model.onnx_data"]
    assert sizes[1] < sizes[0] / 2
    onnx.checker.check_model(out / "onnx" / "model.onnx")
    quantry.quantize(model, tmp_path / "alone.onnx", recipe={"scheme": "w8"})
    onnx.checker.check_model(tmp_path / "alone.onnx")
