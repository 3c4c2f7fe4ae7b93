import re
import subprocess
import sys

import pytest

from tests.harness import ROOT


@pytest.mark.slow
def test_the_digit_classifier_keeps_its_accuracy(service, tmp_path):
    command = [sys.executable, ROOT / "examples/binary_digits.py", "--url", service.url]
    printed = subprocess.check_output([*command, "--folder", tmp_path], text=True)
    print(printed)
    assert printed.startswith("passed") and printed.count(": a1w1") == 3
    trained, stock, bitserial = map(float, re.findall(r"([\d.]+)% right", printed))
    assert trained > 95 and stock == bitserial >= trained - 0.5
