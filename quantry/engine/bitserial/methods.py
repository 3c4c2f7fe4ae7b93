"""The ways to count differing bits, and which is fastest on the CPU that numba compiles for."""

from dataclasses import dataclass
from functools import cache

from numba.core.registry import cpu_target

from quantry.engine.packed.layer import BinaryLayer

WORD = 32
"""The channels in each word of a packed image."""
# One AVX-512 vector of bytes, with a filter in each.
_NARROWEST_BLOCK = 64
# Table look-ups are summed in 16 bits.
_LARGEST_LOOKUP_COUNT = 2**16 - 1


@dataclass(frozen=True)
class Method:
    """One way to count differing bits, with the sizes of its register tile."""

    bits: int
    lookup: int
    """The bytes in a vector of table look-ups, or 0 to use a popcount instruction."""
    tile: int
    """The windows whose counts are held in registers together."""
    block: int = _NARROWEST_BLOCK
    """The filters that are counted together. With more, each table that is loaded serves more."""

    def suits(self, layer: BinaryLayer) -> bool:
        overflows = self.lookup and layer.depth * (2**self.bits - 1) > _LARGEST_LOOKUP_COUNT
        return not overflows and -layer.filters % self.block < _NARROWEST_BLOCK

    @property
    def pixels_a_window(self) -> int:
        """A table is chosen by two words: two planes of one pixel, or one plane of two."""
        return 2 if self.lookup and self.bits == 1 else 1


@cache
def features() -> frozenset[str]:
    """The instruction sets that numba compiles for: the host's, or those in NUMBA_CPU_FEATURES."""
    listed = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
    return frozenset(name[1:] for name in listed if name.startswith("+"))


def float_lanes() -> int:
    """How many floats the widest vector holds."""
    return 16 if "avx512f" in features() else 8 if "avx2" in features() else 4


def methods(bits: int) -> list[Method]:
    """The methods that this CPU can run, fastest first. The last runs anywhere."""
    found = []
    if "avx512vpopcntdq" in features() and bits == 1:
        found.append(Method(bits, 0, 4))
    if "avx512bw" in features():
        found += [Method(1, 64, 4)] if bits == 1 else [Method(2, 64, 4, 128), Method(2, 64, 7)]
    if "avx2" in features():
        found.append(Method(bits, 32, 2 if bits == 1 else 4))
    return [*found, Method(bits, 0, 1)]


def fastest_method(layer: BinaryLayer) -> Method:
    """The fastest method that this CPU has for the layer."""
    return next(method for method in methods(layer.levels.bits) if method.suits(layer))
