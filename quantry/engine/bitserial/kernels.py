"""The compiled loops around the vector code. Numba caches them for each CPU."""

import zlib
from collections.abc import Callable
from dataclasses import astuple
from functools import cache
from pathlib import Path

import numpy as np

from quantry.engine.bitserial.converting import (
    pack_pixels,
    pack_word,
    transpose_square,
    unify_row,
)
from quantry.engine.bitserial.counting import choose_tables, count_tile
from quantry.engine.bitserial.methods import WORD, Method, float_lanes
from quantry.engine.bitserial.vectors import fetch_and_add, prefetch
from quantry.engine.compute.compiled import compiled
from quantry.engine.tensors.arrays import Array

BAND = 112
"""The windows in one task: the smallest multiple of 16 floats that every tile divides."""
TO_PLANES, TO_ROWS, TO_PACKED = range(3)
"""Where results go: floats with channels first or last, or the next layer's levels."""
_NEXT, _DONE = range(2)
# A cache line has 64 bytes.
_FLOATS_A_LINE = 16
_SOURCES = ("vectors", "methods", "counting", "converting")

Kernel = Callable[..., None]


def _compiled(function: Kernel, *variant: int) -> Kernel:
    """Compile a function, cached under a name that covers its variant and the files it inlines.

    Numba tells cached functions apart by name, and would see no change in those files.
    """
    sources = b"".join(Path(__file__).with_name(f"{name}.py").read_bytes() for name in _SOURCES)
    function.__qualname__ = "_".join(map(str, (function.__name__, *variant, zlib.crc32(sources))))
    kernel: Kernel = compiled(nogil=True, error_model="numpy")(function)
    return kernel


@cache
def plane_packer(bits: int) -> Kernel:
    """The kernel that packs float images with their channels first."""
    lanes = 2 * float_lanes()

    def pack_planes(images: Array, thresholds: Array, places: Array, packed: Array) -> None:
        """Pack [images, channels, pixels], which has at least a word's worth of pixels."""
        count, channels, area = images.shape
        words = np.empty((bits, lanes), np.uint32)
        for image in range(count):
            for channel in range(0, channels, WORD):
                start, depth = (image * channels + channel) * area, min(WORD, channels - channel)
                for next_pixel in range(0, area, lanes):
                    pixel = min(next_pixel, area - lanes)
                    pack_pixels(bits, lanes, images, start + pixel, area, depth, thresholds, words)
                    for lane in range(lanes):
                        place = np.uint64(places[np.uint64(pixel + lane)] + channel // WORD)
                        for bit in range(bits):
                            packed[bit, image, place] = words[bit, lane]

    return _compiled(pack_planes, bits)


@cache
def row_packer(bits: int) -> Kernel:
    """The kernel that packs float images with their channels last."""

    def pack_rows(images: Array, thresholds: Array, places: Array, packed: Array) -> None:
        """Pack [images, pixels, channels]."""
        count, area, channels = images.shape
        whole, plane = channels // WORD, count * packed.shape[2]
        rest = np.empty(WORD, np.float32)
        for lane in range(WORD):
            rest[lane] = -np.inf
        for image in range(count):
            for pixel in range(area):
                start = (image * area + pixel) * channels
                place = image * packed.shape[2] + places[pixel]
                for n in range(whole):
                    pack_word(bits, images, start + n * WORD, thresholds, packed, place + n, plane)
                if channels % WORD:
                    for lane in range(channels % WORD):
                        rest[lane] = images[image, pixel, whole * WORD + lane]
                    pack_word(bits, rest, 0, thresholds, packed, place + whole, plane)

    return _compiled(pack_rows, bits)


@cache
def table_chooser() -> Kernel:
    """The kernel that picks a look-up table for each pair of an image's nibbles."""

    def choose(words: Array, count: int, partner: int, choices: Array) -> None:
        for word in range(0, count, 4):
            choose_tables(words, word, partner, choices)

    return _compiled(choose)


@cache
def convolver(method: Method) -> Kernel:
    """The kernel that runs a packed layer by this method."""
    bits, lookup, tile, block = astuple(method)
    lanes = float_lanes()
    scratch = (BAND + tile) * method.pixels_a_window * block

    def convolve(
        image: Array,
        images: int,
        image_words: int,
        filters: Array,
        filter_count: int,
        terms: Array,
        table: Array,
        origins: Array,
        pixels: Array,
        taps: Array,
        borders: Array,
        bases: Array,
        sink: int,
        floats: Array,
        packed: Array,
        places: Array,
        thresholds: Array,
        progress: Array,
        waits: bool,
    ) -> None:
        """Takes tasks until none is left, so any number of threads may share one `progress`."""
        area, windows, blocks = len(borders), len(origins) - tile, len(terms)
        bands, plane = -(-windows // BAND), images * image_words
        packed_plane = images * packed.shape[2]
        spare = np.empty(scratch + 16, np.int32)
        counts = spare[-np.int64(spare.ctypes.data) % 64 // 4 :]
        results = counts.view(np.float32)
        tasks = blocks * images * bands
        for _ in range(tasks):
            task = fetch_and_add(progress, _NEXT, 1)
            if task >= tasks:
                break
            first_filter = task // (images * bands) * block
            item, band = task // bands % images, task % bands
            stop = min((band + 1) * BAND, windows)
            first, start = np.int64(pixels[band * BAND]), item * image_words
            rows, width = pixels[stop] - first, min(block, filter_count - first_filter)
            corner, fetched = (item * filter_count + first_filter) * area + first, 0
            for window in range(band * BAND, stop, tile):
                # The planes that the results go to come from memory while the counting goes on.
                while sink == TO_PLANES and fetched * BAND < (window + tile - band * BAND) * width:
                    for row in range(0, rows, _FLOATS_A_LINE):
                        prefetch(floats, corner + fetched * area + row)
                    fetched += 1
                count_tile(
                    bits, lookup, tile, block, image, start, plane, origins, pixels, window,
                    taps, len(taps), filters, first_filter, table, counts, first,
                )  # fmt: skip
            for row in range(rows):
                base = borders[first + row] * blocks * block
                unify_row(block, counts, row, bases, base, terms, first_filter)

            if sink == TO_PACKED:
                for row in range(rows):
                    for lane in range(0, width, WORD):
                        word = (first_filter + lane) // WORD
                        to, at = item * packed.shape[2] + places[first + row] + word, row * block
                        if len(packed) == 1:
                            pack_word(1, results, at + lane, thresholds, packed, to, packed_plane)
                        else:
                            pack_word(2, results, at + lane, thresholds, packed, to, packed_plane)
            elif sink == TO_ROWS:
                for row in range(rows):
                    to = (item * area + first + row) * filter_count + first_filter
                    for lane in range(width):
                        floats[np.uint64(to + lane)] = results[np.uint64(row * block + lane)]
            else:
                squared = width // lanes * lanes if rows >= lanes else 0
                for lane in range(0, squared, lanes):
                    for next_row in range(0, rows, lanes):
                        row = min(next_row, rows - lanes)
                        at, to = row * block + lane, corner + lane * area + row
                        transpose_square(lanes, block, results, at, floats, to, area)
                for lane in range(squared, width):
                    for row in range(rows):
                        floats[corner + lane * area + row] = results[row * block + lane]
            fetch_and_add(progress, _DONE, 1)
        # Other threads have at most one task left each, which is less than a sleep would take.
        while waits:
            waits = fetch_and_add(progress, _DONE, 0) < tasks

    return _compiled(convolve, *astuple(method))
