"""What every step of one job shares."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from quantry.schemas.report import Notice

Progress = Callable[[str, float], None]
"""Called with the stage's name and the share of the whole job that is done."""


@dataclass
class Context:
    """A folder for temporary files, and the warnings gathered for the report."""

    scratch: Path
    warnings: list[Notice] = field(default_factory=list)

    def warn(self, code: str, message: str) -> None:
        notice = Notice(code=code, message=message)
        if notice not in self.warnings:
            self.warnings.append(notice)
