"""Vector code on either side of the counts: floats to packed levels, and counts to floats."""

from functools import reduce

from llvmlite import ir

from quantry.engine.bitserial.methods import WORD
from quantry.engine.bitserial.vectors import F32, I32, Code, Value, vector_code


def _planes(code: Code, bits: int, values: Value, thresholds: Value) -> list[Value]:
    """Each bit of the values' levels. The thresholds rise, so an odd level exceeds one or three."""
    above = [
        code.op.fcmp_ordered(">", values, code.splat(code.item(thresholds, n), values.type.count))
        for n in range(2**bits - 1)
    ]
    return above if bits == 1 else [reduce(code.op.xor, above), above[1]]


def _store_word(
    code: Code, bits: int, values: Value, thresholds: Value, packed: Value, plane: Value
) -> None:
    for bit, mask in enumerate(_planes(code, bits, values, thresholds)):
        code.store(code.op.bitcast(mask, I32), packed, code.times(plane, bit))


@vector_code(constants=1)
def pack_word(
    code: Code,
    bits: int,
    values: Value,
    start: Value,
    thresholds: Value,
    packed: Value,
    place: Value,
    plane: Value,
) -> None:
    """Packs a word's worth of neighbouring channels."""
    word = code.load(WORD, values, start)
    _store_word(code, bits, word, thresholds, code.at(packed, place), plane)


@vector_code(constants=2)
def pack_pixels(
    code: Code,
    bits: int,
    lanes: int,
    values: Value,
    start: Value,
    area: Value,
    channels: Value,
    thresholds: Value,
    words: Value,
) -> None:
    """One word for each of some neighbouring pixels, whose channels are `area` apart."""
    op = code.op
    totals = [code.total(I32, lanes) for _ in range(bits)]
    with code.loop(0, channels) as channel:
        row = code.load(lanes, values, start, code.times(channel, area))
        bit = code.splat(op.shl(I32(1), op.trunc(channel, I32)), lanes)
        for total, mask in zip(totals, _planes(code, bits, row, thresholds), strict=True):
            before = op.load(total)
            op.store(op.select(mask, op.or_(before, bit), before), total)
    for plane, total in enumerate(totals):
        code.store(op.load(total), words, plane * lanes)


@vector_code(constants=1)
def unify_row(
    code: Code,
    block: int,
    counts: Value,
    row: Value,
    bases: Value,
    base: Value,
    terms: Value,
    first_filter: Value,
) -> None:
    """Replaces a pixel's counts by floats. The sum is exact, and then rounded as in the file."""
    op, lanes = code.op, 16
    for lane in range(0, block, lanes):
        place, own = code.index(code.times(row, block), lane), code.times(first_filter, 3)
        step, scale, bias = (code.load(lanes, terms, own, n * block + lane) for n in range(3))
        counted = op.sitofp(code.load(lanes, counts, place), ir.VectorType(F32, lanes))
        sums = op.fsub(code.load(lanes, bases, base, first_filter, lane), op.fmul(counted, step))
        code.store(op.fadd(op.fmul(sums, scale), bias), counts, place)


@vector_code(constants=2)
def transpose_square(
    code: Code,
    lanes: int,
    block: int,
    rows: Value,
    start: Value,
    output: Value,
    place: Value,
    area: Value,
) -> None:
    """From some pixels' rows to as many filters' planes, which are `area` apart."""
    square = [code.load(lanes, rows, start, n * block) for n in range(lanes)]
    for span in (2**power for power in range(lanes.bit_length() - 1)):
        upper = [lanes + lane - span if lane & span else lane for lane in range(lanes)]
        lower = [lanes + lane if lane & span else lane + span for lane in range(lanes)]
        square = [
            code.shuffle(square[n & ~span], square[n | span], lower if n & span else upper)
            for n in range(lanes)
        ]
    for n, vector in enumerate(square):
        code.store(vector, output, place, code.times(area, n))
