"""Asks every release of ONNX Runtime what its CPU provider has, and rewrites the catalog's table.

Run `python -m tests.runtimes.survey` after adding a release to `quantry.catalog.runtimes`.
"""

import json
from collections import defaultdict

import onnx

from quantry.catalog.runtimes import ADDITIONS_FILE, RELEASES, oldest_with
from tests.runtimes.wheels import ask

_SCRIPT = """
import json
from onnxruntime.capi import _pybind_state as state
kernels = [
    [k.domain, k.op_name, *k.version_range, sum(k.type_constraints.values(), [])]
    for k in state.get_all_opkernel_def() if k.provider == "CPUExecutionProvider"
]
schemas = [
    [s.domain, s.name, s.since_version, list(s.attributes), len(s.inputs), len(s.outputs)]
    for s in state.get_all_operator_schema()
]
print(json.dumps([kernels, schemas]))
"""
_OPEN_END = 2**31 - 1


def features(version):
    """What the release has of each operator, as `quantry.catalog.runtimes` spells it."""
    kernels, schemas = ask(version, _SCRIPT)
    by_operator, found = defaultdict(list), set()
    for domain, op, *rest in kernels:
        by_operator[domain, op].append(rest)
    for domain, op, since, attributes, inputs, outputs in schemas:
        own = [
            types
            for first, last, types in by_operator[domain, op]
            if first == since or first < since <= last < _OPEN_END
        ]
        name = f"{domain}{'.' * bool(domain)}{op}-{since}"
        if own or _is_function(domain, op, since):
            found |= {name, *(f"{name} attribute {one}" for one in attributes)}
            found |= {f"{name} input {index}" for index in range(inputs)}
            found |= {f"{name} output {index}" for index in range(outputs)}
        # Where a kernel for float16 is lacking, the runtime casts to float32 by itself.
        types = {one[7:-1] for types in own for one in types if one.startswith("tensor(")}
        if not _is_function(domain, op, since):
            found |= {f"{name} type {one}" for one in types - {"float16"}}
    return found


def _is_function(domain, op, since):
    if not onnx.defs.has(op, since, domain):
        return False
    schema = onnx.defs.get_schema(op, since, domain)
    return schema.has_function or schema.has_context_dependent_function


def additions():
    """Each feature that needs a later release than its opset or its operator does, by release."""
    first = {}
    for version in RELEASES:
        present = features(version)
        first = {one: first.get(one, version) for one in present}
    by_release = defaultdict(list)
    for feature, version in sorted(first.items()):
        name = feature.partition(" ")[0]
        op, _, since = name.rpartition("-")
        if name != feature:
            implied = first.get(name)
        else:
            implied = oldest_with(opset=1 if "." in op else int(since))
        if version != implied:
            by_release[version].append(feature)
    return {version: by_release[version] for version in RELEASES if by_release[version]}


if __name__ == "__main__":
    ADDITIONS_FILE.write_text(json.dumps(additions(), indent=0) + "\n")
