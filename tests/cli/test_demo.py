import json
import subprocess

import pytest

from quantry.cli.demo import sentences, word_pieces
from tests.harness import QUANTRY


def test_the_sentences_differ_in_words_and_length():
    texts = sentences(256)
    assert len(set(texts)) == 256
    assert len({len(text.split()) for text in texts}) > 25


def test_words_are_cut_into_the_longest_pieces():
    vocabulary = {"t": 1, "tu": 2, "##li": 3, "##lip": 4, "##s": 5, "s": 6, "'": 7}
    assert list(word_pieces("Tulips's t", vocabulary)) == [2, 4, 5, 7, 6, 1]


@pytest.mark.slow
def test_the_demo_starts_a_service_and_passes(tmp_path):
    command = [*QUANTRY, "demo", "--report", tmp_path / "report.json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    assert done.returncode == 0 and "PASSED" in done.stdout
    assert json.loads((tmp_path / "report.json").read_text())["size"]["ratio"] > 2
