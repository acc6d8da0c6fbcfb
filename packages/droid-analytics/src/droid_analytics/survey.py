"""One dataset measured and checked, in one pass over the columns that describe its motion."""

from dataclasses import dataclass

import numpy as np
from droid_data import Dataset
from droid_data.statistics import Statistics

from droid_analytics.arrays import Ranges
from droid_analytics.checks import Inspection, Progress
from droid_analytics.findings import CheckReport
from droid_analytics.idle_rules import idle_rule
from droid_analytics.measures import MEASURES, measure_episode
from droid_analytics.roles import Channel, Roles, find_roles
from droid_analytics.spectra import PowerDensity, segment_frames

_WORKSPACE_POINTS = 300_000


@dataclass(frozen=True)
class Survey:
    dataset: Dataset
    roles: Roles
    rows: np.ndarray
    """The rows of the episode table that were read; `measures` and `moving` follow their order."""
    measures: dict[str, np.ndarray]
    moving: list[Ranges]
    """What the idle rule keeps of each episode."""
    idle_rule: str | None
    report: CheckReport
    statistics: dict[str, Statistics]
    spectrum: PowerDensity | None
    """The mean over episodes of the arm's velocity spectrum."""
    workspace: np.ndarray
    """Evenly spaced frames of the first three dimensions of `workspace_channel`."""

    @property
    def workspace_channel(self) -> Channel | None:
        return self.roles.pose or self.roles.joints


def survey_dataset(
    dataset: Dataset, episodes: list[int] | None, gripper_threshold: float, video: bool, progress: Progress | None
) -> Survey:
    roles, rule = find_roles(dataset), idle_rule(dataset)
    inspection = Inspection(dataset, survey_keys(dataset), episodes, progress)
    measures = {name: np.full(len(inspection.rows), np.nan) for name in MEASURES}
    place, stride = roles.pose or roles.joints, dataset.episodes.length[inspection.rows].sum() // _WORKSPACE_POINTS + 1
    frequencies = np.fft.rfftfreq(segment_frames(dataset.fps), 1 / dataset.fps)
    moving, points, power, spectra = [], [], np.zeros(len(frequencies)), 0
    for at, (recording, following) in enumerate(inspection):
        measured = measure_episode(recording, following, roles, dataset.fps, gripper_threshold)
        for name, value in measured.values.items():
            measures[name][at] = value
        kept = [(0, recording.length)] if recording.length else []
        if rule and recording.finite.issuperset(rule.keys):
            kept = [(start, stop) for start, stop in rule.ranges(recording.columns)]  # type: ignore[arg-type]
            measures["idle_share"][at] = 1 - sum(stop - start for start, stop in kept) / recording.length
        moving.append(kept)
        if measured.spectrum and len(measured.spectrum.values) == len(power):
            power, spectra = power + measured.spectrum.values, spectra + 1
        if place and place.key in recording.signals:
            points.append(recording.signals[place.key][at % stride :: stride, :3].astype(np.float32))
    return Survey(
        dataset=dataset,
        roles=roles,
        rows=inspection.rows,
        measures=measures,
        moving=moving,
        idle_rule=rule.name if rule else None,
        report=inspection.finish(video=video),
        statistics=inspection.values.statistics(),
        spectrum=PowerDensity(frequencies, power / spectra) if spectra else None,
        workspace=np.concatenate(points) if points else np.zeros((0, 3)),
    )


def survey_keys(dataset: Dataset) -> list[str]:
    """The arm, the grippers, the default action, the arm's first position target, and what the idle rule reads."""
    profile, roles, rule = dataset.profile, find_roles(dataset), idle_rule(dataset)
    states = [each.key for each in (roles.joints, roles.pose) if each]
    targets = [key for state in states for key in profile.actions if profile.signal(key).target_of == state]
    actions = [key for key in profile.default_action or profile.actions if key in roles.channels]
    grippers = [each.key for each in roles.grippers]
    return list(dict.fromkeys([*states, *targets[:1], *actions, *grippers, *(rule.keys if rule else ())]))
