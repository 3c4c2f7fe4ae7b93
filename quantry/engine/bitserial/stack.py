"""Running packed layers, one after another, on the kernels."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache, partial

import numpy as np

from quantry.engine.bitserial import kernels
from quantry.engine.bitserial.counting import NIBBLES, arranged, tables
from quantry.engine.bitserial.geometry import (
    Geometry,
    aligned,
    aligned_copy,
    in_blocks,
    lay_out,
)
from quantry.engine.bitserial.methods import WORD, Method, fastest_method
from quantry.engine.packed.layer import BinaryLayer, Levels, Sliding
from quantry.engine.tensors.arrays import Array
from quantry.errors import RuntimeRefusal

# A judgement, not tuned: more image sizes than a job usually has, at little memory.
_SIZES_REMEMBERED = 16
_PRODUCTS_A_THREAD = 2**25
"""The least work for a helper thread. A judgement: with less, it would wake too late to help."""
_NO_FLOATS, _NO_WORDS = np.empty(0, np.float32), np.empty((0, 0, 0), np.uint32)
_NO_PLACES = np.empty(0, np.int32)


class Crew:
    """The threads that help whichever one calls a kernel."""

    def __init__(self, threads: int) -> None:
        self._helpers = threads - 1
        self._pool = ThreadPoolExecutor(max(self._helpers, 1), "bitserial")

    def run(self, kernel: kernels.Kernel, products: int, *arguments: object) -> None:
        progress = np.zeros(2, np.int64)
        for _ in range(min(self._helpers, products // _PRODUCTS_A_THREAD - 1)):
            self._pool.submit(kernel, *arguments, progress, False)
        kernel(*arguments, progress, True)


class _Stage:
    """A layer with its weights in the order that its kernel reads."""

    def __init__(self, layer: BinaryLayer, method: Method) -> None:
        self.layer, self.method, self.kernel = layer, method, kernels.convolver(method)
        self.thresholds = np.array(layer.levels.thresholds, np.float32)
        self.products = layer.depth * layer.filters * method.bits
        block = method.block
        spare = (0, -layer.filters % block), (0, 0), (0, 0), (0, -layer.weights.shape[3] % 4)
        words = np.ascontiguousarray(np.pad(layer.weights, spare)).view("<u4")
        blocks = len(words) // block
        self.filters = aligned_copy(arranged(words.reshape(blocks, block, -1), method)).reshape(-1)
        self.table = aligned_copy(tables(method.bits))
        terms = in_blocks(
            np.stack(np.broadcast_arrays(layer.levels.step, layer.scale, layer.bias)), method
        )
        # Spare filters give the lowest level, which keeps the next layer's spare bits clear.
        terms[2, layer.filters :] = -np.inf
        self.terms = aligned_copy(terms.astype(np.float32).reshape(3, -1, block).swapaxes(0, 1))
        set_bits = np.bitwise_count(layer.weights).sum(axis=3, dtype=np.int64).transpose(1, 2, 0)
        self.geometry = lru_cache(_SIZES_REMEMBERED)(
            partial(lay_out, layer, 2 * set_bits - layer.channels, method)
        )

    def blank(self, images: int, geometry: Geometry) -> tuple[Array, Array]:
        """A packed input of zeros: flat, with room to read past its end, and as planes."""
        shape = self.method.bits, images, geometry.image_words
        words = np.zeros(math.prod(shape) + geometry.neighbour + 4, np.uint32)
        return words, np.ndarray(shape, np.uint32, words)

    def run(self, crew: Crew, words: Array, images: int, at: Geometry, *sink: object) -> None:
        if self.method.lookup:
            plane = images * at.image_words
            choices = np.empty((plane + 4) * NIBBLES, np.uint16)
            partner = at.neighbour if self.method.bits == 1 else plane
            kernels.table_chooser()(words, plane, partner, choices)
            words = choices
        crew.run(
            self.kernel,
            images * len(at.borders) * self.products,
            *(words, images, at.image_words),
            *(self.filters, self.layer.filters, self.terms, self.table),
            *(at.origins, at.pixels, at.taps, at.borders, at.bases),
            *sink,
        )


class Stack:
    """Layers that each read the one before. Only the first input and the last output are floats."""

    def __init__(
        self, layers: Sequence[BinaryLayer], crew: Crew, methods: Sequence[Method] = ()
    ) -> None:
        methods = methods or list(map(fastest_method, layers))
        self._stages, self._crew = list(map(_Stage, layers, methods)), crew
        self._axes, self._channels = layers[0].axes, layers[0].channels

    def run(self, values: Array) -> Array:
        """Run the layers on a tensor with channels first or, for a matmul, last."""
        images, size = self._measure(values)
        stage, filters = self._stages[0], self._stages[-1].layer.filters
        if not self._axes and not values.size:
            return np.empty((*values.shape[:-1], filters), np.float32)
        at = stage.geometry(size)
        words, planes = stage.blank(images, at)
        self._pack(values, stage, at, planes)
        for following in self._stages[1:]:
            then = following.geometry(at.output)
            levels, planes = following.blank(images, then)
            sink = kernels.TO_PACKED, _NO_FLOATS, planes, then.places, following.thresholds
            stage.run(self._crew, words, images, at, *sink)
            stage, at, words = following, then, levels

        floats = aligned((images * filters * len(at.borders),), np.float32)
        layout = kernels.TO_PLANES if self._axes else kernels.TO_ROWS
        stage.run(self._crew, words, images, at, layout, floats, _NO_WORDS, _NO_PLACES, _NO_FLOATS)
        if self._axes:
            return floats.reshape(images, filters, *at.output[-self._axes :])
        return floats.reshape(*values.shape[:-1], filters)

    def _measure(self, values: Array) -> tuple[int, tuple[int, int]]:
        """The count and the size of the images. A matmul's rows are one image's only row."""
        shape, axes = values.shape, self._axes
        fits = len(shape) == axes + 2 if axes else len(shape) > 0
        if not fits or shape[1 if axes else -1] != self._channels or values.dtype != np.float32:
            raise RuntimeRefusal(
                f"A packed layer of {self._channels} float32 channels was given {values.dtype} "
                f"of shape {shape}."
            )
        if not axes:
            return 1, (1, values.size // self._channels)
        return shape[0], (shape[2] if axes == 2 else 1, shape[-1])

    def _pack(self, values: Array, stage: _Stage, at: Geometry, planes: Array) -> None:
        bits, images, area = *planes.shape[:2], len(at.places)
        if not self._axes:
            packer, values = kernels.row_packer(bits), values.reshape(1, area, self._channels)
        elif area >= WORD:
            packer, values = (
                kernels.plane_packer(bits),
                values.reshape(images, self._channels, area),
            )
        else:
            packer = kernels.row_packer(bits)
            values = values.reshape(images, self._channels, area).swapaxes(1, 2)
        values = np.ascontiguousarray(values).view()
        values.flags.writeable = False  # or numba would compile once for each kind of array
        packer(values, stage.thresholds, at.places, planes)


@cache
def compile_kernels(method: Method) -> None:
    """Compile a method's kernels ahead of time, so that no run waits for the compiler."""
    levels, one = Levels((0.0,) * (2**method.bits - 1), 0, 1), np.ones(1, np.float32)
    layer = BinaryLayer(np.zeros((1, 1, 1, 1), np.uint8), 1, levels, one, one, Sliding(), axes=1)
    for width in (1, WORD):
        Stack([layer], Crew(1), [method]).run(np.zeros((1, 1, width), np.float32))
