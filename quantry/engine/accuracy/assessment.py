"""How a candidate stands against the budget, once every limit has been checked."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from quantry.engine.accuracy.estimates import MAX_SLACK_DB
from quantry.engine.accuracy.findings import JudgeFindings
from quantry.schemas.limit_checks import LimitCheck, decisiveness
from quantry.schemas.measurements import OutputMetrics
from quantry.schemas.report import Notice
from quantry.schemas.task_report import TaskReport

_MOST_CAVEATS = 3  # a summary stays short, and the warnings have the rest


@dataclass(frozen=True)
class Assessment:
    """How one candidate stands against the budget."""

    outputs: list[OutputMetrics]
    checks: list[LimitCheck]
    """Every limit that was checked, with the deciding one first."""
    judged: bool
    """Some limit was held against some output."""
    misses: list[str]
    """A sentence for each limit that is missed, with the deciding one first."""
    warnings: list[Notice]
    sqnr_db: float | None
    """The SQNR of the worst judged output or group of channels."""
    slack_db: float
    """By how much the noise power could grow before a limit is missed. Negative: must shrink."""
    safe_slack_db: float
    """The slack, less room for the sampling error of these samples and of fresh ones."""
    caveats: list[str] = field(default_factory=list)
    """Short sentences for a report's summary, on what the verdict does not show."""
    task: TaskReport | None = None

    @classmethod
    def of(
        cls,
        findings: JudgeFindings,
        outputs: list[OutputMetrics],
        stated: bool,
        caveats: Sequence[str] = (),
    ) -> "Assessment":
        """Sums the findings up. `stated` says that the budget itself limits something."""
        found = sorted(findings.found, key=lambda one: decisiveness(one.check))
        # Where the budget's own limits found nothing to measure, the implied ones prove too little.
        judged = any(not (one.check.implied and stated) for one in found)
        if not judged:
            findings.warn(
                "nothing_judged",
                "The budget applies to no output that has values, so nothing was verified.",
            )
        slacks = np.clip(findings.slacks or [(MAX_SLACK_DB,) * 2], -MAX_SLACK_DB, MAX_SLACK_DB)
        held = all(one.check.held for one in found)
        too_few = [one.too_few for one in found if held and one.too_few][:1]
        return cls(
            outputs=outputs,
            checks=[one.check for one in found],
            judged=judged and not findings.incomplete,
            misses=[one.miss for one in found if one.miss],
            warnings=findings.warnings,
            sqnr_db=min(findings.levels_db, default=None),
            slack_db=float(slacks[:, 0].min()),
            safe_slack_db=float(slacks[:, 1].min()),
            caveats=[*too_few, *findings.caveats, *caveats][:_MOST_CAVEATS],
        )

    @property
    def passed(self) -> bool:
        return self.judged and not self.misses

    @property
    def deciding(self) -> LimitCheck | None:
        """The limit that was missed by most or, if all held, the nearest one."""
        return next(iter(self.checks), None)
