"""Raw data becomes the same tensors as the reference processors make of it."""

import json

import numpy as np
import pytest
import soundfile
from PIL import Image
from piper import PiperVoice

from quantry.api.hub import fetch_folder
from quantry.engine.context import Context
from quantry.engine.data.reader import open_samples
from quantry.engine.data.source import Processing
from quantry.files.configs import Configs
from quantry.files.folders import ModelFolder
from tests.engine.data.signatures import taking
from tests.tasks.test_libraries import VOICE

pytestmark = pytest.mark.slow

PAIRS = [
    ("Caf\u00e9 au lait, s'il vous pla\u00eet!", "It costs $3.50."),
    ("word " * 600, "and more"),
]
TOKENS = {name: ("int64", ["n", "t"]) for name in ("input_ids", "attention_mask", "token_type_ids")}
PIXELS = {"pixel_values": ["n", 3, "h", "w"]}
CASES = {
    "google/vit-base-patch16-224": ("pictures", PIXELS),
    "microsoft/resnet-50": ("pictures", PIXELS),
    "facebook/dinov2-small": ("pictures", PIXELS),
    "facebook/detr-resnet-50": ("pictures", PIXELS),
    "openai/whisper-tiny": ("clips", {"input_features": ["n", 80, 3000]}),
    "facebook/wav2vec2-base-960h": ("clips", {"input_values": ["n", "t"]}),
    "cross-encoder/ms-marco-MiniLM-L6-v2": ("pairs.jsonl", TOKENS),
    "FacebookAI/roberta-base": ("pairs.jsonl", {"input_ids": TOKENS["input_ids"]}),
}
SCRIPT = """
import json, pathlib, numpy, PIL.Image, soundfile, transformers as t
for number, (name, data) in enumerate(json.load(open("cases.json")).items()):
    files = sorted(pathlib.Path(data).glob("*"))
    if data == "pictures":
        made = t.AutoImageProcessor.from_pretrained(name, use_fast=False)
        found = [made(PIL.Image.open(one).convert("RGB")) for one in files]
    elif data == "clips":
        made = t.AutoFeatureExtractor.from_pretrained(name)
        found = [made(soundfile.read(one)[0], sampling_rate=16000) for one in files]
    else:
        made, rows = t.AutoTokenizer.from_pretrained(name), map(json.loads, open(data))
        found = [made(**row, truncation=True, return_tensors="np") for row in rows]
    made.save_pretrained(str(number))
    arrays = {f"{i}/{key}": own for i, one in enumerate(found) for key, own in one.items()}
    numpy.savez(f"{number}.npz", **arrays)
"""


@pytest.fixture(scope="module")
def references(libraries, tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("references"), np.random.default_rng(0)
    for name in ("pictures", "clips"):
        (folder / name).mkdir()
    for index, (size, mode) in enumerate(
        [((641, 427), "RGB"), ((150, 333), "L"), ((900, 301), "P")]
    ):
        picture = Image.fromarray(random.integers(0, 256, (30, 40, 3), np.uint8)).resize(size)
        picture.convert(mode).save(folder / "pictures" / f"{index}.png")
        sound = np.sin(np.arange(20_000 + index) ** 1.3 / 200) * random.random(20_000 + index)
        soundfile.write(folder / "clips" / f"{index}.wav", sound / (2 + 40 * index), 16_000)
    lines = (json.dumps({"text": text, "text_pair": pair}) for text, pair in PAIRS)
    (folder / "pairs.jsonl").write_text("\n".join(lines))
    (folder / "cases.json").write_text(
        json.dumps({name: data for name, (data, _) in CASES.items()})
    )
    libraries.python(SCRIPT, folder)
    return folder


def prepared(model, data, inputs, scratch):
    processing = Processing(Configs(ModelFolder.of(model)))
    return [
        one.feed for one in open_samples(data, taking(inputs), [], Context(scratch), processing)
    ]


@pytest.mark.parametrize(("number", "name"), list(enumerate(CASES)))
def test_the_tensors_are_those_of_transformers(references, tmp_path, number, name):
    (data, inputs), expected = CASES[name], np.load(references / f"{number}.npz")
    (references / str(number) / "model.onnx").touch()
    feeds = prepared(references / str(number), references / data, inputs, tmp_path)
    assert len(feeds) > 1
    for index, feed in enumerate(feeds):
        for key, values in feed.items():
            np.testing.assert_allclose(values, expected[f"{index}/{key}"], atol=2e-4)


def test_the_phonemes_are_those_of_piper(tmp_path):
    model, text = fetch_folder(VOICE, tmp_path), "Dr. Lee paid $3.50, twice! Was it 1987?"
    (tmp_path / "lines.txt").write_text(text)
    inputs = {"input": ("int64", ["n", "t"]), "input_lengths": ("int64", ["n"]), "scales": [3]}
    feeds = prepared(model, tmp_path / "lines.txt", inputs, tmp_path)
    voice = PiperVoice.load(next(model.glob("*.onnx")))
    expected = [voice.phonemes_to_ids(sentence) for sentence in voice.phonemize(text)]
    assert [feed["input"][0].tolist() for feed in feeds] == expected
