"""Recognising gain * x / sqrt(mean(x ** 2) + epsilon)."""

import numpy as np

from quantry.engine.graph.editor import Editor
from quantry.engine.passes.norms import divided_by_own_root, follow


def fuse_rms_norm(editor: Editor) -> None:
    """Replace each spelled-out RMS normalisation by the RMSNormalization operator."""
    for node in editor.nodes("Div", "Mul"):
        if root := divided_by_own_root(node):
            last, gain = follow(node, "Mul", root.width)
            gain = np.ones(root.width, np.float32) if gain is None else gain
            editor.rewrite(
                last, "RMSNormalization", [root.data, gain], axis=-1, epsilon=root.epsilon
            )
