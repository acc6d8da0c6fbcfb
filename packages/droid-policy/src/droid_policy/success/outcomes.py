"""An episode's true outcome, and the three shortcuts that predict it with no look at what the robot did."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from droid_data import Dataset, Part

SHORTCUTS = ("length", "lab", "has_text")
_PRIOR_EPISODES = 10  # a group's rate is drawn towards the overall one, as if it had this many more episodes
_LENGTH_BANDS = 10
_BAND_EPISODES = 20


def outcome_of(dataset: Dataset) -> bool | None:
    """True for a source whose name says success, False for one that says failure, and None if it does not tell."""
    name = re.split(r"[/\\]", dataset.source.rstrip("/\\"))[-1].partition("@")[0].lower()
    failed, succeeded = re.search("fail|unsuccess", name), re.search("(?<!un)success", name)
    return None if bool(failed) == bool(succeeded) else bool(succeeded)


@dataclass(frozen=True)
class Facts:
    """What the metadata says of some episodes; each array has one entry an episode."""

    length: np.ndarray
    lab: np.ndarray
    has_text: np.ndarray
    group: np.ndarray
    """Episodes of a group may share a scene: a lab's day, or else the episode alone."""

    @classmethod
    def of(cls, parts: Sequence[Part]) -> "Facts":
        columns = []
        for part in parts:
            table, paraphrases = part.dataset.episodes, part.dataset.profile.paraphrases
            rows = table.rows_of(part.episodes)
            labs = [""] * len(rows) if table.labs is None else table.labs[rows].tolist()
            groups = [f"{part.dataset.source}/{episode}" for episode in table.index[rows]]
            if table.days is not None:
                groups = [f"{lab}/{day}" for lab, day in zip(labs, table.days[rows], strict=True)]
            has_text = [any(map(paraphrases, table.tasks[row])) for row in rows]
            columns.append((table.length[rows], np.array(labs, str), np.array(has_text, bool), np.array(groups, str)))
        return cls(*map(np.concatenate, zip(*columns, strict=True)))


@dataclass(frozen=True)
class Shortcuts:
    """Log odds of success in the training episodes: overall, and by each shortcut."""

    overall: float
    lengths: list[float]
    by_length: list[float]
    by_lab: dict[str, float]
    by_text: list[float]
    """Without text, and with."""

    @classmethod
    def fit(cls, facts: Facts, succeeded: np.ndarray) -> "Shortcuts":
        def log_odds(members: np.ndarray) -> float:
            rate = (succeeded[members].sum() + _PRIOR_EPISODES * succeeded.mean()) / (members.sum() + _PRIOR_EPISODES)
            return float(np.log(rate / (1 - rate)))

        count = int(np.clip(len(succeeded) // _BAND_EPISODES, 2, _LENGTH_BANDS))
        band = np.quantile(facts.length, np.linspace(0, 1, count + 1)[1:-1]).searchsorted(facts.length)
        bands = [band == each for each in np.unique(band)]
        return cls(
            overall=log_odds(np.ones(len(succeeded), bool)),
            lengths=[float(np.median(facts.length[members])) for members in bands],
            by_length=list(map(log_odds, bands)),
            by_lab={lab: log_odds(facts.lab == lab) for lab in np.unique(facts.lab).tolist()},
            by_text=[log_odds(~facts.has_text), log_odds(facts.has_text)],
        )

    def log_odds(self, facts: Facts) -> dict[str, np.ndarray]:
        by_lab = np.array([self.by_lab.get(lab, self.overall) for lab in facts.lab.tolist()])
        each = (np.interp(facts.length, self.lengths, self.by_length), by_lab, np.take(self.by_text, facts.has_text))
        return dict(zip(SHORTCUTS, each, strict=True))

    def offsets(self, facts: Facts) -> np.ndarray:
        """What length and lab predict together. Given this in training, a network gains nothing by inferring them."""
        odds = self.log_odds(facts)
        return odds["length"] + odds["lab"] - self.overall
