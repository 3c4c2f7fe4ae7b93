"""The process that tries the devices that its arguments name, and says how each fared."""

import os
import sys

from quantry.errors import QuantryError
from quantry.hosting.lifetime import die_with_parent
from quantry_workers.messages import Findings


def main() -> None:
    die_with_parent()
    # Whatever a runtime prints goes to the log, and only the findings go to the worker.
    with os.fdopen(os.dup(1), "w", encoding="utf-8") as worker:
        os.dup2(2, 1)
        worker.write(_try(sys.argv[1:]).model_dump_json())


def _try(names: list[str]) -> Findings:
    from quantry.engine.devices.registry import get_device

    findings = Findings()
    for name in names:
        try:
            findings.working[name] = get_device(name).describe()
        except QuantryError as error:
            findings.faults[name] = error.message
    return findings


if __name__ == "__main__":
    main()
