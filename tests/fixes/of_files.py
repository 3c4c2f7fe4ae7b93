"""Fixes that make a model's or a dataset's file again, in Python or in a shell."""

import json
import zipfile
from pathlib import Path

import numpy as np
import onnx

from tests.fixes.cases import QUANTIZE, WITH_DATA, case, dense, model, normal
from tests.fixes.pasting import in_a_shell, in_python, profiled_again, quoted, shell
from tests.small_models import build

SAMPLES = "array = numpy.random.default_rng(0).normal(size=(96, 64)).astype('f')"
SAVE_AGAIN = "path = 'm.onnx'; model = onnx.load(path); PASTED"
TRANSPOSE = "array = numpy.load('d.npz')['x']; numpy.savez('d.npz', x=PASTED)"


@case("channels last (NHWC) and the model", in_python("numpy", TRANSPOSE))
def channels_last():
    model("(float[n, 3, 8, 9] x) => (float[n, 64, 6, 7] y) { y = Conv (x, w) }", w=(64, 3, 3, 3))
    np.savez("d.npz", x=normal(32, 8, 9, 3))
    return WITH_DATA


@case("channels first (NCHW) and the model", in_python("numpy", TRANSPOSE))
def channels_first():
    text = """(float[n, 8, 9, 3] x) => (float[n, 64, 6, 7] y) {
        planes = Transpose <perm = [0, 3, 1, 2]> (x)
        y = Conv (planes, w)
    }"""
    model(text, w=(64, 3, 3, 3))
    np.savez("d.npz", x=normal(32, 3, 8, 9))
    return WITH_DATA


@case("Save the samples with", in_python("numpy", f"{SAMPLES}; file = 'd.npz'; PASTED", INPUT="x"))
def samples_in_an_unknown_format():
    dense()
    Path("d.npz").write_bytes(b"PAR1" + bytes(100))
    return WITH_DATA


UNPICKLE = "file = 'd.npz'; arrays = numpy.load(file, allow_pickle=True)['arr_0'].item(); PASTED"


@case("Save plain arrays", in_python("numpy", UNPICKLE))
def a_pickled_dictionary():
    dense()
    np.savez("d.npz", {"x": normal(96, 64)})
    return WITH_DATA


def words_model(words):
    text = """(float[n, 64] x, string[n] words) => (float[n, 16] y, string[n] same) {
        y = MatMul (x, w)
        same = Identity (words)
    }"""
    model(text, w=(64, 16))
    np.savez("d.npz", x=normal(96, 64), words=words)
    return WITH_DATA


AS_TEXT = """data = dict(numpy.load('d.npz'))
numpy.savez('d.npz', x=data['x'], words=numpy.array(['café'] * 96, PASTED))"""


@case("Save it as text", in_python("dtype", AS_TEXT))
def numbers_for_text():
    return words_model(np.arange(96))


@case("Its bytes are not UTF-8", in_python("dtype", AS_TEXT))
def text_in_latin_1():
    return words_model(np.array(["café".encode("latin-1")] * 96))


DUMP = f"{SAMPLES}\nwith open('d.npz', 'w') as f: PASTED([dict(x=a.tolist()) for a in array], f)"


@case("Save it again with", in_python("json", DUMP))
def json_that_is_cut_short():
    dense()
    Path("d.npz").write_text('[{"x": [1, 2')
    return WITH_DATA


@case("Write an array of samples with", in_python("json", DUMP))
def a_printed_array_for_json():
    dense()
    Path("d.npz").write_text(f'[{{"x": {np.ones(64)}}}]')
    return WITH_DATA


def as_the_sample(message, command):
    Path("d.json").write_text(f"[{quoted(message, '{').replace('INPUT', 'x')}]")
    return command


@case("a sample must be an object like", as_the_sample)
def a_bare_list_for_a_sample():
    model("(float[n, 2] x) => (float[n, 2048] y) { y = MatMul (x, w) }", w=(2, 2048))
    Path("d.json").write_text(json.dumps([[1, 2]]))
    return f"{QUANTIZE} --eval d.json --scheme fp16"


ONE_TENSOR = f"{SAMPLES}; path = 'tests/test_data_set_0/input_0.pb'; PASTED"


@case("is not a readable ONNX tensor", in_python("onnx", ONE_TENSOR))
def a_damaged_tensor():
    dense()
    Path("tests/test_data_set_0").mkdir(parents=True)
    Path("tests/test_data_set_0/input_0.pb").write_bytes(b"\x08\xff")
    return f"{QUANTIZE} --eval tests --scheme w8"


@case("Make it again with", in_a_shell("python", ("d.npz", "OUT.zip"), FILES="x.npy"))
def a_zip_compressed_by_bzip2():
    dense()
    np.save("x.npy", normal(96, 64))
    with zipfile.ZipFile("d.npz", "w", zipfile.ZIP_BZIP2) as archive:
        archive.write("x.npy")
    return WITH_DATA


@case("Save it with external data", in_python("onnx", SAVE_AGAIN), MODEL_FILE_BYTES=10_000)
def a_model_too_large_for_one_file():
    dense()
    return WITH_DATA


