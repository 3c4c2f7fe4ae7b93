"""One case and what a device made of it, as a zip that replays without the generator."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError
from onnx import numpy_helper
from pydantic import BaseModel

from quantry.engine.arrays import Feed
from quantry.engine.conformance.cases import Case
from quantry.engine.context import Context
from quantry.engine.graph.load import load_model
from quantry.engine.twins.criteria import Group
from quantry.errors import InputError

_LARGEST_BYTES = 64 << 20
_MANIFEST, _MODEL = "case.json", "model.onnx"
_DAMAGE = (zipfile.BadZipFile, zlib.error, DecodeError, KeyError, ValueError, TypeError)
_UNREADABLE = (OSError, EOFError, RuntimeError)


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
    """Gives the file's name. Tensors are TensorProto files, as in ONNX's own test data."""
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
    """The case, and the device that it ran on."""
    model_file = context.scratch / _MODEL
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _LARGEST_BYTES:
                raise ValueError(f"it unpacks to more than {_LARGEST_BYTES >> 20} MiB")
            found = _Manifest.model_validate_json(archive.read(_MANIFEST))
            model_file.write_bytes(archive.read(_MODEL))
            feed, golden = _tensors(archive, "inputs"), _tensors(archive, "golden")
        model = load_model(model_file, context).model
        feed = {value.name or "": feed[value.name or ""] for value in model.graph.inputs}
        golden = {value.name or "": golden[value.name or ""] for value in model.graph.outputs}
    except (*_DAMAGE, *_UNREADABLE) as error:
        raise InputError(
            "invalid_bundle",
            f"{path.name} is not a conformance bundle of this version: "
            f"{' '.join(str(error).split())[:200]}. Give a zip that `quantry conformance` wrote.",
        ) from error
    described = found.case, found.seed, found.operators, found.operand_type, found.criteria
    return Case(*described, model, feed, golden), found.device


def _tensors(archive: zipfile.ZipFile, kind: str) -> Feed:
    members = [name for name in archive.namelist() if Path(name).match(f"{kind}/*.pb")]
    protos = [onnx.TensorProto.FromString(archive.read(name)) for name in members]
    return {proto.name: ir.serde.TensorProtoTensor(proto).numpy().copy() for proto in protos}
