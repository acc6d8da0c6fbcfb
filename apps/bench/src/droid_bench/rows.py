"""One measured figure, with what it is compared to and what it should reach."""

from dataclasses import dataclass


class BenchError(Exception):
    """A benchmark cannot run; the message is written for the user."""


class OutOfTimeError(BenchError):
    """A probe was stopped at its limit."""


@dataclass(frozen=True)
class Row:
    name: str
    ours: float
    unit: str
    peer: float | None = None
    versus: str = "lerobot"
    lower_is_better: bool = False
    target: float | None = None
    """A bound on `ours`."""
    target_ratio: float | None = None
    """A bound on `ratio`."""
    note: str = ""

    @property
    def ratio(self) -> float | None:
        """How many times better ours is than the peer."""
        if self.peer is None:
            return None
        more, less = (self.peer, self.ours) if self.lower_is_better else (self.ours, self.peer)
        return more / less if less else None

    @property
    def met(self) -> bool | None:
        """None where there is no target, or where only the absent peer could settle it."""
        verdicts: list[bool | None] = []
        if self.target is not None:
            verdicts.append(self.ours <= self.target if self.lower_is_better else self.ours >= self.target)
        if self.target_ratio is not None:
            verdicts.append(None if self.ratio is None else self.ratio >= self.target_ratio)
        if False in verdicts:
            return False
        return True if verdicts and None not in verdicts else None