@case("Put them in one file", in_python("onnx", SAVE_AGAIN), MODEL_DATA_FILES=1)
def a_file_for_each_weight():
    dense()
    onnx.save(build(), "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False)
    return WITH_DATA


@case("Inline its functions first", in_python(".*inliner", SAVE_AGAIN))
def a_graph_passed_to_a_function():
    text = """(float[n, 64] x) => (float[n, 16] y) {
        product = MatMul (x, w)
        y = local.Run <body = inner () => (float[n, 16] out) { out = Relu (product) }> ()
    }
    <domain: "local", opset_import: ["": 17]>
    Run <body> () => (result) {
        always = Constant <value = bool {1}> ()
        result = If <then_branch: graph = @body, else_branch: graph = @body> (always)
    }"""
    model(text, w=(64, 16))
    np.savez("d.npz", x=normal(96, 64))
    return WITH_DATA


def without_the_key(message, command):
    arrays = dict(np.load("d.npz"))
    del arrays[quoted(message, "")]
    np.savez("d.npz", **arrays)
    return command


@case("or leave `labels` out", without_the_key)
def too_few_labels_for_one_array():
    dense()
    np.savez("d.npz", x=normal(96, 64), labels=np.arange(5))
    return WITH_DATA


@case("or leave `labels` out", without_the_key)
def too_few_labels_for_an_array_each():
    dense()
    samples = {f"{index}/x": row[None] for index, row in enumerate(normal(96, 64))}
    np.savez("d.npz", **samples, labels=np.arange(5))
    return WITH_DATA


def in_place_of_null(message, command):
    Path("d.json").write_text(Path("d.json").read_text().replace("null", quoted(message, "")))
    return command


@case("for a missing one, or of strings", in_place_of_null)
def a_null_for_a_missing_number():
    text = """(float[n, 64] x) => (float[n, 16] y) {
        missing = IsNaN (x)
        known = Where (missing, usual, x)
        y = MatMul (known, w)
    }"""
    model(text, usual=(64,), w=(64, 16))
    rows = normal(96, 64).tolist()
    rows[0][0] = None
    Path("d.json").write_text(json.dumps([{"x": row} for row in rows]))
    return f"{QUANTIZE} --eval d.json --scheme w8"


def with_a_locale(name):
    text = f"""(float[n, 64] x, string[1] words) => (float[n, 16] y, string[1] lower) {{
        y = MatMul (x, w)
        lower = StringNormalizer <case_change_action = "LOWER", locale = "{name}"> (words)
    }}"""
    model(text, w=(64, 16))
    return f"{QUANTIZE} --scheme w8"


@case("gives a path as a", lambda message, _: with_a_locale(quoted(message, "(?!locale)")))
def a_path_for_a_locale():
    return with_a_locale("./locales/mine")


CUSTOM = """(float[n, 64] x) => (float[n, 16] y) {declared} {{
    mapped = local.Unknown (x)
    y = local.Other (mapped, w)
}}"""


def with_the_type(_, command):
    model(CUSTOM.format(declared="<float[n, 64] mapped>"), w=(64, 16))
    return command


@case("Add the types to its `value_info`", with_the_type)
def a_cut_after_an_unknown_operator():
    model(CUSTOM.format(declared=""), w=(64, 16))
    return "quantry partition m.onnx --ops Other --runnable -o parts"


def with_nan_for_the_word(message, command):
    Path("d.json").write_text(Path("d.json").read_text().replace('"n/a"', quoted(message, "N")))
    return command


@case("is not a number. Write", with_nan_for_the_word)
def a_word_for_a_missing_number():
    command = a_null_for_a_missing_number()
    Path("d.json").write_text(Path("d.json").read_text().replace("null", '"n/a"'))
    return command


@case(
    "Name the arrays as you save",
    in_python("numpy", "file, array = 'd.npz', numpy.load('d.npz')['arr_0']\nPASTED", INPUT="x"),
)
def an_unnamed_array_beside_another():
    dense()
    np.savez("d.npz", normal(96, 64), note=normal(3))
    return WITH_DATA


def saved_once(message, command):
    join = np.concatenate if "numpy.concatenate" in message else np.vstack
    np.save("d/x.npy", join([normal(48, 64), 2 * normal(48, 64)]))
    return command


@case("holds several arrays, one after", saved_once)
def arrays_appended_in_a_folder():
    dense(samples=False)
    Path("d").mkdir()
    with Path("d/x.npy").open("wb") as file:
        np.save(file, normal(48, 64))
        np.save(file, 2 * normal(48, 64))
    return f"{QUANTIZE} --data d --scheme int8"


@case("that its header does not count", saved_once)
def rows_appended_to_an_array():
    command = arrays_appended_in_a_folder()
    np.save("d/x.npy", normal(48, 64))
    with Path("d/x.npy").open("ab") as file:
        file.write(normal(48, 64).tobytes())
    return command


def made_again_by_tar(message, command):
    shell(f"{quoted(message, 'tar')} -cf d.tar d")
    return command


@case("Make the tar again", made_again_by_tar)
def a_tar_with_a_link():
    dense(samples=False)
    Path("d").mkdir()
    np.save("x.npy", normal(96, 64))
    Path("d/x.npy").symlink_to("../x.npy")
    shell("tar -cf d.tar d")
    return f"{QUANTIZE} --data d.tar --scheme int8"


@case("A profile is the JSON file that", profiled_again)
def samples_in_place_of_a_profile():
    dense()
    Path("p.json").write_bytes(Path("d.npz").read_bytes())
    return f"{QUANTIZE} --profile p.json --scheme int8"


@case("Make the profile again", profiled_again)
def a_profile_that_knows_no_rows():
    dense()
    shell("quantry profile m.onnx --data d.npz -o p.json")
    profile = json.loads(Path("p.json").read_text())
    Path("p.json").write_text(json.dumps({**profile, "version": 1, "rows": None}))
    np.savez("e.npz", x=normal(40, 64))
    return f"{QUANTIZE} --profile p.json --eval e.npz --scheme int8"
