"""Real models from raw data: each result runs in the library whose layout it has."""

import json
import re
import wave

import jiwer
import numpy as np
import pytest
from piper import PiperVoice, SynthesisConfig

import quantry
from quantry.api.hub import fetch_folder
from quantry.cli.demo import sentences

pytestmark = pytest.mark.slow

VOICE = "hf://rhasspy/piper-voices/en/en_US/ljspeech/medium"


def speak(folder, count):
    voice = PiperVoice.load(next(fetch_folder(VOICE, folder / "voice").glob("*.onnx")))
    texts = [text for text in sentences(200) if len(text) < 90][:count]
    (folder / "clips").mkdir()
    for index, text in enumerate(texts):
        with wave.open(str(folder / "clips" / f"{index}.wav"), "wb") as file:
            voice.synthesize_wav(text, file, SynthesisConfig(noise_scale=0, noise_w_scale=0))


def test_whisper_runs_in_optimum(libraries, tmp_path):
    with pytest.raises(quantry.InputError, match="checkpoint") as refusal:
        quantry.quantize("hf://openai/whisper-tiny", tmp_path / "out", recipe={"scheme": "w8"})
    libraries.shell(re.search(r"`(optimum-cli [^`]+)`", refusal.value.message)[1], tmp_path)
    speak(tmp_path, 12)
    recipe = {"scheme": "w8", "budget": {"wer": 0.1}}
    report = quantry.quantize(
        tmp_path / "exported", tmp_path / "out", data=tmp_path / "clips", recipe=recipe
    )
    assert (report.task.name, report.verdict) == ("speech-to-text", "passed")
    script = """
import json, scipy.signal, soundfile
from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
from transformers import AutoProcessor
sounds = [soundfile.read(f"clips/{i}.wav")[0] for i in range(4)]
sounds = [scipy.signal.resample_poly(one, 320, 441) for one in sounds]
for folder in ("exported", "out"):
    model = ORTModelForSpeechSeq2Seq.from_pretrained(folder)
    processor = AutoProcessor.from_pretrained(folder)
    inputs = [processor(one, sampling_rate=16000, return_tensors="pt") for one in sounds]
    answers = [model.generate(**one)[0] for one in inputs]
    print(json.dumps(processor.batch_decode(answers, skip_special_tokens=True)))
"""
    expected, got = map(json.loads, libraries.python(script, tmp_path).splitlines()[-2:])
    assert len(" ".join(expected).split()) > 20
    assert jiwer.wer(expected, got) <= 0.1


def test_minilm_runs_in_sentence_transformers(libraries, tmp_path):
    texts = sentences(300)
    (tmp_path / "texts.txt").write_text("\n".join(texts[:200]))
    (tmp_path / "unseen.json").write_text(json.dumps(texts[250:]))
    start = "from sentence_transformers import SentenceTransformer as Model\n"
    export = (
        'Model("sentence-transformers/all-MiniLM-L6-v2", backend="onnx").save_pretrained("model")'
    )
    libraries.python(start + export, tmp_path)
    recipe = {"scheme": "int8", "budget": {"recall": 0.95}}
    report = quantry.quantize(
        tmp_path / "model", tmp_path / "out", data=tmp_path / "texts.txt", recipe=recipe
    )
    assert (report.task.name, report.verdict) == ("embedding", "passed")
    script = """
import json, numpy
texts = json.load(open("unseen.json"))
numpy.save("vectors.npy", [Model(one, backend="onnx").encode(texts) for one in ("model", "out")])
"""
    libraries.python(start + script, tmp_path)
    ours, theirs = np.load(tmp_path / "vectors.npy")
    near = [np.argsort(-(one @ one.T), 1)[:, 1:11] for one in (ours, theirs)]
    recall = np.mean([len(set(a) & set(b)) / 10 for a, b in zip(*near, strict=True)])
    assert recall == pytest.approx(report.task.metrics["recall"].value, abs=0.03)
    assert 0.995 < (ours * theirs).sum(1).mean() < 0.99999


def test_a_language_model_runs_in_onnxruntime_genai(libraries, tmp_path):
    """Only the first blocks of a real model are kept, so that the job is quick."""
    script = """
import transformers
name = "HuggingFaceTB/SmolLM2-135M-Instruct"
model = transformers.AutoModelForCausalLM.from_pretrained(name, num_hidden_layers=3)
model.save_pretrained("short")
transformers.AutoTokenizer.from_pretrained(name).save_pretrained("short")
"""
    libraries.python(script, tmp_path)
    builder = "python -m onnxruntime_genai.models.builder -i short -o model -p fp32 -e cpu -c cache"
    # The builder needs a newer transformers than Optimum allows.
    libraries.shell("pip install --quiet --target newer transformers==5.27.1", tmp_path)
    libraries.shell(f"PYTHONPATH=newer {builder} --extra_options hf_token=false", tmp_path)
    (tmp_path / "texts.txt").write_text(" ".join(sentences(100)))
    recipe = {"scheme": "w8", "budget": {"kl": 0.05}}
    report = quantry.quantize(
        tmp_path / "model", tmp_path / "out", data=tmp_path / "texts.txt", recipe=recipe
    )
    assert (report.task.name, report.verdict) == ("text-generation", "passed")
    script = """
import numpy, onnxruntime_genai as genai
found = []
for folder in ("model", "out"):
    model = genai.Model(folder)
    settings = genai.GeneratorParams(model)
    settings.set_search_options(max_length=64)
    generator = genai.Generator(model, settings)
    tokens = genai.Tokenizer(model).encode("One fine day, it rained hard")
    for portion in (tokens[:3], *([one] for one in tokens[3:])):
        generator.append_tokens(portion)
    found.append(generator.get_logits().ravel())
    generator.generate_next_token()
numpy.save("logits.npy", found)
"""
    libraries.python(script, tmp_path)
    assert 0.995 < np.corrcoef(np.load(tmp_path / "logits.npy"))[0, 1] < 1
