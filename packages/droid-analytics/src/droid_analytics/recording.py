"""Episodes read once and prepared for every check and measure."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from droid_data import Dataset, Episode
from droid_data.errors import AccessError, DataError, MissingFileError

from droid_analytics.arrays import steps
from droid_analytics.calibration import SAMPLE_EPISODES, Calibration, calibrate
from droid_analytics.findings import Finding, Severity
from droid_analytics.roles import find_roles

_SAMPLE_FRAMES = 200_000


@dataclass
class Recording:
    """A feature that cannot be read is absent from every mapping; one that is not finite is only in `columns`."""

    episode: Episode
    length: int
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    """As stored."""
    finite: set[str] = field(default_factory=set)
    signals: dict[str, np.ndarray] = field(default_factory=dict)
    """Each channel, unwrapped."""
    scaled: dict[str, np.ndarray] = field(default_factory=dict)
    """Each position channel, in reaches."""
    moves: dict[str, np.ndarray] = field(default_factory=dict)
    """The steps of `scaled`."""
    findings: list[Finding] = field(default_factory=list)

    def report(
        self, severity: Severity, check: str, reason: str, frames: tuple[int, int] | None = None, key: str | None = None
    ) -> None:
        """Note a finding, which by default covers the whole episode."""
        start, stop = frames or (0, self.length)
        self.findings.append(Finding(severity, check, reason, self.episode.index, (int(start), int(stop)), key))


class Recordings:
    """One pass over a dataset's rows. The first episodes are read at once, to calibrate on."""

    def __init__(self, dataset: Dataset, keys: Sequence[str], episodes: Iterable[int] | None = None) -> None:
        self.dataset, self.keys, self.roles = dataset, list(dict.fromkeys(keys)), find_roles(dataset)
        self._rest = (self._read(episode) for episode in dataset.scan(self.keys, episodes))
        self._first: list[Recording] = []
        for recording in self._rest:
            self._first.append(recording)
            if len(self._first) == SAMPLE_EPISODES or sum(each.length for each in self._first) > _SAMPLE_FRAMES:
                break
        channels = [key for key in self.roles.channels if key in self.keys]
        # Only episodes that are whole, so that commands and states line up; a feature that none has cannot be helped.
        readable = {key for key in channels if any(key in each.finite for each in self._first)}
        whole = [each for each in self._first if readable <= each.finite]
        sample = {key: [each.columns[key] for each in whole if key in readable] for key in channels}
        self.calibration: Calibration = calibrate(self.roles, dataset.profile, sample)

    def __iter__(self) -> Iterator[Recording]:
        first, self._first = self._first, []
        for recording in itertools.chain(first, self._rest):
            for key, channel in self.calibration.channels.items():
                if key in recording.finite:
                    recording.signals[key] = signal = channel.select(recording.columns[key])
                    if (reach := self.calibration.reach.get(key)) is not None:
                        recording.scaled[key] = scaled = signal / reach
                        recording.moves[key] = steps(scaled)
            yield recording

    def _read(self, episode: Episode) -> Recording:
        recording = Recording(episode, len(episode))
        if not recording.length:
            recording.report("error", "short_episode", "it has no frames")
            return recording
        for key in self.keys:
            try:
                recording.columns[key] = values = episode[key]
            except AccessError:
                raise
            except DataError as error:
                reason = str(error).replace(f" in {self.dataset.source}", "")
                if all(reason != finding.reason for finding in recording.findings):
                    recording.report("error", "missing_file" if isinstance(error, MissingFileError) else "rows", reason)
                continue
            if values.dtype.kind != "f" or np.isfinite(values).all():
                recording.finite.add(key)
                continue
            bad = (~np.isfinite(values)).reshape(len(values), -1).any(axis=1).nonzero()[0]
            reason = f"{key} is NaN or infinite in {len(bad)} of {len(values)} frames"
            recording.report("error", "not_finite", reason, (bad[0], bad[-1] + 1), key)
        return recording
