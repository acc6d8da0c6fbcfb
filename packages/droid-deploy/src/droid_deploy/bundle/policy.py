"""A bundle as its users see it, with the members of the checkpoint's policy."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from droid_deploy.bundle.graphs import Graphs
from droid_deploy.bundle.manifest import POLICY, read_manifest
from droid_deploy.errors import DeployError, MismatchError
from droid_deploy.robot import TASK
from droid_deploy.spec import describe_action


@dataclass(frozen=True)
class EmbeddedProfile:
    """droid-data's `Profile.from_json` makes a whole profile of it."""

    document: dict[str, Any]

    def to_json(self) -> dict[str, Any]:
        return self.document


class Bundle:
    """It may be shared between threads."""

    def __init__(self, graphs: Graphs) -> None:
        manifest = graphs.manifest
        self.graphs, self.provider, self.precision = graphs, graphs.provider, manifest.precision
        self.inputs: dict[str, list[int]] = manifest.inputs
        self.outputs = tuple(describe_action(output, manifest.profile) for output in manifest.outputs)
        self.horizon, self.fps, self.reads_text = manifest.horizon, manifest.fps, manifest.reads_text
        self.profile: Any = EmbeddedProfile(manifest.profile)
        self.cameras, self.camera_shapes = list(manifest.camera_shapes), manifest.camera_shapes
        self.image_size: Any = tuple(manifest.image_size)
        self.fit = manifest.fit
        self.state_ranges = {key: np.array(ends) for key, ends in manifest.state_ranges.items()}

    def predict(self, observation: Mapping[str, Any]) -> np.ndarray:
        """A chunk, (horizon, action size), from arrays of (len(offsets), ...). Cameras are uint8 RGB of any size."""
        if self.graphs.manifest.role != POLICY:
            raise DeployError(f"{self.graphs.folder} is a success classifier: it has `score`, and predicts no actions")
        return self.graphs.run(observation)

    def predict_batch(self, batch: Mapping[str, Any]) -> np.ndarray:
        """Chunks, (batch, horizon, action size). The graph takes one sample at a time, as a robot gives them."""
        columns = {key: batch[key] for key in (*self.inputs, TASK) if key in batch}
        count = max(map(len, columns.values()), default=1)
        return np.stack([self.predict({key: values[at] for key, values in columns.items()}) for at in range(count)])

    def score(self, episode: Any) -> float:
        """A classifier's probability of success, for an episode of droid-data or {feature: (frames, ...) array}."""
        if self.graphs.manifest.role == POLICY:
            raise DeployError(f"{self.graphs.folder} is a policy: it has `predict`, and scores no episode")
        return float(self.graphs.run(pick_frames(episode, self.inputs, self.cameras)).item())


def pick_frames(episode: Any, inputs: Mapping[str, Any], cameras: list[str], **scaling: Any) -> dict[str, Any]:
    """The frames that lie these shares of the way from the episode's first to its last."""

    def positions(key: str, length: int) -> list[int]:
        if not length:
            raise MismatchError("an episode with no frame cannot be scored")
        return [round(share * (length - 1)) for share in inputs[key]]

    if isinstance(episode, Mapping):
        sample = {key: np.asarray(episode[key])[positions(key, len(episode[key]))] for key in inputs if key in episode}
        return sample | {TASK: episode.get(TASK, "")}
    sample = {key: episode.frames(key, positions(key, len(episode)), **scaling) for key in cameras}
    sample |= {key: episode[key][positions(key, len(episode))] for key in inputs if key not in cameras}
    return sample | {TASK: episode.task}


def load_bundle(path: str | os.PathLike[str], provider: str = "auto", threads: int | None = None) -> Bundle:
    """Load a bundle onto "cpu", "cuda", "tensorrt" or "auto", and check it there against its reference outputs."""
    folder = Path(path).expanduser()
    graphs = Graphs(folder, read_manifest(folder), provider, threads)
    graphs.check()
    return Bundle(graphs)


def load_policy_bundle(path: str | os.PathLike[str], provider: str = "auto", threads: int | None = None) -> Bundle:
    bundle = load_bundle(path, provider, threads)
    if bundle.graphs.manifest.role != POLICY:
        raise DeployError(f"{path} is a success classifier, which predicts no actions")
    return bundle
