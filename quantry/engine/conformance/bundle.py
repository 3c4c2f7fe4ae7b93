"""One case and what a device made of it, as a zip that replays without the generator."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx_ir as ir
from onnx import numpy_helper
from pydantic import BaseModel

from quantry.engine.conformance.cases import Case
from quantry.engine.context import Context
from quantry.engine.data.tensor_files import read_tensor
from quantry.engine.kernel_check.criteria import Group
from quantry.engine.model_io.load import load_model
from quantry.engine.tensors.arrays import Feed
from quantry.errors import InputError
from quantry.files.archives import Member, open_archive
from quantry.files.wording import brief

# A judgement, not tuned: far above any generated case, and small enough to hold in memory.
_LARGEST_BYTES = 64 << 20
_MANIFEST, _MODEL = "case.json", "model.onnx"


class _Manifest(BaseModel):
    version: Literal[1] = 1
    case: str
    seed: int | None
    operators: list[str]
    operand_type: str
    criteria: Group | None
    device: str
    message: str | None


def write_bundle(
    folder: Path, case: Case, device: str, actual: Sequence[Any], message: str | None
) -> str:
    """Write a case and a device's results as a zip, and return the file's name.

    Tensors are TensorProto files, as in ONNX's own test data.
    """
    manifest = _Manifest(
        case=case.name,
        seed=case.seed,
        operators=list(case.operators),
        operand_type=case.operand_type,
        criteria=case.group,
        device=device,
        message=message,
    )
    results = dict(zip(case.golden, map(np.asarray, actual), strict=False))
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{case.name}-{device.replace('+', '-')}.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(_MANIFEST, manifest.model_dump_json(indent=2))
        archive.writestr(_MODEL, ir.to_proto(case.model).SerializeToString())
        for kind, tensors in (("inputs", case.feed), ("golden", case.golden), ("actual", results)):
            for index, (name, values) in enumerate(tensors.items()):
                proto = numpy_helper.from_array(values, name)
                archive.writestr(f"{kind}/{index}.pb", proto.SerializeToString())
    return path.name


def read_bundle(path: Path, context: Context) -> tuple[Case, str]:
    """The case in a bundle, and the name of the device that it ran on."""
    model_file = context.scratch / _MODEL
    try:
        with open_archive(path, "dataset") as members:
            if sum(member.size for member in members) > _LARGEST_BYTES:
                raise ValueError(f"it unpacks to more than {_LARGEST_BYTES >> 20} MiB")
            by_name = {member.name: member for member in members}
            found = _Manifest.model_validate_json(by_name[_MANIFEST].read())
            by_name[_MODEL].copy_to(model_file)
            feed, golden = _tensors(members, "inputs"), _tensors(members, "golden")
        model = load_model(model_file, context).model
        feed = {value.name or "": feed[value.name or ""] for value in model.graph.inputs}
        golden = {value.name or "": golden[value.name or ""] for value in model.graph.outputs}
    except (InputError, KeyError, ValueError, OSError) as error:
        raise InputError(
            "invalid_bundle",
            f"{path.name} is not a conformance bundle of this version: "
            f"{brief(error).rstrip('.')}. Give a zip that `quantry conformance` wrote.",
        ) from error
    described = found.case, found.seed, found.operators, found.operand_type, found.criteria
    return Case(*described, model, feed, golden), found.device


def _tensors(members: list[Member], kind: str) -> Feed:
    tensors = (read_tensor(one) for one in members if Path(one.name).match(f"{kind}/*.pb"))
    return {name: values.copy() for name, values in tensors}
