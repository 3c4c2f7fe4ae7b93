"""`record` captures what a program feeds to ONNX Runtime, and a job finds its model's samples."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest

import quantry
from tests.engine.tasks import folders

PROGRAM = """
import sys
sys.modules["quantry"] = None  # as in an environment that lacks it
import numpy as np, onnxruntime as ort

encoder = ort.InferenceSession("model/encoder_model.onnx")
decoder = ort.InferenceSession(open("model/decoder_model_merged.onnx", "rb").read())
for ids in np.random.default_rng(0).integers(4, 99, (10, 1, 6)):
    feed = {"input_ids": ids.tolist(), "attention_mask": 0 * ids + 1}
    hidden, past = encoder.run(None, input_feed=feed)[0], np.zeros((1, 1, 0, 64), np.float32)
    for step in range(40):
        feed = {"input_ids": ids[:, step % 6, None], "encoder_hidden_states": hidden}
        feed |= {"past_key_values.0.decoder.key": past, "use_cache_branch": np.array([step > 0])}
        past = decoder.run(None, feed)[1]
print(open("marker").read())
"""


def test_a_decoder_is_quantized_from_a_programs_own_steps(run, monkeypatch, tmp_path):
    folders.translator(Path("model"))
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("open('marker', 'w').write('its own hook ran')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    status, printed = run(
        "record", "-o", "rec", "--samples", 64, "--", sys.executable, "-c", PROGRAM
    )
    assert status == 0, printed
    assert "Recorded 10 samples" in printed
    steps = [np.load(file) for file in Path("rec").glob("model-*/*.npz")]
    lengths = [one["past_key_values.0.decoder.key"].shape[2] for one in steps]
    assert len(steps) == 64
    assert lengths.count(0) >= 4
    assert 12 < np.median(lengths) < 28
    decoder = "model/decoder_model_merged.onnx"
    report = quantry.quantize(decoder, "q.onnx", data="rec", recipe={"scheme": "int8"})
    assert report.verdict == "passed"
    assert "never" not in report.summary
    assert quantry.compare("model", "model", data="rec").samples.verdict == 10


def test_a_block_is_recorded_within_its_bytes_and_then_no_more(small, tmp_path):
    session, folder = ort.InferenceSession(small.model), tmp_path / "rec"
    random = np.random.default_rng(0)
    with quantry.record(folder, megabytes=1):
        for _ in range(12):
            binding = session.io_binding()
            binding.bind_cpu_input("x", random.standard_normal((1024, 64), np.float32))
            binding.bind_output("y")
            session.run_with_iobinding(binding)
    kept = sorted(folder.glob("*/*.npz"))
    session.run(None, {"x": np.zeros((1, 64), np.float32)})
    assert (len(kept), sorted(folder.glob("*/*.npz"))) == (4, kept)
    other = folders.classifier(tmp_path / "other") / "model.onnx"
    with pytest.raises(quantry.InputError, match="no samples for this model"):
        quantry.compare(other, other, data=folder)


@pytest.mark.parametrize(("program", "status"), [("pass", 2), ("raise SystemExit(7)", 7)])
def test_a_program_that_runs_no_model(run, program, status):
    assert run("record", "-o", "rec", "--", sys.executable, "-c", program)[0] == status
