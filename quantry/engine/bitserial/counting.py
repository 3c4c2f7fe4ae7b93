"""The inner loops: the bits in which a tile of windows differs from a block of filters.

A count is popcount(low plane xor filter) + 2 popcount(high plane xor filter). Filters lie along
the lanes, so no sum crosses a vector. Without a vector popcount, or with two planes, a byte shuffle
is faster: four bits of the image choose a table, and four bits of each filter index it.
"""

from itertools import product

import numpy as np
from llvmlite import ir

from quantry.engine.bitserial.methods import Method
from quantry.engine.bitserial.vectors import I8, I16, I32, Code, Value, filled, vector_code
from quantry.engine.tensors.arrays import Array

NIBBLES = 8
_TABLE = 16
_SHUFFLES = {32: "llvm.x86.avx2.pshuf.b", 64: "llvm.x86.avx512.pshuf.b.512"}
# A byte overflows past 255: a look-up gives up to 12 for two planes, and 4 for one.
_WORDS_A_BYTE_HOLDS = {1: 7, 2: 2}
# With two pixels in a byte, each has four bits, which hold three look-ups.
_NIBBLE_GROUPS = {1: ((0, 1, 2), (3, 4, 5), (6, 7)), 2: tuple((n,) for n in range(NIBBLES))}


def tables(bits: int) -> Array:
    """For each pair of the image's nibbles, the count against each nibble of a filter."""
    nibbles = np.arange(_TABLE, dtype=np.uint8)
    differing = np.bitwise_count(nibbles[:, None] ^ nibbles)
    return np.asarray(differing + differing[:, None] * (16 if bits == 1 else 2)).reshape(-1)


