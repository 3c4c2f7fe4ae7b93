"""`demo`: a real pretrained model through a real service."""

import json
import random
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

from typer import Option

from quantry.cli.options import ReportFile
from quantry.cli.summary import conclude
from quantry.cli.terminal import progress_bar, say
from quantry.errors import InputError, QuantryError

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
# Judgements, not tuned: enough sentences to calibrate and to judge on, in a short run.
_SAMPLES = 256
_TOKENS = 64

_PHRASES = [
    "The night nurse|Our landlord|A retired pilot|My youngest cousin|The city council|Nobody|"
    "An impatient customer|The visiting team|Her lawyer|A film critic|The new compiler|Everyone|"
    "Two geologists|The central bank|His grandmother|A stray dog",
    "praised|forgot about|measured|refused to discuss|photographed|paid too much for|repaired|"
    "was afraid of|wrote 40 pages on|quietly replaced|fell in love with|could not find",
    "the broken elevator|a bowl of spicy noodles|last year's budget|an old violin|the vaccine|"
    "a dull, overlong comedy|the database backup|seven yellow tulips|the border treaty|"
    "a map of Peru|the final exam|that wonderful sunset|the 9:15 train|a leaking roof",
    "on Tuesday|during the storm|before breakfast|in 1987|without any warning|at the airport|"
    "for the third time|after the election|near the river|just to be safe|online|at last",
]
_JOINS = [". ", ", but ", " because ", "; meanwhile, ", ", and so ", "! ", " although "]


def demo(
    output: Annotated[
        Path | None, Option("--output", "-o", help="Where to keep the quantized model.")
    ] = None,
    report: ReportFile = None,
    url: Annotated[
        str | None,
        Option(envvar="QUANTRY_URL", help="The service to use. By default it starts its own."),
    ] = None,
) -> None:
    """Send a pretrained sentence encoder through the service, and print the report."""
    from quantry.client import Client

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="quantry-demo-")))
        say(f"Fetching {_REPOSITORY} (90 MB) from the Hugging Face Hub.")
        model = _fetch("onnx/model.onnx")
        samples = folder / "sentences.npz"
        _write_samples(_fetch("tokenizer.json"), samples)
        url = url or stack.enter_context(quiet_service(folder))
        say(f"Quantizing it with {_SAMPLES} made-up sentences, on the service at {url}.")
        with Client(url) as client, progress_bar() as progress:
            result = client.quantize(
                model, output or folder / "out.onnx", data=samples, report=report, progress=progress
            )
    conclude(result, output, report)


@contextmanager
def quiet_service(folder: Path) -> Iterator[str]:
    """Yield the URL of a service of the demo's own, whose log is shown only if it fails."""
    from quantry.cli.launcher import launch

    path = folder / "service.log"
    try:
        with path.open("ab") as log, launch(folder / "service", port=0, log=log) as service:
            yield service.url
    except QuantryError as error:
        if not isinstance(error, InputError):
            sys.stderr.write(path.read_text(errors="replace"))
        raise


def sentences(count: int) -> list[str]:
    """Make up distinct texts of one to four clauses."""
    draw = random.Random(0)
    slots = [phrases.split("|") for phrases in _PHRASES]
    texts: dict[str, None] = {}
    while len(texts) < count:
        clauses = [
            " ".join(map(draw.choice, slots[: draw.randint(3, 4)]))
            for _ in range(draw.randint(1, 4))
        ]
        text = "".join(clause + draw.choice(_JOINS) for clause in clauses[:-1]) + clauses[-1]
        texts[text + draw.choice("..?!")] = None
    return list(texts)


def _fetch(name: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(_REPOSITORY, name))
    except Exception as error:  # the hub's errors and its HTTP library's share no narrower base
        message = f"Cannot fetch {name} of {_REPOSITORY}; the demo needs the network once. {error}"
        raise QuantryError("download_failed", message) from error


def word_pieces(text: str, vocabulary: Mapping[str, int]) -> Iterator[int]:
    """Yield the ids of BERT's WordPiece tokens for an ASCII text.

    The demo has its own, because depending on `tokenizers` would clash with the release of it that
    `transformers` pins in a user's environment.
    """
    for word in re.findall(r"\w+|\S", text.lower()):
        rest, mark = word, ""
        while rest:
            end = max(end for end in range(1, len(rest) + 1) if mark + rest[:end] in vocabulary)
            yield vocabulary[mark + rest[:end]]
            rest, mark = rest[end:], "##"


def _write_samples(tokenizer: Path, path: Path) -> None:
    import numpy as np

    vocabulary = json.loads(tokenizer.read_bytes())["model"]["vocab"]
    ids = np.zeros((_SAMPLES, _TOKENS), np.int64)
    for row, text in zip(ids, sentences(_SAMPLES), strict=True):
        pieces = list(word_pieces(text, vocabulary))[: _TOKENS - 2]
        row[: len(pieces) + 2] = vocabulary["[CLS]"], *pieces, vocabulary["[SEP]"]
    np.savez(path, input_ids=ids, attention_mask=np.sign(ids), token_type_ids=np.zeros_like(ids))
