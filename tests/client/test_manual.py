import re
import shutil

import numpy as np
import pytest

from tests.harness import ROOT


@pytest.mark.slow
def test_the_manuals_examples_run(service, small, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(small.model, "model.onnx")
    np.save("samples.npy", np.load(small.data)["x"])
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.S)
    exec("".join(blocks).replace("http://127.0.0.1:8000", service.url), {})
    verdict, summary, found = capsys.readouterr().out.splitlines()
    assert verdict.startswith("passed ") and "budget" in summary and found.startswith("['job_")
