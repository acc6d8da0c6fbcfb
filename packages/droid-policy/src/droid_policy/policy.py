"""A trained policy as its users see it: NumPy in, NumPy out, in dataset units."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from droid_data import Dataset
from droid_data.errors import UnknownKeyError, UsageError
from droid_data.video import Fit

from droid_policy.checkpoint import Checkpoint, load_checkpoint
from droid_policy.chunking.model import ChunkingModel
from droid_policy.hardware import choose_device
from droid_policy.lerobot_act import find_lerobot_folder, load_lerobot_act


class Policy:
    def __init__(self, model: ChunkingModel, checkpoint: Checkpoint | None = None) -> None:
        self.model, self.checkpoint = model.eval(), checkpoint
        spec = model.spec
        self.inputs = spec.inputs
        """Frame offsets by feature: 0 is now, -1 the frame before."""
        self.outputs = spec.outputs
        """The action features, in the order in which a predicted row holds them."""
        self.horizon, self.fps, self.profile = spec.horizon, spec.fps, spec.profile
        self.cameras, self.image_size = list(spec.cameras), spec.image_size
        self.fit: Fit = spec.fit
        self.reads_text = model.network.reads_text
        self.sources = checkpoint.sources if checkpoint else []
        """What it was trained on, and what was held out."""

    def check_dataset(self, dataset: Dataset) -> None:
        """Raise unless the dataset has the policy's features, in the same sizes and units and at the same rate."""
        self.model.spec.check_dataset(dataset)

    def predict(self, observation: Mapping[str, Any]) -> np.ndarray:
        """A chunk, (horizon, action size), from arrays of (len(offsets), ...). Cameras are uint8 RGB of any size."""
        batch: dict[str, Any] = {key: np.asarray(observation[key])[None] for key in self.inputs if key in observation}
        if "task" in observation:
            batch["task"] = [observation["task"]]
        return self.predict_batch(batch)[0]

    @torch.inference_mode()
    def predict_batch(self, batch: Mapping[str, Any]) -> np.ndarray:
        """Chunks, (batch, horizon, action size), for a batch of the stream."""
        needed = [*self.inputs, *["task"] * self.reads_text]
        if missing := [key for key in needed if key not in batch]:
            raise UnknownKeyError(f"the observation lacks {', '.join(missing)}; the policy reads {', '.join(needed)}")
        checked = {key: self._checked(key, np.asarray(batch[key])) for key in self.inputs}
        return self.model(self.model.input_tensors({**batch, **checked})).cpu().numpy()

    def _checked(self, key: str, values: np.ndarray) -> np.ndarray:
        frames, given = len(self.inputs[key]), f"{values.dtype} of shape {values.shape[1:]}"
        if key in self.cameras:
            if values.dtype != np.uint8 or values.ndim != 5 or values.shape[1::3] != (frames, 3) or not values.size:
                raise UsageError(f"{key} must be uint8 RGB of shape ({frames}, height, width, 3), not {given}")
            return values
        size = self.model.spec.sizes[key]
        if values.shape[1:2] != (frames,) or values[0].size != frames * size:
            raise UsageError(
                f"{key} must have the shape ({frames}, {size}), for frames {self.inputs[key]}, not {given}"
            )
        if not np.isfinite(values).all():
            raise UsageError(f"{key} holds NaN or infinity")
        return values


def load_policy(path: str | os.PathLike[str], device: str = "cpu") -> Policy:
    """Load a run folder, a .pt file or a lerobot ACT folder, onto "cpu", "cuda", "mps" or "auto"."""
    if folder := find_lerobot_folder(Path(path).expanduser()):
        return Policy(load_lerobot_act(folder).to(choose_device(device)))
    checkpoint = load_checkpoint(path)
    model = checkpoint.model()
    if not isinstance(model, ChunkingModel):
        raise UsageError(f"{path} holds a {checkpoint.config.policy} model, which predicts no actions")
    return Policy(model.to(choose_device(device)), checkpoint)
