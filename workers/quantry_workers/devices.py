"""Finding out, without loading any runtime here, which devices a worker can offer."""

import logging
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec

from quantry.catalog.devices import BUILT_IN_DEVICES, DeviceRow, devices_where
from quantry.errors import InputError, QuantryError
from quantry.hosting.child_environment import child_environment
from quantry.hosting.node_packages import find_node_package
from quantry.schemas.measurements import Device
from quantry_workers.failures import how_it_ended
from quantry_workers.messages import Findings

_PROBE_SECONDS = 600  # TensorRT builds an engine even for the smallest model

_log = logging.getLogger(__name__)


def find_devices(asked: Sequence[str]) -> dict[str, Device]:
    """The devices that this worker offers, each with its description.

    Each that is asked for must work. If none is, the worker offers the built-in ones, and any other
    that is installed and works.
    """
    with_built_in = not asked or any(name in BUILT_IN_DEVICES for name in asked)
    required = list(dict.fromkeys([*(BUILT_IN_DEVICES if with_built_in else ()), *asked]))
    optional = [] if asked else [*devices_where(_is_installed)]
    findings = _probe(required + optional)
    for name, fault in findings.faults.items():
        if name in required:
            raise InputError("device_unavailable", f"This worker cannot offer {name}. {fault}")
        _log.warning("Not offering %s. %s", name, fault)
    return findings.working


def _is_installed(row: DeviceRow) -> bool:
    if row.found_by_package:
        return find_node_package(row.found_by_package) is not None
    return row.found_by_module is not None and find_spec(row.found_by_module) is not None


def _probe(names: Sequence[str]) -> Findings:
    """Try the devices in a process with a job's environment, so that the result holds for jobs."""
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
