"""Whether a batch of the user's samples would mix loud ones with quiet ones.

Samples are judged one run at a time. A form that takes one range for a whole tensor at run time
looks sound then, and ruins the quiet samples once the user runs them in a batch with a loud one.
"""

import numpy as np
import onnx_ir as ir

from quantry.catalog.forms import DYNAMIC_FORMS, FORMS
from quantry.engine.data.rows import may_lead_a_batch
from quantry.engine.data.samples import Samples
from quantry.engine.data.signature import model_inputs

ONE_RANGE_A_BATCH = frozenset(
    form for form in DYNAMIC_FORMS if FORMS[form].activations.granularity == "tensor"
)
# These are judgements. Among normal values, the loudest sample's peak is about twice a quiet one's.
_MOST_PEAK_RATIO = 4.0
_QUIET_SHARE = 0.05
_MOST_SAMPLES = 256


def mixes_loudness(model: ir.Model, samples: Samples) -> bool:
    """Whether the batch size is free, and a float input is far louder in some samples."""
    peaks: dict[str, list[float]] = {
        name: []
        for name, one in model_inputs(model, ()).items()
        if one.dtype.kind == "f" and not one.fixed_batch and may_lead_a_batch(one, model)
    }
    for sample in samples.first(_MOST_SAMPLES) if peaks else ():
        for name, found in peaks.items():
            if (values := sample.feed.get(name)) is not None and values.any():
                found.append(float(np.abs(values).max()))
    heard = filter(None, peaks.values())
    return any(max(one) > _MOST_PEAK_RATIO * np.quantile(one, _QUIET_SHARE) for one in heard)
