"""A judge that shares no code with Quantry's, and that sees many fresh samples.

It calls a model bad only where the job's own samples could hardly have missed the harm, and sound
only where there is room to spare. Between the two, either verdict is right.
"""

from collections import Counter

import numpy as np
from scipy.stats import binom

CHANCE = 1e-4


def rule(budget, expected, got, labels, samples):
    """Returns "bad", "sound" or "borderline", and the reason."""
    findings = []
    for ours, theirs in zip(expected, got, strict=True):
        if "sqnr_db" not in budget:
            findings += _decisions(budget, _decide(ours), _decide(theirs), labels, samples)
        elif ours.dtype.kind == "f":
            findings += _values(budget["sqnr_db"], ours, theirs, samples)
        else:
            changed = np.mean(ours != theirs)
            findings.append((changed > 0.5, changed < 0.005, f"{changed:.0%} of labels changed"))
    if reasons := [reason for bad, _, reason in findings if bad]:
        return "bad", reasons[0]
    return ("sound" if all(sound for _, sound, _ in findings) else "borderline"), ""


def _db(signal, noise):
    return 10 * np.log10((signal + 1e-200) / (noise + 1e-220))


def _values(limit, ours, theirs, samples):
    ours, theirs = (one.reshape(len(one), -1).astype(float) for one in (ours, theirs))
    signal, noise = np.square(ours).sum(1), np.square(ours - theirs).sum(1)
    varying = np.square(ours - ours.mean(0)).sum(1)
    each = _db(signal, noise)
    # Harm to so small a share of the inputs can escape the job's samples.
    seen = noise <= np.quantile(noise, CHANCE ** (1 / samples))
    total, centred = (_db(power.sum(), noise[seen].sum()) for power in (signal, varying))
    # One value a sample is near zero now and then, which ruins its SQNR and harms nobody.
    typical = _db(np.maximum(signal, np.median(signal) * (ours.shape[1] < 4)), noise)
    ruined = np.mean(typical < 0)
    roomy = _db(varying.sum(), noise.sum()) > limit + 3 and np.quantile(typical, 0.01) > limit
    return [
        (total < limit - 3, roomy, f"the SQNR is {total:.1f} dB"),
        (np.median(each) < limit - 7, True, f"the median sample has {np.median(each):.1f} dB"),
        (centred < min(limit - 9, 6), True, f"without its offset it has {centred:.1f} dB"),
        (_is_noticed(0.05, ruined, samples), True, f"{ruined:.0%} of the samples are ruined"),
    ]


def _decide(output):
    if output.dtype.kind != "f":
        return output
    return output.argmax(1) if output.shape[1] > 1 else (output[:, 0] > 0.5).astype(int)


def _is_noticed(allowed, share, samples):
    """Whether that many samples would all but surely show more than the allowed share."""
    return binom.cdf(allowed * samples, samples, share) < CHANCE


def _decisions(budget, ours, theirs, labels, samples):
    changed = ours != theirs
    rare = ours != Counter(ours.tolist()).most_common(1)[0][0]
    loses_rare = rare.any() and changed[rare].mean() > 0.95 and rare.mean() * samples > 16
    findings = [(loses_rare, True, "the rarer answers are lost")]
    if "agreement" in budget:
        allowed, share = 1 - budget["agreement"], changed.mean()
        bad, sound = _is_noticed(allowed, share, samples), share < allowed / 5
        return [*findings, (bad, sound, f"{share:.1%} of the decisions changed")]
    drop = np.mean(ours == labels) - np.mean(theirs == labels)
    bad = drop > budget["accuracy_drop"] + 4 * np.sqrt(changed.mean() / samples)
    sound = changed.mean() < budget["accuracy_drop"] / 5
    return [*findings, (bad, sound, f"the accuracy fell by {drop:.1%}")]


def labels_of(outputs, random):
    """Labels that the float model gets right nine times in ten."""
    labels = _decide(outputs[0])
    return np.where(random.random(labels.shape) < 0.1, random.permutation(labels), labels)
