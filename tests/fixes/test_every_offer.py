"""No message offers something to paste unless a test pastes it."""

import ast

import pytest

from tests.agent import test_agents  # noqa: F401
from tests.engine import test_block_by_block, test_targets  # noqa: F401
from tests.fixes import (  # noqa: F401
    of_files,
    of_options,
    of_outputs,
    of_recipes,
    of_tasks,
    test_as_data,
    test_service,
)
from tests.fixes.cases import CASES, COVERED_BY_TESTS
from tests.fixes.offers import find_offers, offers

NOT_RUN = {
    "pip install '.[openvino]'": "It installs a package.",
    "pip install '.[qnn]'": "It installs a package.",
    "pip install numpy onnxruntime": "It installs packages.",
    "npm install --global onnxruntime-web": "It installs a package.",
    "apt install redis-server": "It installs a package.",
    "git lfs pull": "It needs the repository that the pointer came from.",
    "torch.onnx.export": "It needs PyTorch, and the user's own network.",
    "optimum-cli export": "It needs PyTorch. tests/tasks pastes it, to export its models.",
    "cannot be given in memory": "It takes 2 GiB. The same call is pasted for a large file.",
    "Quantize for target `cpu`": "It needs a CPU without VNNI, which test_without_vnni emulates.",
    "Give it `pads`": "It is a layer's reason and no error, and only a new export can follow it.",
    "--device <>": "It is part of the command that starts a worker, which is pasted.",
}


@pytest.mark.slow
def test_every_offer_in_the_source_has_a_case():
    known = {*(case.words for case in CASES), *COVERED_BY_TESTS, *NOT_RUN}
    assert [offer for offer in offers() if not any(words in offer.text for words in known)] == []


@pytest.mark.slow
def test_no_case_stands_for_two_messages_and_no_excuse_for_none():
    for words in {*(case.words for case in CASES), *COVERED_BY_TESTS}:
        assert len({offer.text for offer in offers() if words in offer.text}) <= 1, words
    for words in NOT_RUN:
        assert any(words in offer.text for offer in offers()), words


@pytest.mark.parametrize(
    "source",
    [
        """fail('Set it so: {"strict": true}')""",
        """fail(f'Write "outputs": [{rule}] there.')""",
        """fix = json.dumps(rule); fail(f"Add this: `{fix}`.")""",
        """def fix(rule): return f"`{json.dumps(rule)}`"\nfail(f"Add this: {fix(rule)}")""",
        """fail("It is slow. Add --fast.")""",
        """fail(f"Run `quantry mend {path}` first.")""",
        """fail("It has no axis. Leave `class_axis` out.")""",
        """fail("It is full. Set QUANTRY_CACHE_DIR to another.")""",
        """fail("Save it with `numpy.save(file, array)`.")""",
    ],
)
def test_the_scan_finds_each_kind_of_offer(source):
    assert len(find_offers({"new.py": ast.parse(source)})) == 1


def test_the_scan_passes_over_docstrings_and_plain_messages():
    source = '''"""Use it as `quantry mend --fast`."""\nfail(f"The `{key}` budget is missed.")'''
    assert find_offers({"new.py": ast.parse(source)}) == []
