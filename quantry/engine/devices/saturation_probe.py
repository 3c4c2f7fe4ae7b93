"""Finding out whether a device's 8-bit kernels saturate.

An x86 CPU without VNNI adds each two neighbouring products of uint8 and int8 in a saturating int16.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx_ir as ir

from quantry.engine.devices.interface import DeviceSession, on_disk
from quantry.errors import RuntimeRefusal

_CHANNELS = 64
# A Conv between QuantizeLinear and DequantizeLinear is what every runtime runs in integers.
_PROBE = """
<ir_version: 8, opset_import: ["" : 17]>
probe (float[1, 64, 2, 2] x) => (float[1, 16, 2, 2] y)
<float one = {1}, float step = {16384}, uint8 zero = {0}, int8 centre = {0},
 int8[16, 64, 1, 1] w = {WEIGHTS}> {
    quantized = QuantizeLinear(x, one, zero)
    floats = DequantizeLinear(quantized, one, zero)
    weights = DequantizeLinear(w, one, centre)
    sums = Conv(floats, weights)
    rounded = QuantizeLinear(sums, step, zero)
    y = DequantizeLinear(rounded, step, zero)
}
""".replace("WEIGHTS", ",".join(["127"] * 16 * _CHANNELS))
_SATURATED_SUM = _CHANNELS // 2 * np.iinfo(np.int16).max
_ONE_STEP = 16384  # of the probe's output; the right sum is 63 steps higher


def loses_large_products(open: Callable[[Path], DeviceSession], scratch: Path) -> bool:
    """Whether a device saturates when it sums products of the largest uint8 and int8."""
    try:
        with on_disk(ir.from_onnx_text(_PROBE), scratch) as path:
            (sums,) = open(path).run({"x": np.full((1, _CHANNELS, 2, 2), 255, np.float32)})
    except RuntimeRefusal:
        return False
    return bool(np.allclose(sums, _SATURATED_SUM, rtol=0, atol=_ONE_STEP))
