"""Changes that keep a file's outer structure whole, so that they reach the readers behind it."""

import io
import random
import zipfile

import atheris
import onnx
from google.protobuf.message import DecodeError, Message

from tests.fuzz.seeds import packed

_NUMBERS = [-(2**63), -1, 0, 1, 2, 8, 16, 23, 2**15, 2**31 - 1, 2**40, 2**63 - 1]
_TEXTS = [
    "",
    "x",
    "w",
    "F0",
    "..",
    "/",
    "\0",
    "-1",
    "location",
    "labels.npy",
    "0/x.npy",
    "a" * 2000,
]


def mutate(data, longest, seed):
    changed = _mutated(data, longest, random.Random(seed))
    return changed if len(changed) <= longest else data


def _mutated(data, longest, draw):
    if draw.random() < 0.9:
        if members := _members(data):
            name = draw.choice(list(members))
            if draw.random() < 0.1:
                members[draw.choice(_TEXTS) + draw.choice(["a", name])] = members[name]
            else:
                members[name] = _mutated(members[name], longest, draw)
            return packed(members, draw.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]))
        if data.startswith(b"\x89PNG"):
            return _with_png_checksums(atheris.Mutate(data, longest))
        if draw.random() < 0.7 and (message := _message(data)):
            _change_field(message, draw)
            return message.SerializeToString()
    return atheris.Mutate(data or b"\0", longest)


def _members(data):
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return {name: archive.read(name) for name in archive.namelist() if name}
    except Exception:  # then it is changed as plain bytes
        return None


def _with_png_checksums(data):
    data, start = bytearray(data), 8
    while (end := start + 8 + int.from_bytes(data[start : start + 4])) + 4 <= len(data):
        data[end : end + 4] = zipfile.crc32(data[start + 4 : end]).to_bytes(4)
        start = end + 4
    return bytes(data)


def _message(data):
    try:
        model = onnx.ModelProto.FromString(data)
        return model if model.graph.node else onnx.TensorProto.FromString(data)
    except DecodeError:
        return None


def _messages(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for inner in [value] if isinstance(value, Message) else value:
                yield from _messages(inner)


def _change_field(root, draw):
    message = draw.choice(list(_messages(root)))
    present = [field for field, _ in message.ListFields()]
    field = draw.choice(present if present and draw.random() < 0.6 else message.DESCRIPTOR.fields)
    current = getattr(message, field.name)
    if draw.random() < 0.2:
        message.ClearField(field.name)
    elif isinstance(current, Message):
        current.SetInParent()
    elif field.message_type:
        current.extend(current[:1]) if current else current.add()
    else:
        text = draw.choice(_TEXTS)
        value = {field.TYPE_STRING: text, field.TYPE_BYTES: text.encode()}.get(
            field.type, draw.choice(_NUMBERS)
        )
        try:
            current.append(value) if field.is_repeated else setattr(message, field.name, value)
        except ValueError:  # out of this field's range
            message.ClearField(field.name)
