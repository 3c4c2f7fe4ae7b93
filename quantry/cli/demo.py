"""`demo`: a real pretrained model through a real service."""

import random
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

from typer import Option

from quantry.api.destinations import check_destinations
from quantry.api.hub import fetch_folder
from quantry.cli.options import ReportFile
from quantry.cli.summary import conclude
from quantry.cli.terminal import progress_bar, say
from quantry.errors import InputError, QuantryError

_MODEL = "hf://Xenova/all-MiniLM-L6-v2"
# A judgement, not tuned: enough sentences to calibrate and to judge on, in a short run.
_SAMPLES = 256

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
        Path | None,
        Option(
            "--output",
            "-o",
            help="A file for the quantized model, or an existing folder for all its files.",
        ),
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
        say(f"Fetching {_MODEL} (90 MB) from the Hugging Face Hub.")
        model, texts = fetch_folder(_MODEL, folder), folder / "sentences.txt"
        texts.write_text("\n".join(sentences(_SAMPLES)), encoding="utf-8")
        url = url or stack.enter_context(quiet_service(folder))
        say(f"Quantizing it with {_SAMPLES} made-up sentences, on the service at {url}.")
        keeps_folder = output is not None and output.is_dir()
        result_path = output if output and keeps_folder else folder / "quantized.onnx"
        check_destinations([output] if output and not keeps_folder else [], [])
        with Client(url) as client, progress_bar() as progress:
            result = client.quantize(
                model, result_path, data=texts, report=report, progress=progress
            )
        if output and not keeps_folder:
            shutil.move(result_path, output)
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
