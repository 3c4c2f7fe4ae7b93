import json
from pathlib import Path

import pytest

from quantry.schemas.job import QuantizeRequest
from quantry.schemas.measurements import Device
from quantry.schemas.worker import Worker
from quantry.store.job_records import artifact_key


def worker(id="w", devices=("cpu",), processor="Xeon", engine="1"):
    return Worker(
        id=id,
        devices=devices,
        hardware=[Device(name=name, processor=processor) for name in devices],
        concurrency=1,
        cores=1,
        memory_bytes=1,
        release="1",
        engine=engine,
        started_at=0,
    )


def finish(store, file, by=None, verdict="passed"):
    """Do the next job as a worker would, with that file for its model."""
    lease = store.queue.claim(by or worker())
    store.blobs.put(artifact_key(lease.project, lease.job, "model.onnx"), file)
    artifact = {"name": "model.onnx", "size": file.stat().st_size, "sha256": "0" * 64}
    report = json.dumps({"by": lease.job.id})
    assert lease.succeed({"verdict": verdict, "artifacts": [artifact]}, report)
    return store.jobs.get(lease.project, lease.job.id)


def stored_files(settings):
    root = Path(settings.storage_url)
    return sorted(str(path.relative_to(root)) for path in root.glob("*/**/*") if path.is_file())


@pytest.fixture
def submit(store, small):
    def submit(project="default", key=None, **fields):
        model = store.uploads.add(project, "model", "m", small.model)
        return store.jobs.submit(project, QuantizeRequest(model=model.id, **fields), key)

    return submit
