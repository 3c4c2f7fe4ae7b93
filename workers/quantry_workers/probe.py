"""The process that tries the devices that its arguments name, and says how each fared."""

import sys

from quantry.errors import QuantryError
from quantry.hosting.child_process import pipe_to_parent
from quantry.hosting.lifetime import die_with_parent
from quantry_workers.messages import Findings


def main() -> None:
    die_with_parent()
    with pipe_to_parent() as worker:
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
