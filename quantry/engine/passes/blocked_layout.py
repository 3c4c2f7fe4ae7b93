"""Keeping images in ONNX Runtime's blocked layout (NCHWc) from one Conv to the next.

It converts the layout there and back around a constant Add or Mul, but not around a
BatchNormalization that does the same.
"""

import numpy as np

from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import made_by
from quantry.engine.passes.affine import image_chains


def keep_blocked_layout(editor: Editor) -> None:
    """Write the constant arithmetic after each HardSwish as a BatchNormalization."""
    for chain, channels in image_chains(editor.nodes("Add", "Sub", "Mul", "Div")):
        # After a Relu the arithmetic has an integer kernel. After HardSwish it is float anyway.
        if channels.rank == 4 and made_by(chain.start, "HardSwish"):
            mean, variance = np.zeros(channels.count), np.ones(channels.count)
            vectors = [v.astype(np.float32) for v in (chain.scale, chain.shift, mean, variance)]
            last = chain.nodes[-1]
            editor.rewrite(last, "BatchNormalization", [chain.start, *vectors], epsilon=1e-12)
