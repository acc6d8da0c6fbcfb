"""A network between its pre- and post-processing: raw observations in, actions in dataset units out."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from droid_data.commands.text import plural
from torch import Tensor

from droid_policy.augment import Augmentation, draw_instructions
from droid_policy.chunking.coding import ActionOrigin, Normaliser, StateFeatures
from droid_policy.chunking.images import scale_images
from droid_policy.chunking.network import Network, Observation
from droid_policy.recipe import Batch, Model, Tensors

TEXT = "text."
"""The prefix of the inputs that come from `Network.encode_text`."""


class ChunkingModel(Model):
    def __init__(self, network: Network, statistics: Mapping[str, Any]) -> None:
        super().__init__()
        spec = network.spec
        self.network, self.spec, self.statistics = network, spec, dict(statistics)
        self.state_features, self.state_normaliser = StateFeatures(spec), Normaliser(**statistics["state"])
        self.action_origin, self.image_sizes = ActionOrigin(spec), dict.fromkeys(spec.cameras, spec.image_size)
        self.action_normaliser = Normaliser(**statistics["action"], periods=spec.periods(*spec.actions))

    def forward(self, inputs: Tensors) -> Tensor:
        """The whole path that is exported. States are (batch, frames, size), cameras (batch, 1, any, any, 3) uint8."""
        images = [scale_images(inputs[key][:, 0], size, self.spec.fit) for key, size in self.image_sizes.items()]
        chunk = self.network(self._observation(inputs, images, Augmentation()))
        return self.action_normaliser.restore(chunk.float(), self.action_origin(inputs))

    def losses(self, tensors: Tensors, augmentation: Augmentation) -> Tensors:
        images = [augmentation.images(tensors[key][:, 0]) for key in self.spec.cameras]
        actions = torch.cat([tensors[key] for key in self.spec.actions], dim=2)
        target = self.action_normaliser(actions - self.action_origin(tensors))
        return self.network.losses(self._observation(tensors, images, augmentation), target, tensors["padding"])

    def input_tensors(self, batch: Batch) -> Tensors:
        """What `forward` takes."""
        tensors = {key: self._tensor(key, batch[key]) for key in self.spec.inputs}
        if self.network.reads_text:
            text = self.network.encode_text(draw_instructions(self.spec.profile, batch["task"], self.training))
            tensors |= {TEXT + name: value for name, value in text.items()}
        return tensors

    def tensors(self, batch: Batch) -> Tensors:
        actions = {key: self._tensor(key, batch[key]) for key in self.spec.actions}
        padding = self._tensor("padding", batch[f"{self.spec.actions[0]}_is_pad"])
        return self.input_tensors(batch) | actions | {"padding": padding}

    def describe(self) -> dict[str, Any]:
        return {"spec": self.spec.to_plain(), "statistics": self.statistics, "network": self.network.options}

    def summary(self) -> dict[str, str]:
        spec = self.spec
        states, views = ", ".join(spec.states), ", ".join(" or ".join(views) for views in spec.cameras.values())
        actions = ", ".join(key + " (relative to the state)" * (key in spec.anchors) for key in spec.actions)
        return {
            "state": f"{states}; {plural(spec.history, 'frame')}" if states else "none",
            "cameras": f"{views}; {spec.image_size[0]}x{spec.image_size[1]}" if views else "none",
            "action": f"{actions}; {plural(spec.horizon, 'step')}",
        }

    def learning_rate_scale(self, parameter: str) -> float:
        return self.network.learning_rate_scale(parameter.removeprefix("network."))

    def _observation(self, inputs: Tensors, images: list[Tensor], augmentation: Augmentation) -> Observation:
        state = None
        if self.spec.states:
            state = augmentation.state(self.state_normaliser(self.state_features(inputs)), self.state_features.place)
        text = {key.removeprefix(TEXT): value for key, value in inputs.items() if key.startswith(TEXT)}
        return Observation(state, images, text)

    def _tensor(self, key: str, values: np.ndarray) -> Tensor:
        if key in self.spec.sizes:
            values = values.astype(np.float32, copy=False).reshape(len(values), -1, self.spec.sizes[key])
        # torch takes neither read-only arrays nor reversed ones, such as a BGR image flipped to RGB.
        tensor = torch.from_numpy(np.require(values, requirements=("C", "W")))
        return tensor.to(self.action_normaliser.mean.device, non_blocking=torch.cuda.is_initialized())
