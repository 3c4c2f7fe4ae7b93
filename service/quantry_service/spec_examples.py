"""The examples in the OpenAPI description. Their values only illustrate."""

from typing import Any

_MODEL = "model_8b3f0c52a1d94e7760b2c9f1"
_DATASET = "dataset_447c91e0b35a6d28f0c1a7e4"
_SHA256 = "5d41f3a9c07be2864d19a0c3e57f6b82d4c9e1a07f35b6d8c2a94e0f71b3d568"
_TIME = "2026-01-05T09:30:12.041Z"
_SUMMARY = "3.9 times smaller and 1.9 times as fast, within budget."
_INPUTS = {"model": _MODEL, "dataset": _DATASET}
_BUDGET = {"budget": {"sqnr_db": 30}}

REQUESTS: dict[str, dict[str, Any]] = {
    "quantize": _INPUTS,
    "quantize within a budget": {
        **_INPUTS,
        "name": "nightly",
        "tags": {"branch": "main"},
        "recipe": {"goal": "size", **_BUDGET, "rules": [{"name": "/head/*", "scheme": "float"}]},
    },
    "quantize weights, with no data": {"model": _MODEL, "recipe": {"scheme": "w4"}},
    "profile": {"kind": "profile", **_INPUTS},
    "compare": {"kind": "compare", **_INPUTS, "candidate": "model_2e90d7b41c6f85a3b0e4d1c7"},
    "partition": {"kind": "partition", "model": _MODEL, "ops": ["Conv", "Relu"]},
    "conformance": {"kind": "conformance", "seeds": 5},
}

_JOB = {"id": "job_9d1f6a03c8e25b74f1d0a6c9", "status": "succeeded", "progress": 1}

BY_SCHEMA: dict[str, dict[str, Any]] = {
    "Access": {"project": "vision", "read_only": False},
    "Recipe": {"scheme": "auto", "target": "cpu", "goal": "latency", **_BUDGET},
    "Upload": {
        "id": _MODEL,
        "kind": "model",
        "name": "encoder.onnx",
        "sha256": _SHA256,
        "size": 46748092,
        "created_at": _TIME,
    },
    "JobEvent": {**_JOB, "status": "running", "progress": 0.4, "stage": "search"},
    "Job": {
        **_JOB,
        "kind": "quantize",
        "verdict": "passed",
        "summary": _SUMMARY,
        **_INPUTS,
        "recipe": _BUDGET,
        "artifacts": [{"name": "model.onnx", "size": 11775338, "sha256": _SHA256}],
        "tags": [],
        "devices": ["cpu"],
        "reuse": True,
        "attempt": 1,
        "created_at": _TIME,
    },
    "Report": {
        "verdict": "passed",
        "summary": _SUMMARY,
        "outputs": [{"name": "logits", "sqnr_db": 34.1, **_BUDGET, "missed": []}],
        "size": {"float_bytes": 46748092, "bytes": 11775338, "ratio": 3.97},
        "latency": {"float_ms": 41.0, "ms": 21.5, "speedup": 1.91, "threads": 1},
        "kernels": {"verdict": "passed"},
        "device": {"name": "cpu"},
        "target": {"name": "cpu", "simulated": False},
        "samples": {"calibration": 128, "search": 64, "verdict": 64},
        "recipe": _BUDGET,
    },
    "Problem": {
        "title": "Unprocessable Entity",
        "status": 422,
        "code": "invalid_request",
        "detail": "`recipe.schem`: no such field",
    },
}
