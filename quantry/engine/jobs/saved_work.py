"""Which jobs may share their checkpoints: those that calibrate and solve the same model alike."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from quantry.catalog.devices import GPU_DEVICES
from quantry.engine.compute.checkpoints import Checkpoints
from quantry.engine.jobs.opening import Upload
from quantry.hosting.engine_version import engine_version

# These only choose among forms, or judge the result. All else in a recipe may change a layer.
_NO_BEARING = {
    *("goal", "max_size", "budget", "strict", "outputs", "benchmark"),
    *("samples", "rotate", "extra_accuracy_db", "time_limit", "dump"),
}


def checkpoints_of(
    upload: Upload, profile: Path | None, devices: Sequence[str], folder: Path | None
) -> Checkpoints:
    """The job's checkpoints. Each step adds the samples that it uses to these facts."""
    if folder is None:
        return Checkpoints()
    facts = (
        engine_version(),
        [part.fingerprint for part in upload.models.values()],
        upload.recipe.model_dump_json(exclude=_NO_BEARING),
        profile and hashlib.sha256(profile.read_bytes()).hexdigest(),
        [str(value.shape) for value in upload.first.model.graph.inputs],
        sorted({name in GPU_DEVICES for name in devices}),
    )
    return Checkpoints(folder, facts)
