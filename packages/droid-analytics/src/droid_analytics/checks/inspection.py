"""Every check, run over one pass through a dataset. `analyze` takes its measures from the same pass."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from droid_data import Dataset
from droid_data.workers import prefetch_map, usable_cores

from droid_analytics.checks.commands import CommandCheck, Following
from droid_analytics.checks.duplicates import DuplicateCheck
from droid_analytics.checks.episodes import check_instructions, check_lengths
from droid_analytics.checks.metadata import check_data_files, check_metadata, check_portability
from droid_analytics.checks.motion import check_frozen, check_motion
from droid_analytics.checks.pictures import check_pictures
from droid_analytics.checks.stale import check_statistics
from droid_analytics.checks.timing import NUMBERING_KEYS, TIMING_KEYS, NumberingCheck, check_timing
from droid_analytics.checks.values import ValueCheck
from droid_analytics.checks.videos import check_videos
from droid_analytics.findings import CheckReport, Finding
from droid_analytics.recording import Recording, Recordings

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, how much of it is done, and its total."""


class Inspection:
    """Iterate over it once, then call `finish`."""

    def __init__(
        self,
        dataset: Dataset,
        keys: Sequence[str],
        episodes: Iterable[int] | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.dataset, self.rows = dataset, np.unique(dataset.episodes.rows_of(episodes))
        self._progress: Progress = progress or (lambda stage, done, total: None)
        self._progress("rows", 0, len(self.rows))
        keys = [key for key in dict.fromkeys(keys) if key != "episode_index"]  # the reader checks that one
        self.recordings = Recordings(dataset, [*keys, *TIMING_KEYS], dataset.episodes.index[self.rows])
        self.values = ValueCheck(self.recordings, [key for key in keys if key in dataset.profile.signals])
        self._commands = CommandCheck(self.recordings.calibration, dataset.fps)
        self._duplicates = DuplicateCheck(self.recordings)
        self._numbering = NumberingCheck(dataset) if set(NUMBERING_KEYS) & set(keys) else None
        self._findings: list[Finding] = []

    def __iter__(self) -> Iterator[tuple[Recording, Following]]:
        calibration, roles, fps = self.recordings.calibration, self.recordings.roles, self.dataset.fps
        for done, recording in enumerate(self.recordings, start=1):
            check_timing(recording, fps)
            check_motion(recording, calibration, fps)
            for channel in filter(None, (roles.joints, roles.pose)):
                if not any(each.check in ("frozen_state", "stall") for each in recording.findings):
                    check_frozen(recording, calibration, channel.key, fps)
            following = self._commands.add(recording)
            self.values.add(recording)
            self._duplicates.add(recording)
            if self._numbering:
                self._numbering.add(recording)
            self._findings += recording.findings
            self._progress("rows", done, len(self.rows))
            yield recording, following

    def finish(self, *, video: bool = False) -> CheckReport:
        dataset, rows, skipped = self.dataset, self.rows, []
        findings = [*check_metadata(dataset), *self._findings]
        if len(rows):
            sizes = dataset.store.list("")
            headers = video or Path(dataset.source).is_absolute()  # in a folder they cost no download
            whole = len(rows) == dataset.num_episodes
            findings += check_data_files(dataset, rows)
            findings += check_videos(dataset, rows, sizes, headers=headers)
            findings += check_portability(dataset, sizes)
            findings += [*check_lengths(dataset, rows), *check_instructions(dataset, rows), *self._undeclared_wraps()]
            findings += [*self._commands.finish(), *self.values.finish(), *self._duplicates.finish()]
            findings += check_statistics(dataset, self.values.statistics() if whole else {})
            if not whole:
                skipped.append(
                    f"{dataset.num_episodes - len(rows):,} episodes, and so whether the statistics are stale"
                )
            if video:
                findings += self._look_at_pictures(findings)
            elif dataset.cameras:
                skipped.append(("pictures" if headers else "pictures and video headers") + " (--video checks them)")
        findings.sort(key=lambda each: -1 if each.episode is None else each.episode)
        return CheckReport(dataset.source, len(rows), int(dataset.episodes.length[rows].sum()), findings, skipped)

    def _undeclared_wraps(self) -> Iterator[Finding]:
        for key, channel in self.recordings.calibration.channels.items():
            for at in channel.wraps if not self.recordings.roles.channels[key].wraps else ():
                reason = f"{channel.name(at)} wraps by whole turns; list it under `wraps` in a robot profile"
                yield Finding("warning", "wrapping_angle", reason, feature=key)

    def _look_at_pictures(self, known: list[Finding]) -> list[Finding]:
        dataset, table = self.dataset, self.dataset.episodes
        broken = {(each.episode, each.feature) for each in known if each.severity == "error"}
        cameras = [camera for camera in dataset.cameras if not dataset.features[camera].is_depth]
        rows = self.rows[table.length[self.rows] > 0].tolist()
        jobs = [(row, camera) for row in rows for camera in cameras if (table.index[row], camera) not in broken]

        def look(job: tuple[int, str]) -> list[Finding]:
            return list(check_pictures(dataset, *job, self._duplicates.sketches[job[0]]))

        findings = []
        for done, found in enumerate(prefetch_map(look, jobs, max(dataset.store.connections, usable_cores())), start=1):
            findings += found
            self._progress("pictures", done, len(jobs))
        return findings