def arranged(words: Array, method: Method) -> Array:
    """Filters, as [blocks, filters, words], in the order in which the method reads them."""
    if not method.lookup:
        return words.transpose(0, 2, 1)
    octets = words.view(np.uint8)
    nibbles = np.stack([octets & 15, octets >> 4], axis=-1)
    # Even bytes and odd bytes are widened apart, so the halves of each vector are interleaved.
    halves = nibbles.reshape(len(words), method.block // method.lookup, 2, method.lookup // 2, -1)
    return halves.transpose(0, 4, 1, 3, 2)


@vector_code(constants=4)
def count_tile(
    code: Code,
    bits: int,
    lookup: int,
    tile: int,
    block: int,
    image: Value,
    start: Value,
    plane: Value,
    origins: Value,
    pixels: Value,
    window: Value,
    taps: Value,
    depth: Value,
    filters: Value,
    first_filter: Value,
    table: Value,
    counts: Value,
    first_pixel: Value,
) -> None:
    """Fills the rows of `counts` for `tile` windows, each of `depth` words at offsets `taps`."""
    method, scale = Method(bits, lookup, tile, block), NIBBLES if lookup else 1
    corners = [
        code.at(image, code.times(code.index(start, code.offset(origins, window, n)), scale))
        for n in range(tile)
    ]
    filters = code.at(filters, code.times(code.times(first_filter, depth), scale))
    if lookup:
        found = _by_lookup(code, method, corners, taps, depth, filters, table)
    else:
        found = _by_popcount(code, method, corners, plane, taps, depth, filters)
    # In order: a row's last window may have a second pixel that the next window overwrites.
    for n, vectors in enumerate(found):
        row = code.times(code.op.sub(code.offset(pixels, window, n), first_pixel), block)
        for position, vector in enumerate(vectors):
            code.store(vector, counts, row, position * vector.type.count)


def _by_popcount(
    code: Code,
    method: Method,
    corners: list[Value],
    plane: Value,
    taps: Value,
    depth: Value,
    filters: Value,
) -> list[list[Value]]:
    op, lanes, bits, block = code.op, 16, method.bits, method.block
    totals = [[code.total(I32, lanes) for _ in range(block // lanes)] for _ in corners]
    with code.loop(0, depth) as word:
        tap, row = code.offset(taps, word), code.times(word, block)
        signs = [code.load(lanes, filters, row, lane) for lane in range(0, block, lanes)]
        for (corner, sums), bit in product(zip(corners, totals, strict=True), range(bits)):
            inputs = code.splat(code.item(corner, tap, code.times(plane, bit)), lanes)
            for total, vector in zip(sums, signs, strict=True):
                count = code.call(f"llvm.ctpop.v{lanes}i32", op.xor(inputs, vector))
                code.accumulate(total, op.shl(count, filled(count, bit)))
    return [[op.load(total) for total in sums] for sums in totals]


def _by_lookup(
    code: Code,
    method: Method,
    corners: list[Value],
    taps: Value,
    depth: Value,
    filters: Value,
    table: Value,
) -> list[list[Value]]:
    """Counts gather in bytes for a few words, and then move on to 16 bits."""
    op, lanes, run = code.op, method.lookup, _WORDS_A_BYTE_HOLDS[method.bits]
    starts = range(0, method.block, lanes)
    keys = list(product(range(len(corners)), range(method.pixels_a_window), starts))
    pairs = {key: code.total(I16, lanes // 2) for key in keys}
    odds = {key: code.total(I16, lanes // 2) for key in keys}
    with code.loop(0, depth, run) as first:
        octets = {key: code.total(I8, lanes) for key in keys}
        with code.loop(first, code.call("llvm.smin.i64", code.index(first, run), depth)) as word:
            tap = code.times(code.offset(taps, word), NIBBLES)
            signs = code.at(filters, code.times(word, NIBBLES * method.block))
            for group, (n, corner) in product(_NIBBLE_GROUPS[method.bits], enumerate(corners)):
                found = _look_up(code, method, table, code.at(corner, tap), signs, group)
                for lane, count in found.items():
                    code.accumulate(octets[n, 0, lane], count)
                    if method.pixels_a_window == 2:
                        code.accumulate(octets[n, 1, lane], op.lshr(count, filled(count, 4)))
        for n, pixel, lane in keys:
            count = op.load(octets[n, pixel, lane])
            if pixel + 1 < method.pixels_a_window:
                count = op.sub(count, op.shl(op.load(octets[n, 1, lane]), filled(count, 4)))
            count = op.bitcast(count, ir.VectorType(I16, lanes // 2))
            code.accumulate(pairs[n, pixel, lane], count)
            code.accumulate(odds[n, pixel, lane], op.lshr(count, filled(count, 8)))

    results: list[list[Value]] = [[] for _ in corners]
    for key in keys:
        odd = op.load(odds[key])
        even = op.sub(op.load(pairs[key]), op.shl(odd, filled(odd, 8)))
        results[key[0]] += [op.zext(half, ir.VectorType(I32, lanes // 2)) for half in (even, odd)]
    return results


def _look_up(
    code: Code, method: Method, table: Value, choices: Value, signs: Value, nibbles: tuple[int, ...]
) -> dict[int, Value]:
    """The counts over these nibbles of one word, by the first filter of each vector."""
    lanes, block = method.lookup, method.block
    found: dict[int, Value] = {}
    for nibble in nibbles:
        entries = code.load(_TABLE, table, code.offset(choices, nibble))
        entries = code.shuffle(entries, entries, [lane % _TABLE for lane in range(lanes)])
        for lane in range(0, block, lanes):
            indices = code.load(lanes, signs, nibble * block + lane)
            count = code.call(_SHUFFLES[lanes], entries, indices)
            found[lane] = code.op.add(found[lane], count) if lane in found else count
    return found


@vector_code()
def choose_tables(code: Code, words: Value, word: Value, partner: Value, choices: Value) -> None:
    """For four words and their partners further on: the table for each pair of nibbles."""
    op, lanes = code.op, 4 * NIBBLES

    def nibbles(*index: Value) -> Value:
        octets = op.bitcast(code.load(4, words, *index), ir.VectorType(I8, lanes // 2))
        wide = op.zext(octets, ir.VectorType(I32, lanes // 2))
        spread = op.and_(op.or_(wide, op.shl(wide, filled(wide, 12))), filled(wide, 0x000F000F))
        return op.bitcast(spread, ir.VectorType(I16, lanes))

    low, high = nibbles(word), nibbles(word, partner)
    offsets = op.or_(op.shl(low, filled(low, 4)), op.shl(high, filled(high, 8)))
    code.store(offsets, choices, code.times(word, NIBBLES))
