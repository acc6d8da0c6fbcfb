"""What a check reports."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, Literal

REPORT_VERSION = 1
Severity = Literal["error", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")
MOTION_CHECKS = frozenset({"jump", "oscillation", "frozen_state", "lag", "tracking"})


@dataclass(frozen=True, slots=True)
class Finding:
    severity: Severity
    """An error breaks or corrupts training; a warning deserves a look; info is worth knowing."""
    check: str
    reason: str
    episode: int | None = None
    """None where it concerns the whole dataset."""
    frames: tuple[int, int] | None = None
    """Half-open positions in the episode."""
    feature: str | None = None

    @property
    def place(self) -> str:
        if self.episode is None:
            return "dataset"
        return f"episode {self.episode}" + (f", frames {self.frames[0]}-{self.frames[1] - 1}" if self.frames else "")


@dataclass(frozen=True)
class CheckReport:
    source: str
    episodes: int
    frames: int
    findings: list[Finding]
    skipped: list[str] = field(default_factory=list)
    """What was not looked at, and how to have it looked at."""

    @property
    def counts(self) -> dict[Severity, int]:
        counted = Counter(finding.severity for finding in self.findings)
        return {severity: counted[severity] for severity in SEVERITIES}

    @property
    def ok(self) -> bool:
        """Whether no finding is an error."""
        return not self.counts["error"]

    def grouped(self) -> dict[tuple[Severity, str], list[Finding]]:
        """Findings by severity and check, the gravest first."""
        groups = defaultdict(list)
        for finding in self.findings:
            groups[finding.severity, finding.check].append(finding)
        return dict(sorted(groups.items(), key=lambda group: (SEVERITIES.index(group[0][0]), group[0][1])))

    def to_json(self) -> dict[str, Any]:
        return {
            "version": REPORT_VERSION,
            "source": self.source,
            "episodes": self.episodes,
            "frames": self.frames,
            "ok": self.ok,
            "counts": self.counts,
            "skipped": self.skipped,
            "findings": [
                {name: getattr(finding, name) for name in Finding.__slots__}
                for group in self.grouped().values()
                for finding in group
            ],
        }
