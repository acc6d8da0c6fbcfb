"""Vision backbones. Each maps normalised images, and an instruction's condition, to a feature map of `channels`."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from droid_policy.chunking.coding import Constants
from droid_policy.layers.film import Film
from droid_policy.layers.patches import PatchMixer
from droid_policy.layers.pretrained import build_model, describe_model, fetching
from droid_policy.layers.resnet import ResNet

IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
_RESNET_SHAPE = {"layer_type": "basic", "hidden_sizes": [64, 128, 256, 512], "downsample_in_first_stage": False}


class Pretrained(nn.Module):
    """Any backbone of transformers, with FiLM after each of its stages, or each layer of a vision transformer."""

    def __init__(self, model: Any, condition_size: int) -> None:
        super().__init__()
        self.model, self.channels = model.float().eval(), model.channels[-1]
        blocks = next(module for module in model.modules() if isinstance(module, nn.ModuleList))
        self._blocks, widths = list(blocks), model.num_features[-len(blocks) :]
        self.films = nn.ModuleList(Film(condition_size, width) for width in widths)
        # What comes after the last map that is read gets no gradient, which several processes would wait for.
        self(torch.zeros(1, 3, 64, 64), torch.zeros(1, condition_size)).sum().backward()
        for parameter in self.parameters():
            parameter.requires_grad_(parameter.grad is not None).grad = None

    def train(self, mode: bool = True) -> "Pretrained":
        self.training = mode  # the model's batch statistics stay frozen
        return self

    def forward(self, images: Tensor, condition: Tensor | None) -> Tensor:
        def modulate(film: nn.Module, block: nn.Module, inputs: Any, output: Any) -> Any:
            return (film(output[0], condition), *output[1:]) if isinstance(output, tuple) else film(output, condition)

        pairs = zip(self._blocks, self.films, strict=True)
        # Ahead of the hooks with which transformers collects the blocks' outputs.
        hooks = [block.register_forward_hook(functools.partial(modulate, film), prepend=True) for block, film in pairs]
        try:
            return self.model(images).feature_maps[-1]
        finally:
            for hook in hooks:
                hook.remove()


class PixelNormaliser(Constants):
    gain: Tensor
    shift: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        gain = 1 / torch.tensor(std)[:, None, None]
        self.keep(gain=gain, shift=-torch.tensor(mean)[:, None, None] * gain)

    def forward(self, images: Tensor) -> Tensor:
        return torch.addcmul(self.shift, images, self.gain)


def build_backbone(description: Mapping[str, Any], condition_size: int) -> PatchMixer | ResNet | Pretrained:
    """From {"patches": channels}, {"resnet": depths} or {"transformers": configuration}, with random weights."""
    if "patches" in description:
        return PatchMixer(description["patches"], condition_size)
    if "resnet" in description:
        return ResNet(description["resnet"], condition_size)
    return Pretrained(build_model(description["transformers"], "AutoBackbone"), condition_size)


def fetch_backbone(name: str) -> tuple[dict[str, Any], dict[str, list[float]], Any]:
    """Its description, the pixel statistics that it expects, and the model for `adopt_weights`."""
    import transformers

    with fetching("--backbone", name) as source:
        # AutoBackbone.from_pretrained asks the Hub about every name, so it fails on a folder and offline.
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
        if type(config) not in transformers.MODEL_FOR_BACKBONE_MAPPING:
            raise ValueError(f"transformers has no backbone for {config.model_type}; try facebook/dinov2-small")
        kind: Any = transformers.MODEL_FOR_BACKBONE_MAPPING[type(config)]
        model = kind.from_pretrained(source)
        processor, _ = transformers.ImageProcessingMixin.get_image_processor_dict(source)
    pixels = {name: list(processor.get(f"image_{name}") or default) for name, default in IMAGENET.items()}
    if config.model_type == "resnet" and all(getattr(config, key) == value for key, value in _RESNET_SHAPE.items()):
        return {"resnet": list(config.depths)}, pixels, model
    return {"transformers": describe_model(model)}, pixels, model


def adopt_weights(backbone: nn.Module, model: Any) -> None:
    if not isinstance(backbone, ResNet):
        backbone.get_submodule("model").load_state_dict(model.state_dict())
        return
    blocks = [block for stage in model.encoder.stages for block in stage.layers]
    layers = [model.embedder.embedder, *(each for block in blocks for each in (*block.layer, block.shortcut))]
    layers = [each for each in layers if not isinstance(each, nn.Identity)]
    for ours, theirs in zip(backbone.convolutions(), layers, strict=True):
        norm = theirs.normalization
        ours.adopt(theirs.convolution.weight, norm.weight, norm.bias, norm.running_mean, norm.running_var)
