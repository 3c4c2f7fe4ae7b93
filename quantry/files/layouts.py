"""Which ONNX files of a model's folder a task runs, going by their names alone.

Optimum, onnxruntime-genai, sentence-transformers and transformers.js share these names.
"""

import posixpath
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from quantry.errors import InputError
from quantry.files.wording import listed

Role = Literal["model", "encoder", "decoder", "cached decoder"]

_VARIANT = re.compile(
    r"([._-](fp16|quantized|u?int8|q[48](f16)?|bnb4|O[1-4]|optimized|qu?int8(_\w+)?))+$"
)
_CHECKPOINT = re.compile(r"\.(safetensors|bin|h5|msgpack|ot|pth?|ckpt|gguf|tflite|mlmodel)$")
_MERGED, _FIRST, _CACHED = "decoder_model_merged", "decoder_model", "decoder_with_past_model"


@dataclass(frozen=True)
class Layout:
    """The ONNX files of a folder, by what they are for."""

    parts: Mapping[Role, str]
    """The files that the task runs, in the order in which it runs them."""
    alternatives: Mapping[str, str]
    """Each file that is only another form of a part, with that part's name."""
    others: list[str]


def find_layout(names: Collection[str], source: str = "MODEL") -> Layout:
    """Raises `InputError` if the files make up no model, or several."""
    models = sorted(filter(is_model_name, names), key=lambda n: (n.count("/"), len(n), n))
    if not models:
        raise _no_model(names, source)
    by_stem: dict[str, list[str]] = {}
    for name in models:
        by_stem.setdefault(_VARIANT.sub("", posixpath.basename(name)[:-5]), []).append(name)
    stems = _stems(by_stem.keys())
    # Files of one name in two folders are two models, such as a text encoder and an image decoder.
    homes = {posixpath.dirname(name) for stem in stems.values() for name in by_stem[stem]}
    if not stems or len(homes - {"", "onnx"}) > 1:
        raise InputError(
            "several_models",
            f"The folder holds several models: {listed(models)}. Send one at a time.",
        )
    parts = {role: by_stem[stem][0] for role, stem in stems.items()}
    alternatives = {name: parts[role] for role, stem in stems.items() for name in by_stem[stem][1:]}
    for stem in (_FIRST, _CACHED) if _MERGED in stems.values() else ():
        alternatives |= dict.fromkeys(by_stem.get(stem, ()), parts["decoder"])
    used = {*parts.values(), *alternatives}
    return Layout(parts, alternatives, [name for name in models if name not in used])


def _stems(found: Collection[str]) -> dict[Role, str]:
    stems: dict[Role, str] = {"encoder": "encoder_model"} if "encoder_model" in found else {}
    if _MERGED in found:
        return stems | {"decoder": _MERGED}
    if _FIRST in found:
        stems["decoder"] = _FIRST
        return stems | {"cached decoder": _CACHED} if _CACHED in found else stems
    if "model" in found:
        return {"model": "model"}
    return {"model": next(iter(found))} if len(found) == 1 else {}


def is_model_name(name: str) -> bool:
    """Whether a file is named as an ONNX model."""
    return name.lower().endswith(".onnx")


def is_checkpoint_name(name: str) -> bool:
    """Whether a file is named as another framework's weights."""
    return bool(_CHECKPOINT.search(name))


def is_data_of(name: str, models: Collection[str]) -> bool:
    """Whether a file is named as the external data of one of these models."""
    found = re.fullmatch(r"(.*\.onnx)[._]data(_\d+)?", name)
    return found is not None and found[1] in models


def _no_model(names: Collection[str], source: str) -> InputError:
    if any(map(is_checkpoint_name, names)):
        return InputError(
            "checkpoint",
            "The folder is a checkpoint with no ONNX file. Export it with "
            f"`optimum-cli export onnx --model {source} exported/`, from the package "
            "`optimum-onnx`, and send the folder that this writes.",
        )
    return InputError("not_a_model", f"The folder has no .onnx file. It holds {listed(names)}.")
