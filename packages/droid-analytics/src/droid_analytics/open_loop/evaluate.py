"""Open-loop evaluation: the policy sees every recorded frame, and its chunks are compared with what was done."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from droid_data import Dataset
from droid_data.errors import UsageError
from droid_data.video import Fit

from droid_analytics.open_loop.baselines import Ridge
from droid_analytics.open_loop.layout import Layout
from droid_analytics.open_loop.metrics import chunk_errors, dimension_errors
from droid_analytics.open_loop.samples import Arrays, SampleReader, concatenate, select

_BATCH_SIZE = 64
_SHUFFLED_SAMPLES = 4096
_RIDGE_NUMBERS = 8_000_000
_RIDGE_BATCH_SIZE = 4096
_RIDGE_FOLDS = 5


class ChunkPolicy(Protocol):
    """A checkpoint's policy or a bundle's."""

    inputs: dict[str, list[int]]
    outputs: Any
    horizon: int
    image_size: tuple[int, int]
    fit: Fit
    reads_text: bool

    def predict_batch(self, batch: Mapping[str, Any]) -> np.ndarray: ...


@dataclass(frozen=True)
class OpenLoop:
    layout: Layout
    fps: float
    episode: np.ndarray
    """For each frame, in order of episode and time."""
    true: np.ndarray
    """(frames, size)"""
    executed: Arrays
    """By method, the action that it would send at each frame, (frames, size)."""
    report: dict[str, Any]
    """Plain values, as docs/evaluation.md describes them."""


def evaluate_open_loop(
    policy: ChunkPolicy,
    dataset: Dataset,
    episodes: Sequence[int],
    *,
    ensemble: Callable[[np.ndarray], np.ndarray],
    training: Sequence[int] | None = None,
    seed: int = 0,
    on_frames: Callable[[int], None] = lambda count: None,
) -> OpenLoop:
    """`ensemble` turns one episode's chunks into its actions. Ridge regression is fitted on the `training` episodes,
    or without them cross-validated over `episodes`.
    """
    reader = SampleReader(dataset, policy.inputs, [each.name for each in policy.outputs], policy.horizon)
    layout = reader.layout
    samples, shuffled = _predict(policy, reader, episodes, seed, on_frames)
    true, whole = samples["true"], samples["whole"]
    chunks = {"policy": samples["policy"], "hold_still": np.broadcast_to(samples["still"], true.shape)}
    if (
        ridge := _ridge(reader, samples, training, seed) if training else _cross_validated(samples, layout)
    ) is not None:
        chunks["ridge"] = ridge
    by_episode = np.split(samples["policy"], np.flatnonzero(np.diff(samples["episode"])) + 1)
    executed = {"ensembled": np.concatenate([ensemble(each) for each in by_episode])}
    executed |= {method: each[:, 0] for method, each in chunks.items()}
    report = {
        "episodes": len(by_episode),
        "frames": len(true),
        "whole_chunks": int(whole.sum()),
        "horizon": policy.horizon,
        "dimensions": [{"feature": each.key, "label": each.label, "unit": each.unit} for each in layout.dimensions],
        "units": {group: layout.dimensions[members[0]].unit for group, members in layout.groups.items()},
        "actions": {method: dimension_errors(each, true[:, 0], layout) for method, each in executed.items()},
        "chunks": {method: chunk_errors(each[whole], true[whole], layout) for method, each in chunks.items()},
        "shuffled": {
            what: chunk_errors(each, shuffled["true"], layout) for what, each in shuffled.items() if what != "true"
        },
    }
    return OpenLoop(layout, dataset.fps, samples["episode"], true[:, 0], executed, report)


def _predict(
    policy: ChunkPolicy, reader: SampleReader, episodes: Sequence[int], seed: int, on_frames: Callable[[int], None]
) -> tuple[Arrays, Arrays]:
    """Every frame's sample in time order; and for some whole chunks, predictions with each kind of input swapped."""
    cameras = {key: offsets for key, offsets in policy.inputs.items() if key not in reader.states}
    kinds = {"images": list(cameras), "text": ["task"] * policy.reads_text, "state": list(reader.states)}
    options: dict[str, Any] = {"batch_size": _BATCH_SIZE, "image_size": policy.image_size, "fit": policy.fit}
    plain: list[Arrays] = []
    swapped: list[Arrays] = []
    # The stream is shuffled, so a sample's neighbour in the batch is from a random other moment.
    for batch in reader.dataset.stream(reader.windows | cameras, episodes=episodes, seed=seed, **options):
        plain.append(samples := reader.read(batch) | {"policy": policy.predict_batch(batch)})
        if len(swapped) * _BATCH_SIZE < _SHUFFLED_SAMPLES:
            chunks = {"true": samples["true"], "nothing": samples["policy"]}
            for kind, keys in kinds.items():
                if keys:
                    chunks[kind] = policy.predict_batch({**batch, **{key: _rolled(batch[key]) for key in keys}})
            swapped.append(select(chunks, samples["whole"]))
        on_frames(len(samples["frame"]))
    if not plain:
        raise UsageError(f"{reader.dataset.source} has no frame to evaluate on")
    samples = concatenate(plain)
    return select(samples, np.lexsort((samples["frame"], samples["episode"]))), concatenate(swapped)


def _rolled(values: Any) -> Any:
    return np.roll(values, 1, axis=0) if isinstance(values, np.ndarray) else [*values[1:], values[0]]


def _ridge(reader: SampleReader, samples: Arrays, training: Sequence[int], seed: int) -> np.ndarray | None:
    stream = reader.dataset.stream(reader.windows, episodes=training, batch_size=_RIDGE_BATCH_SIZE, seed=seed)
    batches = itertools.islice(stream, _RIDGE_NUMBERS // (samples["true"][0].size * _RIDGE_BATCH_SIZE) + 1)
    return _fit_and_predict(concatenate(map(reader.read, batches)), samples, reader.layout)


def _cross_validated(samples: Arrays, layout: Layout) -> np.ndarray | None:
    folds = np.unique(samples["episode"], return_inverse=True)[1] % _RIDGE_FOLDS
    chunks = np.empty_like(samples["true"])
    for fold in np.unique(folds):
        predicted = _fit_and_predict(select(samples, folds != fold), select(samples, folds == fold), layout)
        if predicted is None:
            return None
        chunks[folds == fold] = predicted
    return chunks


def _fit_and_predict(training: Arrays, samples: Arrays, layout: Layout) -> np.ndarray | None:
    """Position targets are fitted as offsets from the current state. None without a whole chunk to fit."""
    if not training["whole"].any():
        return None
    training = select(training, training["whole"])
    centre = layout.mean(layout.difference(training["true"], training["origin"]))
    ridge = Ridge.fit(training["features"], layout.difference(training["true"], training["origin"] + centre))
    return samples["origin"] + centre + ridge.predict(samples["features"])
