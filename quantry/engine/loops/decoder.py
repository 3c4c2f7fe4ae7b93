"""Calling a decoder a few tokens at a time, with the key-value cache that it gave before."""

import re
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx_ir as ir

from quantry.engine.data.axes import is_cache_flag, is_mask, is_positions, time_axis
from quantry.engine.data.fills import check_size, positions
from quantry.engine.data.signature import Input, model_inputs
from quantry.engine.devices.interface import DeviceSession
from quantry.engine.tensors.arrays import Array, Feed
from quantry.errors import InputError

Cache = dict[str, Array]
"""By the part of the name that `present.0.key` and `past_key_values.0.key` share."""

_PAST, _PRESENT = (re.compile(rf"{word}(_key_values?)?[._]?") for word in ("past", "present"))


@dataclass(frozen=True)
class Decoder:
    """What each input and output of a decoder is for."""

    inputs: Mapping[str, Input]
    outputs: Sequence[str]
    tokens: str
    logits: str
    head_size: int | None = None
    """Some exports leave this axis of the cache free, and their configuration has it."""

    @classmethod
    def of(cls, model: ir.Model, head_size: int | None = None) -> "Decoder | None":
        """Gives None unless the model takes tokens and gives logits."""
        inputs, outputs = model_inputs(model, ()), [str(one.name) for one in model.graph.outputs]
        tokens = next((name for name in inputs if name.endswith("input_ids")), None)
        logits = next((name for name in outputs if "logits" in name), None)
        return cls(inputs, outputs, tokens, logits, head_size) if tokens and logits else None

    @cached_property
    def pasts(self) -> dict[str, str]:
        """The name of each input of the cache."""
        floats = (name for name, each in self.inputs.items() if each.dtype.kind == "f")
        return {_PAST.sub("", name, 1): name for name in floats if _PAST.match(name)}

    @cached_property
    def presents(self) -> dict[str, str]:
        """The name of each output of the cache."""
        return {_PRESENT.sub("", name, 1): name for name in self.outputs if _PRESENT.match(name)}

    @property
    def has_branches(self) -> bool:
        """Whether the first step and the later ones run different halves of the graph."""
        return any(map(is_cache_flag, self.inputs.values()))

    def feed(self, tokens: Array, seen: int, cache: Cache, context: Feed) -> Feed:
        """The inputs for these tokens, after `seen` earlier ones.

        `context` has an encoder's results, and any input that covers the whole sequence.
        """
        feed = {self.tokens: tokens.astype(self.inputs[self.tokens].dtype)}
        for key, name in self.pasts.items():
            known = cache.get(key, context.get(name))
            feed[name] = self._empty(self.inputs[name], len(tokens)) if known is None else known
        for name, each in self.inputs.items():
            if name not in feed:
                feed[name] = self._other(each, tokens.shape, seen, context.get(name))
        return feed

    def shortened(self, cache: Cache, length: int) -> Cache:
        """The cache as it was after only so many tokens."""
        short = {}
        for key, name in self.pasts.items():
            axis = None if is_of_encoder(key) else time_axis(self.inputs[name])
            short[key] = cache[key] if axis is None else cache[key].take(range(length), axis)
        return short

    def _other(self, each: Input, shape: tuple[int, ...], seen: int, given: Array | None) -> Array:
        (batch, count), rank = shape, len(each.dims or ())
        if is_cache_flag(each):
            return np.full([1] * rank, seen > 0)
        if given is not None and is_of_encoder(each.name):
            return given.astype(each.dtype, copy=False)
        if is_mask(each) and rank == 2:
            whole = np.ones((batch, seen + count), each.dtype) if given is None else given
            return np.ascontiguousarray(whole[:, : seen + count])
        if given is not None and (is_positions(each) or "token_type" in each.name):
            return np.ascontiguousarray(given[..., seen : seen + count])
        if given is not None:
            return given
        if is_positions(each):
            return positions(each, (batch, count)[2 - min(rank, 2) :], seen)
        if "token_type" in each.name:
            return np.zeros(shape, each.dtype)
        if each.name.endswith("logits_to_keep"):
            return np.array(count, each.dtype)
        raise _unknown(each)

    def _empty(self, each: Input, batch: int) -> Array:
        time, shape = time_axis(each), list[int]()
        for axis, dim in enumerate(each.dims or ()):
            free = 0 if axis == time else batch if axis == each.batch_axis else self.head_size
            if (size := dim if isinstance(dim, int) else free) is None:
                raise _unknown(each)
            shape.append(size)
        check_size(each, tuple(shape))
        return np.zeros(shape, each.dtype)


def is_of_encoder(name: str) -> bool:
    """Whether an input or a part of the cache holds what an encoder found, which never changes."""
    return "encoder" in name


def _unknown(each: Input) -> InputError:
    return InputError(
        "task_mismatch",
        f"Quantry cannot tell what to feed the decoder's input {each.name!r}. Capture its inputs "
        "from your own program with `quantry record`, and give its .onnx file as the model.",
    )


@dataclass(frozen=True)
class Stage:
    """A decoder, ready to run."""

    decoder: Decoder
    session: DeviceSession


class Decoding:
    """One sequence on its way through a decoder. Some exports have a second for later steps."""

    def __init__(self, first: Stage, later: Stage, context: Feed) -> None:
        self._first, self._later, self._context = first, later, context
        self._seen: list[Array] = []
        self.cache: Cache = {}

    def step(self, tokens: Array) -> Array:
        """The logits after each of these further tokens, as [batch, token, vocabulary]."""
        return self.run(tokens, [])[self._first.decoder.logits][:, -tokens.shape[1] :]

    def branched(self) -> "Decoding":
        """A copy, whose further steps leave this one as it is."""
        other = copy(self)
        other._seen = list(self._seen)
        return other

    def run(self, tokens: Array, others: Sequence[str]) -> dict[str, Array]:
        """Like `step`, but gives the logits and the `others` as the decoder gave them."""
        is_later = bool(self._seen and self._later.decoder.pasts)
        stage = self._later if is_later else self._first
        seen = sum(each.shape[1] for each in self._seen) * is_later
        self._seen.append(tokens)
        decoder, fed = stage.decoder, tokens if is_later else np.concatenate(self._seen, 1)
        renewed = {
            name: key
            for key, name in decoder.presents.items()
            if key in self._later.decoder.pasts and not (is_later and is_of_encoder(key))
        }
        names = [decoder.logits, *others, *renewed]
        feed = decoder.feed(fed, seen, self.cache, self._context)
        results = dict(zip(names, stage.session.run(feed, names), strict=True))
        self.cache = self.cache | {key: results.pop(name) for name, key in renewed.items()}
        return results
