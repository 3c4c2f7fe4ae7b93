"""Fixes for a model's folder and for raw data."""

import json
import sys
from pathlib import Path

import onnx_ir as ir
import soundfile

from tests.engine.tasks import folders
from tests.engine.tasks.folders import sentences
from tests.fixes.cases import QUANTIZE, case, dense, model, normal
from tests.fixes.pasting import in_the_recipe, into_the_recipe, quoted, shell, write_recipe

COMPARE = "quantry compare model model --data d.csv"
LONE = "quantry compare m.onnx m.onnx"


def table(header, *columns):
    rows = (",".join(map(str, row)) for row in zip(*columns, strict=True))
    Path("d.csv").write_text("\n".join([header, *rows]))


def setting(**fields):
    """Sets the field that the message names, of those given."""

    def change(recipe, names):
        (name,) = {name for name in names if name in fields}
        recipe[name] = fields[name]

    return in_the_recipe(change)


def under_the_named_columns(message, command):
    names = [name for name in ("text", "text_pair") if f"`{name}`" in message]
    table(",".join(names), *(sentences(40, seed) for seed in range(len(names))))
    return command


@case("Name them in the recipe, as in", into_the_recipe)
def two_columns_of_prose():
    folders.classifier(Path("model"))
    table("title,body,label", sentences(20), sentences(20, 1), [0, 1] * 10)
    return COMPARE


@case("The text was taken from the columns", setting(columns={"text": "body"}))
def a_column_of_another_name():
    folders.classifier(Path("model"))
    table("body,label", sentences(20), [0, 1] * 10)
    return f"{COMPARE} {write_recipe()}"


@case("Give a table with the columns", under_the_named_columns)
def a_reranker_with_no_pairs():
    folders.classifier(Path("model"), ["SCORE"])
    table("text", sentences(20))
    return COMPARE


@case("Add one that is called", under_the_named_columns)
def a_table_with_no_text():
    folders.classifier(Path("model"))
    table("id,label", range(20), [0, 1] * 10)
    return COMPARE


@case("Name the right ones in the recipe, as", into_the_recipe)
def a_table_with_a_column_too_many():
    dense(samples=False)
    table(",".join(f"c{i}" for i in range(65)), *normal(65, 96))
    return f"{QUANTIZE} --data d.csv --scheme int8"


@case("budget does not apply to the task", into_the_recipe)
def a_limit_of_another_task():
    folders.embedder(Path("model"))
    table("text", sentences(40))
    return f"{COMPARE} {write_recipe(budget={'wer': 0.1})}"


@case("To choose another, set", setting(task="embedding"))
def a_task_that_does_not_fit():
    folders.embedder(Path("model"))
    table("text", sentences(40))
    return f"{COMPARE} {write_recipe(task='text-to-text')}"


@case("were drawn at random", setting(samples={"verdict": 600}))
def more_texts_than_are_used():
    folders.translator(Path("model"))
    table("text", sentences(420))
    return f"{COMPARE} {write_recipe()}"


def recordings():
    Path("clips").mkdir()
    for index in range(8):
        soundfile.write(f"clips/{index}.wav", 0.1 * normal(640 + index), 16_000)


@case("an `audio` rule", setting(inputs=[{"name": "x", "audio": {"sample_rate": 8000}}]))
def sound_at_an_unknown_rate():
    dense(samples=False)
    recordings()
    return f"{LONE} --data clips {write_recipe()}"


def without_the_overlap(recipe, names):
    recipe["inputs"][0]["audio"] = {"chunk": 64, names[0]: 0}


@case("Use less `overlap`", in_the_recipe(without_the_overlap), SAMPLE_BYTES=50_000)
def steps_that_overlap_too_much():
    ir.save(folders.streamer(), "m.onnx")
    recordings()
    rule = {"name": "x", "audio": {"chunk": 1, "overlap": 63}}
    return f"{LONE} --data clips {write_recipe(inputs=[rule])}"


PROGRAM = """
import sys, numpy as np, onnxruntime as ort
session, random = ort.InferenceSession(sys.argv[1]), np.random.default_rng(0)
for _ in range(24):
    feed = {}
    for one in session.get_inputs():
        shape = [size if isinstance(size, int) else 1 for size in one.shape]
        kind = {"tensor(float)": np.float32, "tensor(bool)": bool}.get(one.type, np.int64)
        feed[one.name] = random.integers(1, 30, shape).astype(kind)
    session.run(None, feed)
"""


def recorded(path, then="quantry compare {0} {0} --data rec"):
    """Records a program that runs this file, and gives the recording to the next command."""

    def paste(message, command):
        Path("program.py").write_text(PROGRAM)
        shell(f"{quoted(message, 'quantry record')} -o rec -- {sys.executable} program.py {path}")
        return then.format(path)

    return paste


@case("The voice needs", recorded("model/voice.onnx", "quantry compare model model --data rec"))
def phonemes_of_another_kind():
    file = folders.voice(Path("model")) / "voice.onnx.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"phoneme_type": "pinyin"}))
    table("text", sentences(20))
    return COMPARE


@case("which Quantry cannot make from it", recorded("m.onnx"))
def sound_for_a_model_of_two_inputs():
    model("(float[n, 8] a, float[n, 8] b) => (float[n, 8] y) { y = Mul (a, b) }")
    recordings()
    return f"{LONE} --data clips"


@case("Arrays or a table with", recorded("model/m.onnx", "quantry compare model model --data rec"))
def a_folder_with_no_configuration():
    Path("model").mkdir()
    model("(float[n, 8] a) => (float[n, 8] y) { y = Tanh (a) }", "model/m.onnx")
    return "quantry inspect model"


@case(
    "runs a loop. Give one",
    recorded("model/encoder_model.onnx", "quantry profile {0} --data rec -o p.json"),
)
def a_profile_of_several_parts():
    folders.translator(Path("model"))
    table("text", sentences(20))
    return "quantry profile model --data d.csv -o p.json"


@case("cannot tell what to feed", recorded("model/model.onnx"))
def a_decoder_with_an_input_of_its_own():
    decoder = folders.language_model()
    decoder.graph.inputs.append(ir.val("mood", ir.DataType.FLOAT, [1]))
    folders.write(Path("model"), {"model.onnx": decoder})
    table("text", sentences(200))
    return COMPARE


@case("To use them, give a job", lambda message, _: f"{LONE} {quoted(message, '--')}")
def a_recording():
    dense(samples=False)
    Path("program.py").write_text(PROGRAM)
    return f"quantry record -o 'my runs' -- {sys.executable} program.py m.onnx"


@case(" -o quantized/", lambda message, _: message.splitlines()[0])
def the_command_that_inspect_gives():
    folders.embedder(Path("model"))
    Path("texts.txt").write_text("\n".join(sentences(160)))
    return "quantry inspect model"
