"""Reports made up for the tests of what reads them."""

from quantry.schemas.report import Report

DEVICE = {"name": "cpu", "runtime": "onnxruntime", "version": "1", "processor": "X", "flags": ["a"]}


def output(**changes):
    metrics = {"sqnr_db": 34, "agreement": 0.98, "kl": 0.01, "budget": {"sqnr_db": 30}}
    intervals = {"sqnr_db": (33.8, 34.2), "agreement": (0.975, 0.985), "kl": (0.009, 0.011)}
    return {"name": "logits", **metrics, "intervals": intervals} | changes


def latency(speedup=2.0, float_ms=40, **changes):
    times = {"float_ms": float_ms, "ms": float_ms / speedup, "speedup": speedup, "threads": 1}
    return times | {"interval": (speedup * 0.98, speedup * 1.02)} | changes


def layer(name, sqnr_db=40, **changes):
    histogram = {"low": -1, "high": 3, "counts": [0, 9, 900, 3] * 4}
    errors = {"sqnr_db": sqnr_db, "accumulated_sqnr_db": sqnr_db - 3, "clipped": 0.01}
    inputs = {"range": (-1, 2), "histogram": histogram}
    return {"name": name, "op": "Conv", "form": "static", **errors, **inputs} | changes


def candidate(name, **changes):
    figures = {"sqnr_db": 33, "bytes": 2_000_000, "speedup": 2, "within_budget": True}
    return {"name": name, "forms": {"static": 1}, "recipe": {}, **figures} | changes


def report(**changes):
    fields = {
        "verdict": "passed",
        "summary": "4.0 times smaller, within budget.",
        "outputs": [output()],
        "size": {"float_bytes": 8_000_000, "bytes": 2_000_000, "ratio": 4},
        "latency": latency(),
        "kernels": {"verdict": "passed", "judged": 2},
        "device": DEVICE,
        "target": {"name": "cpu", "simulated": False},
        "samples": {"calibration": 64, "verdict": 32},
        "recipe": {},
    }
    return Report(**fields | changes)


def named_everywhere(name, count=1):
    """A failed report with the name wherever a model's own names can appear."""
    kernels = {"verdict": "failed", "layer": name, "reason": name, "not_integer": [name]}
    other = {"device": DEVICE, "verdict": "failed", "faults": [name], "outputs": []}
    return report(
        verdict="failed",
        summary=f"Output {name} is outside the budget.",
        outputs=[output(name=name, missed=["sqnr_db"])] * count,
        kernels=kernels,
        verifications=[other | {"kernels": kernels}] * count,
        target={"name": "qnn", "simulated": True, "violations": [name] * count},
        layers=[layer(name), layer(name, op=name, form="float", reason=name)] * count,
        search={"candidates": [candidate(name)] * count, "blame": [name]},
        warnings=[{"code": "odd", "message": name}] * count,
    )
