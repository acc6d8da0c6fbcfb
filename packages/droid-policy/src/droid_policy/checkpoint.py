"""The checkpoint file: tensors and plain values only, so that it loads with `weights_only` and no network."""

import os
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from droid_data.errors import CorruptDataError, MissingFileError, UsageError

from droid_policy.config import TrainConfig
from droid_policy.recipe import Model
from droid_policy.registry import find_recipe
from droid_policy.settings import Settings
from droid_policy.sources import SourceRecord

CHECKPOINT_NAME = "checkpoint.pt"
FORMAT, VERSION = "droid-policy", 1


@dataclass(frozen=True)
class Checkpoint:
    config: TrainConfig
    settings: Settings
    sources: list[SourceRecord]
    description: dict[str, Any]
    weights: dict[str, torch.Tensor]
    step: int
    trainer: dict[str, Any] | None
    """The state of the optimiser, the schedule and the stream; None once the run is complete."""

    def model(self) -> Model:
        recipe = find_recipe(self.config.policy)
        try:
            model = recipe.rebuild(self.description)
            model.load_state_dict(self.weights)
        except (RuntimeError, KeyError, TypeError) as error:
            raise CorruptDataError(
                f"the checkpoint does not fit the {self.config.policy} model: "
                "it is damaged, or another release of droid-policy or transformers wrote it"
            ) from error
        return model

    def save(self, path: Path) -> None:
        """At every instant `path` holds the old checkpoint or the new one, whole."""
        plain = {"config": vars(self.config), "settings": vars(self.settings), "sources": list(map(vars, self.sources))}
        partial = path.with_suffix(".partial")
        with partial.open("wb") as file:
            torch.save({"format": FORMAT, "version": VERSION, **vars(self), **plain}, file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)


def load_checkpoint(path: str | os.PathLike[str]) -> Checkpoint:
    """Read a run folder's checkpoint, or a .pt file."""
    file = Path(path).expanduser()
    file = file / CHECKPOINT_NAME if file.is_dir() else file
    if not file.is_file():
        raise MissingFileError(f"{path} is not a run: expected a .pt file, or a folder with {CHECKPOINT_NAME}")
    try:
        document = torch.load(file, map_location="cpu", weights_only=True)
        if not isinstance(document, dict) or document.pop("format") != FORMAT:
            raise TypeError
        if (version := document.pop("version")) != VERSION:
            raise UsageError(f"{file} is a version {version} checkpoint; this release reads version {VERSION}")
        document["config"], document["settings"] = TrainConfig(**document["config"]), Settings(**document["settings"])
        document["sources"] = [SourceRecord(**each) for each in document["sources"]]
        return Checkpoint(**document)
    except PermissionError:
        raise
    except (pickle.UnpicklingError, RuntimeError, OSError, EOFError, IndexError, KeyError, TypeError) as error:
        raise CorruptDataError(f"{file} is damaged, or is not a checkpoint that droid-train wrote") from error
