"""Fixes that are options of a command, or another command."""

import re
from pathlib import Path

import numpy as np

from tests.example_reports import report
from tests.fixes.cases import QUANTIZE, WITH_DATA, case, dense, model, normal
from tests.fixes.pasting import as_options, instead, profiled_again, quoted, shell

PARTITION = "quantry partition m.onnx --ops MatMul"


@case("Add --runnable", as_options("--runnable"))
def parts_that_are_not_runnable():
    dense()
    return f"{PARTITION} -o parts"


@case("To keep the parts as models", as_options("-o FOLDER", FOLDER="parts"))
def parts_with_no_folder():
    dense()
    return f"{PARTITION} --runnable"


@case("To run one again", instead("quantry conformance"))
def bundles_in_a_folder_with_a_space():
    return "quantry conformance --seeds 1 --device reference --dump-all -o 'my bundles'"


@case("needs sample data", as_options("--data", "d.npz"))
def a_calibrated_scheme_with_no_data():
    dense()
    return f"{QUANTIZE} --scheme int8"


def with_the_last_scheme_named(message, command):
    return command.replace("int8", re.search(r"([\w-]+)\. \[", message)[1])


@case("or name a scheme that needs none", with_the_last_scheme_named)
def a_calibrated_scheme_and_no_data_to_give():
    dense()
    return f"{QUANTIZE} --scheme int8"


def with_the_example(message, command):
    return command.replace("wrong", re.search(r"such as (\S+),", message)[1])


@case("takes KEY=VALUE", with_the_example)
def a_budget_with_no_value():
    dense()
    return f"{WITH_DATA} --budget wrong"


def baseline():
    Path("b.json").write_text(report(outputs=[]).model_dump_json())


@case("takes KEY=VALUE", with_the_example)
def a_tolerance_with_no_value():
    dense()
    baseline()
    return f"{WITH_DATA} --baseline b.json --tolerance wrong"


@case("--tolerance needs a", as_options("--baseline", "b.json"))
def a_tolerance_with_no_baseline():
    dense()
    baseline()
    return f"{WITH_DATA} --tolerance size=0.1"


def with_a_real_report(message, command):
    option = re.search("--report", message)[0]
    shell(f"{WITH_DATA} {option} b.json")
    return command


@case("is not the report of a quantize or compare job", with_a_real_report)
def a_baseline_that_is_no_report():
    dense()
    Path("b.json").write_text("{}")
    return f"{WITH_DATA} --baseline b.json"


def with_the_example_recipe(message, command):
    Path("r.json").write_text(quoted(message, r"\{"))
    return command


@case("should hold a recipe", with_the_example_recipe)
def a_recipe_that_is_no_object():
    dense()
    Path("r.json").write_text("[]")
    return f"{QUANTIZE} --data d.npz --recipe r.json"


def with_the_printed_code(message, _):
    Path("make.py").write_text(message[message.index("import numpy") :])
    shell("python make.py")
    return f"{QUANTIZE} --scheme int8 {re.search('--data', message)[0]} samples.npz"


@case("This saves a dataset for", with_the_printed_code)
def a_model_with_no_samples_yet():
    dense(samples=False)
    return "quantry inspect m.onnx"


@case("its thresholds must come from sample", as_options("--data", "d.npz --budget sqnr_db=-10"))
def two_bits_for_a_float_model_with_no_data():
    text = """(float[n, 64] x) => (float[n, 64] y) {
        first = MatMul (x, a)
        positive = Relu (first)
        middle = MatMul (positive, b)
        last = Relu (middle)
        y = MatMul (last, c)
    }"""
    model(text, a=(64, 128), b=(128, 96), c=(96, 64))
    np.savez("d.npz", x=normal(96, 64))
    return f"{QUANTIZE} --scheme a2w1"


@case("This is not a valid profile", profiled_again)
def a_profile_that_is_none():
    dense()
    Path("p.json").write_text("{}")
    return f"{QUANTIZE} --scheme int8 --profile p.json"


def with_a_real_bundle(message, command):
    shell(f"{quoted(message, 'quantry')} --seeds 1 --device reference --dump-all -o all")
    min(Path("all").iterdir()).replace("b.zip")
    return command


@case("is not a conformance bundle", with_a_real_bundle)
def a_bundle_that_is_none():
    Path("b.zip").write_text("notes")
    return "quantry conformance --replay b.zip"


@case("or leave `strict` out", lambda _, command: command.replace("--strict", ""))
def a_strict_verdict_with_no_data():
    dense()
    return f"{QUANTIZE} --scheme w8 --strict"
