"""What policies and classifiers share: checked inputs through the graphs, and the check against the reference."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from droid_deploy.bundle.manifest import MODEL, OUTPUT, REFERENCE, Manifest
from droid_deploy.bundle.session import Session, choose_provider
from droid_deploy.bundle.text import TextEncoder
from droid_deploy.errors import DeployError, MismatchError
from droid_deploy.robot import TASK
from droid_deploy.spec import wrap

TOLERANCES = {"fp32": 1e-3, "int8": 2e-2}
"""Shares of each output's range. Integer kernels round differently from one processor to the next."""


class Graphs:
    def __init__(self, folder: Path, manifest: Manifest, provider: str = "cpu", threads: int | None = None) -> None:
        self.folder, self.manifest, self.provider = folder, manifest, choose_provider(provider)
        self._model = Session(folder / MODEL, self.provider, threads)
        self._text = TextEncoder(folder, self.provider, threads) if manifest.reads_text else None

    def feeds(self, sample: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """The inputs of model.onnx for one sample."""
        needed = [*self.manifest.inputs, *[TASK] * self.manifest.reads_text]
        if missing := [key for key in needed if key not in sample]:
            raise MismatchError(f"the observation lacks {', '.join(missing)}; the bundle reads {', '.join(needed)}")
        feeds = {key: self._checked(key, np.asarray(sample[key]))[None] for key in self.manifest.inputs}
        return feeds | self._text.encode(self._instruction(sample[TASK])) if self._text else feeds

    def run(self, sample: Mapping[str, Any]) -> np.ndarray:
        return self._model.run(self.feeds(sample))[OUTPUT][0]

    def difference(self, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        """As shares of each output's range, the short way round for angles."""
        periods = [period for output in self.manifest.outputs for period in output["periods"]]
        return np.abs(wrap(ours.astype(np.float64) - theirs, periods)) / self.manifest.output_scale

    def reference(self) -> tuple[dict[str, Any], np.ndarray]:
        """A real sample, and what the bundle made of it when it was exported."""
        try:
            with np.load(self.folder / REFERENCE, allow_pickle=False) as file:
                sample: dict[str, Any] = {key: str(file[key]) if key == TASK else file[key] for key in file}
            return sample, sample.pop(OUTPUT)
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise DeployError(f"cannot read {self.folder / REFERENCE}: {error}") from error

    def check(self) -> None:
        sample, expected = self.reference()
        worst, allowed = self.difference(self.run(sample), expected).max(), TOLERANCES[self.manifest.precision]
        if not worst <= allowed:
            raise DeployError(
                f"{self.folder} fails its own check on the {self.provider} provider: its output is off by {worst:.2%}"
                f" of the range, and {allowed:.1%} is allowed. Try another provider, or export it again in fp32"
            )

    def _checked(self, key: str, values: np.ndarray) -> np.ndarray:
        frames, given = len(self.manifest.inputs[key]), f"{values.dtype} of shape {values.shape}"
        if key in self.manifest.camera_shapes:
            if values.dtype != np.uint8 or values.ndim != 4 or values.shape[::3] != (frames, 3) or not values.size:
                raise MismatchError(f"{key} must be uint8 RGB of shape ({frames}, height, width, 3), not {given}")
            return np.ascontiguousarray(values)
        size = self.manifest.sizes[key]
        if values.dtype.kind not in "fiub" or values.shape[:1] != (frames,) or values.size != frames * size:
            raise MismatchError(f"{key} must be numbers of shape ({frames}, {size}), not {given}")
        if not np.isfinite(values).all():
            raise MismatchError(f"{key} holds NaN or infinity")
        return np.ascontiguousarray(values, dtype=np.float32).reshape(frames, size)

    def _instruction(self, task: Any) -> str:
        """The first of a task's paraphrases, as the checkpoint takes it."""
        if not isinstance(task, str):
            raise MismatchError(f"the task must be text, not {type(task).__name__}")
        separator = self.manifest.profile.get("paraphrase_separator")
        return next(filter(None, map(str.strip, task.split(separator) if separator else [task])), "")
