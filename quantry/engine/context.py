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
    progress: Progress = lambda stage, share: None
    warnings: list[Notice] = field(default_factory=list)

    def warn(self, code: str, message: str) -> None:
        notice = Notice(code=code, message=message)
        if notice not in self.warnings:
            self.warnings.append(notice)

    def stage(self, name: str, start: float, end: float) -> Callable[[float], None]:
        """Announce a stage that spans this part of the job. The result reports its own share."""
        self.progress(name, start)
        return lambda share: self.progress(name, start + share * (end - start))
