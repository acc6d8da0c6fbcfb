"""What can be exported: how each kind of checkpoint is sampled, describes itself, and answers in PyTorch."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from droid_policy import load_classifier, load_policy
from droid_policy.chunking.model import TEXT
from droid_policy.lerobot_act import find_lerobot_folder
from droid_policy.success.classifier import is_classifier

from droid_deploy.bundle.manifest import CLASSIFIER, MODEL, OUTPUT, POLICY, TEXT_MODEL, TOKENIZER, Manifest
from droid_deploy.bundle.policy import pick_frames
from droid_deploy.errors import DeployError
from droid_deploy.export.material import Material, Sample, draw_episodes, draw_samples, find_material, measure_ranges
from droid_deploy.export.tracing import trace
from droid_deploy.history import stack_windows
from droid_deploy.robot import TASK

TRUTH = "truth"
_IMAGE_SIDES = (2, 3)


class Subject(ABC):
    inputs: dict[str, Any]
    text_encoder: Any

    def __init__(self, loaded: Any, materials: Sequence[Material]) -> None:
        self.model, self.spec, self.sources, self.materials = loaded.model, loaded.model.spec, loaded.sources, materials
        if not self.sources:  # lerobot's checkpoints know neither their robot nor their rate
            dataset = materials[0].dataset
            self.spec = dataclasses.replace(self.spec, profile=dataset.profile, fps=dataset.fps)
        for each in materials:
            self.spec.check_dataset(each.dataset)

    @abstractmethod
    def samples(self, count: int, *, held_out: bool = False, scaled: bool = False) -> list[Sample]:
        """The same ones each time; images are as recorded, or `scaled` as in training."""

    @abstractmethod
    def _particulars(self) -> dict[str, Any]:
        """The manifest's fields that depend on the role."""

    @torch.inference_mode()
    def answer(self, sample: Sample) -> np.ndarray:
        return self.model(self.model.input_tensors(self._batch(sample)))[0].numpy()

    def describe(self, sample: Sample) -> Manifest:
        spec = self.spec
        return Manifest(
            fps=spec.fps,
            inputs=self.inputs,
            sizes={key: spec.sizes[key] for key in self.inputs if key not in spec.cameras},
            camera_shapes={key: list(sample[key].shape[1:3]) for key in spec.cameras},
            image_size=list(spec.image_size),
            fit=spec.fit,
            reads_text=self.text_encoder is not None,
            profile=spec.profile.to_json(),
            robot_type=self.materials[0].dataset.info.robot_type,
            **self._particulars(),
        )

    def write_graphs(self, folder: Path, sample: Sample) -> None:
        example = {key: torch.tensor(values) for key, values in self._batch(sample).items() if key != TASK}
        if self.text_encoder is not None:
            example |= _write_text_encoder(self.text_encoder, folder)
        trace(self.model, example, [OUTPUT], folder / MODEL, free=dict.fromkeys(self.spec.cameras, _IMAGE_SIDES))

    def _batch(self, sample: Sample) -> dict[str, Any]:
        typed = {key: sample[key].astype("uint8" if key in self.spec.cameras else "float32") for key in self.inputs}
        return stack_windows([typed | {TASK: sample[TASK]}])

    def _scaling(self, scaled: bool) -> dict[str, Any]:
        return {"size": self.spec.image_size, "fit": self.spec.fit} if scaled else {}


class PolicySubject(Subject):
    def __init__(self, policy: Any, materials: Sequence[Material]) -> None:
        super().__init__(policy, materials)
        self.inputs, self.text_encoder = policy.inputs, self.model.network.text_encoder if policy.reads_text else None

    def samples(self, count: int, *, held_out: bool = False, scaled: bool = False) -> list[Sample]:
        """Each has the recorded chunk under TRUTH."""
        spec, samples = self.spec, []
        windows = self.inputs | {key: range(spec.horizon) for key in spec.actions}
        for sample in draw_samples(self.materials, windows, count, held_out, self._scaling(scaled)):
            truth = np.concatenate([sample.pop(key).reshape(spec.horizon, -1) for key in spec.actions], axis=1)
            samples.append(sample | {TRUTH: truth})
        return samples

    def _particulars(self) -> dict[str, Any]:
        spec = self.spec
        states = [key for key in self.inputs if key not in spec.cameras]
        ranges = measure_ranges(self.materials, [*states, *spec.actions])
        scale = np.concatenate([np.ptp(ranges[key], axis=0) for key in spec.actions])
        for key in states:
            # An angle that wraps can be anywhere on its circle, however little of it the data shows.
            turns = np.array(spec.periods(key))
            ranges[key] = np.where(turns > 0, np.outer([-0.5, 0.5], turns), ranges[key])
        return {
            "role": POLICY,
            "output_scale": np.where(scale > 0, scale, 1).tolist(),
            "outputs": [dataclasses.asdict(output) for output in spec.outputs],
            "horizon": spec.horizon,
            "state_ranges": {key: ranges[key].tolist() for key in states},
        }


class ClassifierSubject(Subject):
    def __init__(self, classifier: Any, materials: Sequence[Material]) -> None:
        super().__init__(classifier, materials)
        self.inputs = self.model.episode_inputs
        self.text_encoder = self.model.text_encoder if self.model.reads_text else None

    def samples(self, count: int, *, held_out: bool = False, scaled: bool = False) -> list[Sample]:
        episodes = draw_episodes(self.materials, -(-count // len(self.materials)), self.spec.states, held_out)
        return [pick_frames(each, self.inputs, self.model.cameras, **self._scaling(scaled)) for each in episodes]

    def _particulars(self) -> dict[str, Any]:
        return {"role": CLASSIFIER, "output_scale": [1.0]}


def load_subject(run: Path, data: str | None, profile: Path | None) -> Subject:
    if profile and not find_lerobot_folder(run):
        raise DeployError("--profile is for a lerobot folder; a run keeps the profile that it was trained with")
    if is_classifier(run):
        classifier = load_classifier(run)
        return ClassifierSubject(classifier, find_material(classifier.sources, data, None))
    policy = load_policy(run)
    return PolicySubject(policy, find_material(policy.sources, data, profile))


@torch.no_grad()
def _write_text_encoder(encoder: Any, folder: Path) -> dict[str, torch.Tensor]:
    """Returns an example of what it gives the model."""
    tokens = encoder.tokenizer.encode("pick up the block")
    example = {"input_ids": torch.tensor([tokens.ids]), "attention_mask": torch.tensor([tokens.attention_mask])}
    encoded = {TEXT + name: value for name, value in encoder(**example).items()}
    trace(encoder, example, list(encoded), folder / TEXT_MODEL, call=lambda module, ids: list(module(**ids).values()))
    (folder / TOKENIZER).write_text(encoder.tokenizer.to_str(), encoding="utf-8")
    return encoded
