"""Large models, acted by small ones under lower thresholds."""

import shutil

import numpy as np
import onnxruntime as ort
import pytest

import quantry
from quantry.engine.compute import checkpoints
from quantry.engine.compute.memory import memory_limit
from quantry.engine.jobs import entry_points
from quantry.engine.model_io import load
from quantry.engine.partitions import blocks
from quantry.schemas.recipe import Recipe
from tests.engine.llamas import llama, texts
from tests.engine.runs import images, quantize, residual_network, save
from tests.fixes.cases import covers
from tests.random_llama import Shape, generate, write_llama, write_tokens


@pytest.fixture
def lower(monkeypatch):
    def lower():
        monkeypatch.setattr(blocks, "LARGE_BYTES", 1 << 10)
        monkeypatch.setattr(load, "LARGE_BYTES", 1 << 10)
        monkeypatch.setattr(blocks, "BLOCK_BYTES", 48 << 10)

    return lower


@pytest.mark.parametrize(
    ("model", "data", "scheme"), [(llama, texts, "w4"), (residual_network, images, "int8")]
)
def test_blocks_give_the_accuracy_that_the_whole_model_does(tmp_path, lower, model, data, scheme):
    whole = quantize(tmp_path, model(), data(), scheme=scheme)
    lower()
    cut = quantize(tmp_path, model(), data(), scheme=scheme)
    assert (cut.report.verdict, cut.report.kernels.verdict) == ("passed", "passed")
    assert cut.sqnr(data(seed=1)) == pytest.approx(whole.sqnr(data(seed=1)), abs=0.7)
    assert cut.report.outputs[0].sqnr_db == pytest.approx(whole.report.outputs[0].sqnr_db, abs=0.7)


class Interrupted(Exception):
    pass


def test_an_interrupted_job_goes_on_from_its_last_block(tmp_path, lower, monkeypatch):
    lower()
    monkeypatch.setattr(checkpoints, "_SECONDS_BETWEEN_PASSING", 0)
    model, data, saves = save(tmp_path, llama(blocks=4)), save(tmp_path, feeds=texts()), []
    real_save = checkpoints.Checkpoints.save

    def run(name, most_saves=np.inf):
        def counted(self, *given):
            if len(saves) >= most_saves:
                raise Interrupted
            saves.extend(given[:1] if self.folder else ())
            return real_save(self, *given)

        saves.clear()
        monkeypatch.setattr(checkpoints.Checkpoints, "save", counted)
        (folder := tmp_path / name).mkdir(exist_ok=True)
        given = {"data": data, "recipe": Recipe(scheme="w4", rotate=False), "checkpoints": folder}
        entry_points.quantize(model, output := tmp_path / f"{name}.onnx", **given)
        return output.read_bytes()

    unbroken, every = run("unbroken"), len(saves)
    with pytest.raises(Interrupted):
        run("broken", every - 3)
    assert run("broken") == unbroken
    assert 3 <= len(saves) <= 5 < every / 2


@covers("Choose a scheme of fewer bits")
def test_a_job_that_cannot_fit_is_refused_before_any_work(words, tmp_path, lower, monkeypatch):
    lower()
    job = tmp_path, llama(), texts()
    with monkeypatch.context() as patched:
        patched.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(9, 8, 1))
        with pytest.raises(quantry.QuantryError, match=r"needs at least .* of disk"):
            quantize(*job, scheme="w4")
    before = memory_limit.set(1)
    try:
        with pytest.raises(quantry.QuantryError, match=f"needs at least .* of memory.*{words}"):
            quantize(*job, scheme="w4")
    finally:
        memory_limit.reset(before)
    assert quantize(*job, scheme="w4").report.verdict == "passed"


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_decoder_that_is_never_loaded_whole_has_no_float_time(tmp_path, lower, dtype):
    lower()
    shape, stages = Shape(128, 256, 3, 4, 512), set()
    report = quantry.quantize(
        write_llama(tmp_path / "llama", shape, dtype),
        result := tmp_path / "small",
        data=write_tokens(tmp_path / "tokens.npz", shape, 32, 32),
        recipe={"scheme": "w4", "benchmark": {"load_float": False}},
        progress=lambda stage, _: stages.add(stage),
    )
    assert (report.verdict, report.latency) == ("passed", None)
    assert report.times_ms.keys() == {"first_token", "next_token"}
    assert "not_timed" in {one.code for one in report.warnings}
    assert any(", block " in stage for stage in stages)
    assert len(generate(ort.InferenceSession(result / "model.onnx"), [1, 2, 3], 4)) == 4
