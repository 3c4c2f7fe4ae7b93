"""Ways to take a fix out of a message and apply it, as a user who copies and pastes would.

Each returns a function of the message and the command that printed it, which gives the command to
run next. Words in capitals are the only thing that a user is expected to replace.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

RECIPE_FILE = "recipe.json"


def quoted(message, start):
    """The first text between backticks that starts as this regular expression says."""
    found = [text for text in re.findall(r"`([^`]+)`", message) if re.match(start, text)]
    assert found, f"There is nothing like `{start}` to paste in: {message}"
    return found[0]


def filled_in(text, placeholders):
    for word, value in placeholders.items():
        text = re.sub(rf"\b{word}\b", str(value), text)
    return text


def write_recipe(**fields):
    """Saves a recipe, and gives the option that names it."""
    Path(RECIPE_FILE).write_text(json.dumps(fields))
    return f"--recipe {RECIPE_FILE}"


def into_the_recipe(message, command):
    """Adds the JSON object's fields to the recipe. A list that is there already gets longer."""
    fields = json.loads(quoted(message, r"\{"))
    if not Path(RECIPE_FILE).exists():
        return f"{command} {write_recipe(**fields)}"
    recipe = json.loads(Path(RECIPE_FILE).read_text())
    for key, value in fields.items():
        recipe[key] = recipe.get(key, []) + value if isinstance(value, list) else value
    write_recipe(**recipe)
    return command


def in_the_recipe(change):
    """Calls `change` with the saved recipe and the names between backticks, to edit it by hand."""

    def paste(message, command):
        recipe = json.loads(Path(RECIPE_FILE).read_text())
        change(recipe, re.findall(r"`([^`]+)`", message.partition("\n")[0]))
        write_recipe(**recipe)
        return command

    return paste


def as_options(pattern, value="", **placeholders):
    """Adds the part of the message that matches the pattern to the command, and then `value`."""

    def paste(message, command):
        return f"{command} {filled_in(re.search(pattern, message)[0], placeholders)} {value}"

    return paste


def instead(start, **placeholders):
    """Runs the `quantry` command that the message gives."""
    return lambda message, _: filled_in(quoted(message, start), placeholders)


def shell(text):
    """Runs a command line in which `python` and `quantry` are the ones under test."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["sh", "-c", text], capture_output=True, text=True, env=os.environ | {"PATH": path}
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def in_a_shell(start, replacing=("", ""), **placeholders):
    """Runs the message's command, and then the first one again, with one file name replaced."""

    def paste(message, command):
        shell(filled_in(quoted(message, start), placeholders))
        return command.replace(*replacing)

    return paste


def in_python(start, script, **placeholders):
    """Runs a script with the message's code in place of PASTED, and then the command again.

    The interpreter is a fresh one, which has not imported what Quantry has.
    """

    def paste(message, command):
        code = filled_in(quoted(message, start), placeholders)
        source = "import json, numpy, onnx\n" + script.replace("PASTED", code)
        subprocess.run([sys.executable, "-c", source], check=True)
        return command

    return paste


def arguments_of(command):
    program, *arguments = shlex.split(command)
    assert program == "quantry"
    return arguments


def profiled_again(message, command):
    shell(f"{quoted(message, 'quantry')} m.onnx --data d.npz -o p.json")
    return command
