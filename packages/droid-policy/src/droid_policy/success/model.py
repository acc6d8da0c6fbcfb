"""From an episode's raw values to the probability of success."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from droid_policy.augment import Augmentation, draw_instructions
from droid_policy.chunking.coding import Normaliser, StateFeatures
from droid_policy.chunking.images import scale_images
from droid_policy.chunking.model import TEXT
from droid_policy.chunking.spec import PolicySpec
from droid_policy.layers.text_encoder import TextEncoder
from droid_policy.recipe import Batch, Model, Tensors
from droid_policy.success.judges import FrameEncoder, InstructionJudge, TrajectoryJudge
from droid_policy.success.outcomes import Shortcuts

# Every episode gives the same number of moments, so its length is no input.
MOMENTS = np.linspace(0, 1, 64).tolist()
KEY_FRAMES = [0.0, 0.45, 0.6, 0.75, 0.9, 1.0]


def episode_inputs(spec: PolicySpec) -> dict[str, list[float]]:
    """For each feature, the frames that are read, as fractions of the way from an episode's first to its last."""
    return dict.fromkeys(spec.states, MOMENTS) | dict.fromkeys(spec.cameras, KEY_FRAMES)


class SuccessModel(Model):
    """Each judge learns by itself. Their verdicts are weighed on episodes that none of them learnt from."""

    weights: Tensor
    bias: Tensor

    def __init__(self, description: Mapping[str, Any], fetched: TextEncoder | None = None) -> None:
        super().__init__()
        self._description = dict(description)
        self.spec = spec = PolicySpec.from_plain(description["spec"])
        self.episode_inputs, self.cameras, self.fps = episode_inputs(spec), list(spec.cameras), spec.fps
        self.shortcuts, self.reads_text = Shortcuts(**description["shortcuts"]), bool(description["text_encoder"])
        self.state_features, self.state_normaliser = StateFeatures(spec), Normaliser(**description["statistics"])
        if spec.states:
            self.trajectory = TrajectoryJudge(self.state_features.size)
        if spec.cameras:
            self.frames = nn.ModuleList(FrameEncoder() for _ in spec.cameras)
            self.scene = nn.Linear(FrameEncoder.size * len(spec.cameras), 1)
        if self.reads_text:
            self.text_encoder = fetched or TextEncoder.rebuild(**description["text_encoder"])
            self.instruction = InstructionJudge(self.text_encoder.size, self.scene.in_features)
            self._empty_length = max(sum(self.text_encoder.tokenizer.encode("").attention_mask), 1)
        judges = bool(spec.states) + bool(spec.cameras) + self.reads_text
        self.register_buffer("weights", torch.ones(judges))
        self.register_buffer("bias", torch.tensor(self.shortcuts.overall))

    def forward(self, inputs: Tensors) -> Tensor:
        """Probabilities, (batch,). States are (batch, moments, size), cameras (batch, frames, any, any, 3) uint8."""
        return (self.evidence(inputs) @ self.weights + self.bias).sigmoid()

    def evidence(self, inputs: Tensors) -> Tensor:
        """Each judge's log probability of success, (batch, judges). In their sum, any one of them can object."""
        images = [scale_images(inputs[key].flatten(0, 1), self.spec.image_size, self.spec.fit) for key in self.cameras]
        logits = self._judge(inputs, images, Augmentation())
        if self.reads_text:
            # With no instruction there is nothing to disobey.
            own = (logits["instruction"] * torch.eye(logits["instruction"].shape[0], device=self.bias.device)).sum(1)
            logits["instruction"] = torch.where(inputs[TEXT + "mask"].sum(1) > self._empty_length, own, 20.0)
        return -functional.softplus(-torch.stack([each.float() for each in logits.values()], dim=1))

    def losses(self, tensors: Tensors, augmentation: Augmentation) -> Tensors:
        images = [augmentation.images(tensors[key].flatten(0, 1)) for key in self.cameras]
        logits, succeeded = self._judge(tensors, images, augmentation), tensors["succeeded"]
        pairs = logits.pop("instruction", None)
        losses = {
            name: functional.binary_cross_entropy_with_logits(each.float() + tensors["offset"], succeeded)
            for name, each in logits.items()
        }
        if pairs is not None:
            # A success fits its own instruction and no other's, which gives far more examples than the failures do.
            same = (tensors["task"][:, None] == tensors["task"]).float()
            errors = functional.binary_cross_entropy_with_logits(pairs.float(), same, reduction="none")
            sides = [side * succeeded[:, None] for side in (same, 1 - same)]
            losses["instruction"] = torch.stack(
                [(errors * side).sum() / side.sum().clamp(min=1) for side in sides]
            ).sum()
        return {"loss": torch.stack(list(losses.values())).sum(), **losses}

    def input_tensors(self, batch: Batch) -> Tensors:
        """What `forward` takes."""
        tensors = {key: torch.from_numpy(batch[key]).to(self.bias.device) for key in self.episode_inputs}
        if self.reads_text:
            instructions = draw_instructions(self.spec.profile, batch["task"], self.training)
            tensors |= {TEXT + name: value for name, value in self.text_encoder.encode(instructions).items()}
        return tensors

    def tensors(self, batch: Batch) -> Tensors:
        arrays = {name: batch[name] for name in ("succeeded", "offset")}
        arrays["task"] = np.unique(batch["task"], return_inverse=True)[1]
        targets = {
            name: torch.tensor(each, dtype=torch.float32, device=self.bias.device) for name, each in arrays.items()
        }
        return self.input_tensors(batch) | targets

    def describe(self) -> dict[str, Any]:
        return self._description

    def summary(self) -> dict[str, str]:
        return {
            "state": f"{', '.join(self.spec.states)}; {len(MOMENTS)} moments" if self.spec.states else "none",
            "cameras": f"{', '.join(self.cameras)}; {len(KEY_FRAMES)} key frames" if self.cameras else "none",
            "text": "compared with the key frames" if self.reads_text else "not read",
        }

    def _judge(self, inputs: Tensors, images: list[Tensor], augmentation: Augmentation) -> Tensors:
        logits = {}
        if self.spec.states:
            moments = {key: inputs[key].flatten(0, 1)[:, None] for key in self.spec.states}
            states = self.state_normaliser(self.state_features(moments)).unflatten(0, (-1, len(MOMENTS)))
            if augmentation.state_noise:  # the whole path moves, as if the task were elsewhere on the table
                states = states + augmentation.state_noise * self.state_features.place * torch.randn_like(states[:, :1])
            logits["trajectory"] = self.trajectory(states)
        if images:
            seen = torch.cat(
                [encode(each, len(KEY_FRAMES)) for encode, each in zip(self.frames, images, strict=True)], 1
            )
            logits["key_frames"] = self.scene(seen)[:, 0]
            if self.reads_text:
                logits["instruction"] = self.instruction(seen, inputs[TEXT + "tokens"], inputs[TEXT + "mask"])
        return logits
