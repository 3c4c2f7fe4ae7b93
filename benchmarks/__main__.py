"""Measures everything, or the named benchmarks, and puts the tables and plots in the manual."""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from benchmarks.plots import draw_language_frontier, draw_peers

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"
_SECTION = re.compile(
    r"(<!-- measured: (\w+) -->\n\n)(.*?)(<!-- end of measured section -->)", re.S
)


def tables():
    """The text of each measured section of the page, by its benchmark."""
    return {found[2]: found[3] for found in _SECTION.finditer(PAGE.read_text())}


def write(name, printed):
    def replaced(found):
        return f"{found[1]}{printed.strip()}\n\n{found[4]}" if found[2] == name else found[0]

    PAGE.write_text(_SECTION.sub(replaced, PAGE.read_text()))


def draw():
    draw_peers(tables()["peers"], PAGE.with_name("peers.png"))
    draw_language_frontier(tables()["language"], PAGE.with_name("language-frontier.png"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(tables()))
    for name in parser.parse_args().names:
        command = [sys.executable, "-m", f"benchmarks.{name}"]
        write(name, subprocess.check_output(command, text=True))
    draw()


if __name__ == "__main__":
    main()
