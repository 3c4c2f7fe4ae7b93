"""Serving a stored JSON report with the fields that its readers rely on."""

import json

from quantry.schemas.report import Report


def with_limit_checks(stored: str) -> str:
    """Add `checks` and `deciding` to a model's report that was stored without them.

    Every stored field stays as it is, and any other report is returned untouched.
    """
    fields = json.loads(stored)
    if "outputs" not in fields or fields.get("checks"):
        return stored
    derived = Report.model_validate(fields).with_checks().model_dump(mode="json")
    for own, other in zip(fields.get("verifications", []), derived["verifications"], strict=True):
        own["checks"] = other["checks"]
    return json.dumps(fields | {"checks": derived["checks"], "deciding": derived["deciding"]})
