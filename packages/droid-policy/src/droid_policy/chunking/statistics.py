"""Means and scales: from stats.json for plain features, from training samples for derived ones."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from droid_data import Part, mix
from droid_data.errors import CorruptDataError, UsageError
from droid_data.statistics import pool_moments

from droid_policy.chunking.coding import ActionOrigin, StateFeatures, Wrap
from droid_policy.chunking.spec import PolicySpec

_BATCH_SIZE = 1024
_NUMBERS = 8_000_000  # bounds the sample's memory, whatever the horizon
_SAMPLES = 65_536
_CONSTANT = 1e-6  # a spread below this share of the mean is rounding


def measure_statistics(spec: PolicySpec, parts: Sequence[Part]) -> dict[str, Any]:
    """`state` and `action` hold a mean and a std for each number that the network sees; `ranges` is by feature."""
    windows = {key: offsets for key, offsets in spec.inputs.items() if key not in spec.cameras}
    sample, real = _sample(spec, parts, windows | {key: list(range(spec.horizon)) for key in spec.actions})
    shipped = {key: stats for key in sample if (stats := _shipped(parts, key, spec.sizes[key]))}

    def moments(values: torch.Tensor, keys: Sequence[str], derived: Sequence[str] = ()) -> dict[str, list[float]]:
        mean, std = values.double().mean(0).numpy(), values.double().std(0, correction=0).numpy()
        for key, start in zip(keys, np.cumsum([0] + [spec.sizes[key] for key in keys]), strict=False):
            if key in shipped and key not in derived:
                plain = np.flatnonzero(np.equal(spec.periods(key), 0))
                mean[start + plain], std[start + plain] = shipped[key]["mean"][plain], shipped[key]["std"][plain]
        return {"mean": mean.tolist(), "std": np.where(std > _CONSTANT * np.maximum(abs(mean), 1), std, 1).tolist()}

    offsets = (torch.cat([sample[key] for key in spec.actions], dim=2) - ActionOrigin(spec)(sample))[real]
    return {
        "state": moments(StateFeatures(spec)(sample), spec.states) if spec.states else {"mean": [], "std": []},
        "action": moments(_gathered(offsets, spec.periods(*spec.actions)), spec.actions, list(spec.anchors)),
        "ranges": {key: _range(values.flatten(0, 1).numpy(), shipped.get(key)) for key, values in sample.items()},
    }


def _sample(
    spec: PolicySpec, parts: Sequence[Part], windows: dict[str, list[int]]
) -> tuple[dict[str, torch.Tensor], torch.Tensor]:
    """Windows of numbers, and which steps of their chunks are not padding."""
    count = min(_SAMPLES, _NUMBERS // sum(len(offsets) * spec.sizes[key] for key, offsets in windows.items()))
    batches = list(itertools.islice(mix(parts, windows, batch_size=_BATCH_SIZE), count // _BATCH_SIZE + 1))
    if not batches:
        raise UsageError("no frame is left to train on; if idle frames were all there was, pass --keep-idle")
    sample = {}
    for key, offsets in windows.items():
        values = np.concatenate([batch[key] for batch in batches]).reshape(-1, len(offsets), spec.sizes[key])
        if len(bad := np.flatnonzero(~np.isfinite(values).all(axis=(1, 2)))):
            episode = np.concatenate([batch["episode_index"] for batch in batches])[bad[0]]
            raise CorruptDataError(f"{key} holds NaN or infinity in episode {episode}; `droid-dataset check` lists all")
        sample[key] = torch.from_numpy(values).float()
    return sample, torch.from_numpy(~np.concatenate([batch[f"{spec.actions[0]}_is_pad"] for batch in batches]))


def _gathered(values: torch.Tensor, periods: Sequence[float]) -> torch.Tensor:
    """Angles moved by whole turns to lie around their circular mean."""
    wrap = Wrap(periods)
    phase = values * wrap.turns * 2 * torch.pi
    centre = torch.atan2(phase.sin().mean(0), phase.cos().mean(0)) * wrap.periods / (2 * torch.pi)
    return centre + wrap(values - centre)


def _shipped(parts: Sequence[Part], key: str, size: int) -> dict[str, np.ndarray] | None:
    """The sources' own statistics, pooled by frames; None unless every source has sound ones."""
    found = {}
    for name in ("mean", "std", "min", "max"):
        each = [np.ravel(part.dataset.stats.get(key, {}).get(name, ())).astype(np.float64) for part in parts]
        if any(len(values) != size or not np.isfinite(values).all() for values in each):
            return None
        found[name] = np.stack(each)
    pooled = pool_moments(found, [part.dataset.num_frames for part in parts])
    # Sums in float32 leave a constant dimension with a small std that is all error.
    return pooled | {"std": np.where(pooled["min"] < pooled["max"], pooled["std"], 0)}


def _range(values: np.ndarray, shipped: dict[str, np.ndarray] | None) -> dict[str, list[float]]:
    values = np.vstack([values, shipped["min"], shipped["max"]]) if shipped else values
    return {"min": values.min(0).tolist(), "max": values.max(0).tolist()}
