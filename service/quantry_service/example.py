"""`/example`: something to try on a service that has no files yet."""

import tempfile
from pathlib import Path

from fastapi import APIRouter
from pydantic import BaseModel

from quantry.files.example import write_example
from quantry.schemas.upload import Upload
from quantry_service.context import Project, Shared

router = APIRouter(tags=["service"])


class Example(BaseModel):
    """A small image classifier with random weights, and samples for it."""

    model: Upload
    dataset: Upload


@router.post("/example", status_code=201)
def add_example(backend: Shared, project: Project) -> Example:
    """Stores a small model and samples for it as ordinary uploads.

    Asking again gives the same records.
    """
    uploads = backend.store.uploads
    with tempfile.TemporaryDirectory(prefix="quantry-example-") as folder:
        model, samples = write_example(Path(folder))
        return Example(
            model=uploads.add(project, "model", "example.onnx", model),
            dataset=uploads.add(project, "dataset", "example.npz", samples),
        )
