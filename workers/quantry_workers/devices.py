"""Finding out, without loading any runtime here, which devices a worker can offer."""

import logging
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec

from quantry.errors import InputError, QuantryError
from quantry.schemas.devices import BUILT_IN
from quantry.schemas.measurements import Device
from quantry_workers.engine_process import child_environment
from quantry_workers.failures import how_it_ended
from quantry_workers.messages import Findings

_PROBE_SECONDS = 600  # TensorRT builds an engine even for the smallest model

_log = logging.getLogger(__name__)


def find_devices(asked: Sequence[str]) -> dict[str, Device]:
    """Each that is asked for must work. With none: the built-in ones, and OpenVINO if it works."""
    with_built_in = not asked or any(name in BUILT_IN for name in asked)
    required = list(dict.fromkeys([*(BUILT_IN if with_built_in else ()), *asked]))
    optional = ["openvino"] if not asked and find_spec("openvino") else []
    findings = _probe(required + optional)
    for name, fault in findings.faults.items():
        if name in required:
            raise InputError("device_unavailable", f"This worker cannot offer {name}. {fault}")
        _log.warning("Not offering %s. %s", name, fault)
    return findings.working


def _probe(names: Sequence[str]) -> Findings:
    """In a job's environment, so that what works now works then."""
    with tempfile.TemporaryDirectory(prefix="quantry-probe-") as folder:
        try:
            done = subprocess.run(
                [sys.executable, "-P", "-m", "quantry_workers.probe", *names],
                stdout=subprocess.PIPE,
                cwd=folder,
                env=child_environment() | {"TMPDIR": folder},
                timeout=_PROBE_SECONDS,
            )
        except subprocess.TimeoutExpired as error:
            raise _failure(names, f"did not end within {_PROBE_SECONDS} s") from error
    if done.returncode:
        raise _failure(names, f"ended {how_it_ended(done.returncode)}")
    return Findings.model_validate_json(done.stdout)


def _failure(names: Sequence[str], how: str) -> QuantryError:
    message = f"The check of {', '.join(names)} {how}. See the lines above, and check the drivers."
    return QuantryError("device_check_failed", message)
