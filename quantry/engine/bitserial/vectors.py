"""Writing explicit vector code for numba, whose own vectoriser finds none of these loops."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

Value = Any
"""An LLVM value: a number, a vector, or a pointer to an array's first element."""

I8, I16, I32, I64 = map(ir.IntType, (8, 16, 32, 64))
F32 = ir.FloatType()


class Code:
    """An LLVM builder, as `op`, with shorthands for vectors."""

    def __init__(self, builder: Any) -> None:
        self.op = builder

    def index(self, *terms: Value | int) -> Value:
        """The sum of the terms."""
        total = I64(0)
        for term in terms:
            total = self.op.add(total, I64(term) if isinstance(term, int) else term)
        return total

    def times(self, value: Value, factor: Value | int) -> Value:
        return self.op.mul(value, self.index(factor))

    def at(self, array: Value, *index: Value | int) -> Value:
        return self.op.gep(array, [self.index(*index)])

    def item(self, array: Value, *index: Value | int) -> Value:
        return self.op.load(self.at(array, *index))

    def offset(self, array: Value, *index: Value | int) -> Value:
        """An element that is itself an index."""
        return self.op.zext(self.item(array, *index), I64)

    def load(self, lanes: int, array: Value, *index: Value | int) -> Value:
        vector = ir.VectorType(array.type.pointee, lanes)
        return self.op.load(self.op.bitcast(self.at(array, *index), vector.as_pointer()), align=1)

    def store(self, value: Value, array: Value, *index: Value | int) -> None:
        place = self.op.bitcast(self.at(array, *index), value.type.as_pointer())
        self.op.store(value, place, align=1)

    def shuffle(self, first: Value, second: Value, lanes: Sequence[int]) -> Value:
        return self.op.shuffle_vector(first, second, ir.VectorType(I32, len(lanes))(list(lanes)))

    def splat(self, number: Value, lanes: int) -> Value:
        lone = self.op.insert_element(ir.VectorType(number.type, 1)(None), number, I32(0))
        return self.shuffle(lone, lone, [0] * lanes)

    def call(self, name: str, *operands: Value) -> Value:
        """One of LLVM's intrinsics, whose result is like its first operand."""
        kind = ir.FunctionType(operands[0].type, [operand.type for operand in operands])
        return self.op.call(self.op.module.declare_intrinsic(name, fnty=kind), operands)

    def total(self, element: Any, lanes: int) -> Value:
        """A variable that starts at zero here, and that LLVM keeps in a register."""
        vector = ir.VectorType(element, lanes)
        place = cgutils.alloca_once(self.op, vector)  # type: ignore[no-untyped-call]
        self.op.store(vector(None), place)
        return place

    def accumulate(self, total: Value, value: Value) -> None:
        self.op.store(self.op.add(self.op.load(total), value), total)

    @contextmanager
    def loop(self, start: Value | int, stop: Value | int, step: int = 1) -> Iterator[Value]:
        bounds = self.index(start), self.index(stop), I64(step)
        with cgutils.for_range_slice(self.op, *bounds) as (index, _):
            yield index


def filled(like: Value, number: int) -> Value:
    """A constant vector of the same type."""
    return like.type([number] * like.type.count)


def vector_code(constants: int = 0, gives_index: bool = False) -> Callable[[Any], Any]:
    """Makes `write(code, *arguments)` callable from a compiled function, which inlines it.

    The first `constants` arguments are integers known when compiling. Arrays come as pointers.
    """

    def decorate(write: Callable[..., Value]) -> Any:
        """Register `write` with numba as an intrinsic."""

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Value:
            def argument(position: int, kind: Any, value: Value) -> Any:
                if position < constants:
                    return kind.literal_value
                if isinstance(kind, types.Array):
                    return context.make_array(kind)(context, builder, value).data
                return context.cast(builder, value, kind, types.int64)

            arguments = map(argument, range(len(values)), signature.args, values)
            result = write(Code(builder), *arguments)
            return result if gives_index else context.get_dummy_value()

        def typed(_: Any, *kinds: Any) -> Any:
            return (types.int64 if gives_index else types.void)(*kinds), generate

        typed.__signature__ = inspect.signature(write)  # type: ignore[attr-defined]
        typed.__name__ = write.__name__
        return intrinsic(prefer_literal=True)(typed)

    return decorate


@vector_code()
def prefetch(code: Code, array: Value, index: Value) -> None:
    """Asks for an element's cache line, into the second level. Any index is safe."""
    place = code.op.bitcast(code.at(array, index), I8.as_pointer())
    kind = ir.FunctionType(ir.VoidType(), [place.type, I32, I32, I32])
    function = code.op.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
    code.op.call(function, [place, I32(0), I32(2), I32(1)])


@vector_code(gives_index=True)
def fetch_and_add(code: Code, counters: Value, index: Value, amount: Value) -> Value:
    return code.op.atomic_rmw("add", code.at(counters, index), amount, "seq_cst")
