"""Fuzzes one family of readers: `python -m tests.fuzz.harness READER [libFuzzer's options]`.

A reader may accept a file, or refuse it with a short message that can be sent. All else is a crash,
and so is a hang, a huge allocation, or a file left outside the scratch folder.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["quantry"]):
    from quantry.engine.calibration.saved import load_profile
    from quantry.engine.context import Context
    from quantry.engine.data.reader import open_samples
    from quantry.engine.data.signature import model_inputs
    from quantry.engine.model_io.load import load_model
    from quantry.errors import InputError
    from quantry.files.archives import open_archive
    from quantry.files.datasets import inspect_dataset
    from quantry.files.models import inspect_model
    from quantry.files.profiles import inspect_profile
    from quantry.schemas.inputs import InputRule

from tests.engine.data.signatures import taking
from tests.fuzz import seeds
from tests.fuzz.mutation import mutate

_MODEL = taking({"x": ["n", 3, 2, 2]})
_RULES = [InputRule.model_validate({"name": "x", "image": {}})]
_OPTIONS = ["-max_len=20000", "-len_control=0", "-timeout=60", "-rss_limit_mb=3000", "-reload=0"]
_LONGEST_MESSAGE = 5000


def read_archive(path, context):
    with open_archive(path, "dataset") as members:
        for member in members:
            member.offset()
            member.read()


def read_model(path, context):
    inspect_model(path, siblings=False)
    model_inputs(load_model(path, context).model, ())


def read_dataset(path, context):
    inspect_dataset(path)
    open_samples(path, _MODEL, _RULES, context)


def read_profile(path, context):
    inspect_profile(path)
    load_profile(path, "f")


# A zip's own bytes are the point of the first, so it takes libFuzzer's plain mutations.
READERS = {
    "archive": (read_archive, seeds.archives, None),
    "model": (read_model, seeds.models, mutate),
    "dataset": (read_dataset, seeds.datasets, mutate),
    "profile": (read_profile, seeds.profiles, None),
}


def check(read, folder, content):
    """Gives the refusal, if there is one."""
    path, scratch = folder / "upload", folder / "scratch"
    path.write_bytes(content)
    scratch.mkdir()
    try:
        return read(path, Context(scratch))
    except InputError as refusal:
        assert len(refusal.message.encode()) < _LONGEST_MESSAGE, refusal.message[:500]
        return refusal
    finally:
        shutil.rmtree(scratch)
        assert list(folder.iterdir()) == [path]


def main(program, reader, *options):
    read, make_seeds, mutator = READERS[reader]
    top = tempfile.mkdtemp(prefix="fuzz-")  # it stays: libFuzzer ends the process itself
    corpus, folder = Path(top, "corpus"), Path(top, "job")
    corpus.mkdir()
    folder.mkdir()
    for index, seed in enumerate(make_seeds()):
        assert (refusal := check(read, folder, seed)) is None, refusal
        (corpus / str(index)).write_bytes(seed)
    atheris.Setup(
        [program, *_OPTIONS, *options, str(corpus)],
        lambda content: check(read, folder, content),
        **({"custom_mutator": mutator} if mutator else {}),
    )
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv)
