"""lerobot's pre- and post-processing pipelines, as means and scales."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from droid_data.errors import CorruptDataError, MissingFileError, UsageError

from droid_policy.lerobot_act.weights import read_tensors

ACTION = "action"
_PLAIN_STEPS = ("rename_observations_processor", "to_batch_processor", "device_processor")
_RANGES = {"MIN_MAX": ("min", "max"), "QUANTILES": ("q01", "q99"), "QUANTILE10": ("q10", "q90")}


class Processor:
    """The normalisation and the renaming in one of lerobot's pipelines."""

    def __init__(self, folder: Path, name: str) -> None:
        if not (file := folder / f"{name}.json").is_file():
            raise MissingFileError(f"{file} is missing; lerobot's migrate_policy_normalization adds it to old folders")
        self._file, steps = file, {each.get("registry_name"): each for each in json.loads(file.read_bytes())["steps"]}
        step = steps.pop("normalizer_processor", None) or steps.pop("unnormalizer_processor")
        if unknown := [name for name in steps if name not in _PLAIN_STEPS]:
            raise UsageError(f"{file} has a step that is not supported: {unknown[0]}")
        renames = steps.get(_PLAIN_STEPS[0], {}).get("config", {}).get("rename_map", {})
        self.recorded_as = {new: old for old, new in renames.items()}
        self._config = step["config"]
        self._stats = read_tensors(folder / Path(step["state_file"]).name) if "state_file" in step else {}

    def moments(self, key: str, feature: Mapping[str, Any], inverse: bool = False) -> dict[str, list[float]]:
        """Every mode of lerobot's, as the mean to subtract and the std to divide by."""
        mode, size, epsilon = self._config["norm_map"].get(feature["type"]), feature["shape"][0], self._config["eps"]
        chosen = None if inverse or key == ACTION else self._config.get("normalize_observation_keys")
        if mode in (None, "IDENTITY") or (chosen is not None and key not in chosen):
            return {"mean": [0.0] * size, "std": [1.0] * size}
        names = [f"{key}.{name}" for name in (("mean", "std") if mode == "MEAN_STD" else _RANGES[mode])]
        if not self._stats.keys() >= set(names):
            raise CorruptDataError(f"{self._file} has no statistics for {key}, so its values cannot be normalised")
        first, second = (self._stats[name].double().flatten().expand(size) for name in names)
        if mode == "MEAN_STD":
            return {"mean": first.tolist(), "std": (second + epsilon * (not inverse)).tolist()}
        half = torch.where(first == second, epsilon, second - first) / 2
        return {"mean": (first + half).tolist(), "std": half.tolist()}

    def range(self, key: str) -> dict[str, list[float]] | None:
        found = {
            end: self._stats[f"{key}.{end}"].flatten().tolist()
            for end in ("min", "max")
            if f"{key}.{end}" in self._stats
        }
        return found if len(found) == 2 else None
