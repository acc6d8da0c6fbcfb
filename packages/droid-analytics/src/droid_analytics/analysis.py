"""Several datasets measured, ranked and filtered together."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa
from droid_data import Dataset
from droid_data.errors import UsageError

from droid_analytics.arrays import Ranges
from droid_analytics.checks import Progress, sample_of
from droid_analytics.findings import MOTION_CHECKS, Finding
from droid_analytics.gripper import EVENT_THRESHOLD
from droid_analytics.measures import MEASURES
from droid_analytics.ranking import rank_episodes
from droid_analytics.separation import Separation, separate
from droid_analytics.survey import Survey, survey_dataset

TABLE_VERSION = 1
FAULTS = MOTION_CHECKS | {
    "dropped_frames",
    "duplicate",
    "outlier",
    "video_frames",
    "black_camera",
    "blank_camera",
    "frozen_camera",
}
"""The warnings that `drop_faulty` leaves an episode out for."""
_OUTCOMES = ("success", "failure")


@dataclass(frozen=True)
class Analysis:
    surveys: dict[str, Survey]
    """By a short name for each dataset."""
    table: pa.Table
    """A row of measures for each episode."""
    keep: dict[Dataset, dict[int, Ranges]]
    separation: list[Separation]
    """Empty unless both successes and failures were given."""

    def column(self, name: str) -> np.ndarray:
        return self.table[name].to_numpy()

    def suspects(self, count: int) -> list[dict[str, Any]]:
        """The rows of the table with the highest scores."""
        return self.table.take(np.argsort(-self.column("score"), kind="stable")[:count]).to_pylist()

    def summary(self) -> dict[str, Any]:
        datasets, names = [], self.column("dataset")
        for name, survey in self.surveys.items():
            moving = sum(stop - start for ranges in survey.moving for start, stop in ranges)
            kept = self.column("kept_frames")[names == name]
            datasets.append(
                {
                    "name": name,
                    "source": survey.dataset.source,
                    "episodes": survey.report.episodes,
                    "frames": survey.report.frames,
                    "hours": survey.report.frames / survey.dataset.fps / 3600,
                    "idle_rule": survey.idle_rule,
                    "idle_share": 1 - moving / survey.report.frames,
                    "kept_episodes": int(np.count_nonzero(kept)),
                    "kept_frames": int(kept.sum()),
                    "findings": survey.report.counts,
                }
            )
        separation = [
            {key: None if value != value else value for key, value in asdict(each).items()} for each in self.separation
        ]
        return {"version": TABLE_VERSION, "datasets": datasets, "separation": separation}


def analyze_datasets(
    datasets: Sequence[Dataset],
    *,
    sample: int | None = None,
    gripper_threshold: float = EVENT_THRESHOLD,
    video: bool = False,
    drop_faulty: bool = False,
    progress: Progress | None = None,
) -> Analysis:
    """Measure and check every episode, or a `sample` of each dataset's.

    Keep-ranges omit idle frames and episodes with an error and, with `drop_faulty`, those warned of one of FAULTS.
    """
    if not datasets:
        raise UsageError("name at least one source to analyse")
    for dataset in datasets:
        if not dataset.num_frames:
            raise UsageError(f"{dataset.source} has no frames to analyse")
    surveys = {
        name: survey_dataset(dataset, sample_of(dataset, sample), gripper_threshold, video, progress)
        for name, dataset in _named(datasets).items()
    }
    findings = [found for survey in surveys.values() for found in _by_episode(survey)]
    measures = {name: np.concatenate([survey.measures[name] for survey in surveys.values()]) for name in MEASURES}
    scores, reasons = rank_episodes(measures, findings)
    moving = [ranges for survey in surveys.values() for ranges in survey.moving]
    kept = [[] if _unfit(found, drop_faulty) else ranges for found, ranges in zip(findings, moving, strict=True)]
    columns = {name: pa.array(values, from_pandas=True) for name, values in measures.items()}
    columns |= {name: columns[name].cast(pa.int64()) for name in ("length", "gripper_steps", "grasps", "releases")}
    identity = pa.concat_tables(_identify(name, survey) for name, survey in surveys.items())
    table = pa.table(
        {
            **{name: identity[name] for name in identity.column_names},
            **columns,
            "kept_frames": [sum(stop - start for start, stop in ranges) for ranges in kept],
            "score": scores,
            "checks": pa.array([sorted({each.check for each in found}) for found in findings], pa.list_(pa.string())),
            "reasons": pa.array(reasons, pa.list_(pa.string())),
        },
        metadata={"droid_analytics_version": str(TABLE_VERSION)},
    )
    in_order = iter(kept)
    keep = {
        survey.dataset: {index: next(in_order) for index in survey.dataset.episodes.index[survey.rows].tolist()}
        for survey in surveys.values()
    }
    outcomes = table["outcome"].to_numpy()
    labelled = np.isin(outcomes, _OUTCOMES)
    compared = {name: values[labelled] for name, values in (measures | {"score": scores}).items()}
    return Analysis(surveys, table, keep, separate(compared, outcomes[labelled] == "failure") if labelled.any() else [])


def _named(datasets: Sequence[Dataset]) -> dict[str, Dataset]:
    """Each by the shortest end of its source that tells it from the others."""
    unique = {dataset.source: dataset for dataset in datasets}
    parts = [PurePosixPath(source).parts for source in unique]
    depth = next(n for n in range(1, max(map(len, parts)) + 1) if len({each[-n:] for each in parts}) == len(set(parts)))
    return {"/".join(each[-depth:]): dataset for each, dataset in zip(parts, unique.values(), strict=True)}


def _by_episode(survey: Survey) -> list[list[Finding]]:
    found = defaultdict(list)
    for finding in survey.report.findings:
        found[finding.episode].append(finding)
    return [found[index] for index in survey.dataset.episodes.index[survey.rows].tolist()]


def _unfit(findings: list[Finding], drop_faulty: bool) -> bool:
    return any(each.severity == "error" or (drop_faulty and each.check in FAULTS) for each in findings)


def _identify(name: str, survey: Survey) -> pa.Table:
    table, rows = survey.dataset.episodes, survey.rows.tolist()
    ids = [table.ids[row] if table.ids else None for row in rows]
    folder = PurePosixPath(
        survey.dataset.source.partition("@")[0] if survey.dataset.commit else survey.dataset.source
    ).name

    def outcome(episode_id: str | None) -> str | None:
        return next((each for each in (*(episode_id or "").split("/")[1:2], folder.lower()) if each in _OUTCOMES), None)

    texts = {
        "episode_id": ids,
        "lab": [None] * len(rows) if table.labs is None else table.labs[rows].tolist(),
        "outcome": [outcome(each) for each in ids],
        "task": [next(iter(table.tasks[row]), "") for row in rows],
    }
    columns = {"dataset": [name] * len(rows), "episode_index": table.index[rows]}
    return pa.table(columns | {key: pa.array(values, pa.string()) for key, values in texts.items()})
