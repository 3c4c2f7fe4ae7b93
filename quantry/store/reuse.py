"""Telling when two jobs must give the same result."""

import hashlib
import json
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

from quantry.schemas.devices import called_devices
from quantry.schemas.job import JobRequest
from quantry.schemas.task import OPTIONS
from quantry.schemas.upload import Upload
from quantry.schemas.worker import Worker


def work_digest(request: JobRequest, uploads: Mapping[str, Upload], devices: Sequence[str]) -> str:
    """Hash what a request asks for: contents and not names, with the defaults filled in."""
    asked = request.model_dump(mode="json", include={"kind", *OPTIONS})
    contents = {field: upload.sha256 for field, upload in uploads.items()}
    return _digest(asked | contents | {"devices": devices})


def result_digest(work: str, devices: Sequence[str], worker: Worker) -> str:
    """Hash a piece of work together with the engine and the kind of hardware that do it."""
    if called_devices(devices, worker.devices):  # whose hardware is not known beforehand
        return secrets.token_hex(32)
    used = [one for one in worker.hardware if one.name in devices]
    # A device that every worker has is described only by those that offer it by name.
    hardware = used if len(used) == len(devices) else worker.hardware
    return _digest([work, worker.engine, [one.model_dump(mode="json") for one in hardware]])


def _digest(facts: Any) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()
