"""lerobot's tensors under our layers' names."""

import re
from collections.abc import Mapping
from pathlib import Path

from droid_data.errors import MissingFileError
from safetensors.torch import load_file
from torch import Tensor

from droid_policy.layers.resnet import ResNet
from droid_policy.networks.act import Act

STATES = ("observation.state", "observation.environment_state")
_NORM = ("weight", "bias", "running_mean", "running_var")
_NAMES = {
    r"^encoder_latent_input_proj": "latent",
    r"^encoder_1d_feature_pos_embed\.weight": "positions",
    r"^encoder_img_feat_input_proj": "cells",
    r"^decoder_pos_embed\.weight": "decoder.positions",
    r"^action_head": "head",
    r"layers\.(\d+)\.self_attn": r"attend.\1.attention",
    r"layers\.(\d+)\.multihead_attn": r"consult.\1.attention",
    r"layers\.(\d+)\.linear1": r"feed.\1.widen",
    r"layers\.(\d+)\.linear2": r"feed.\1.narrow",
    r"layers\.(\d+)\.norm1": r"attend.\1.norm",
    r"^decoder\.layers\.(\d+)\.norm2": r"decoder.consult.\1.norm",
    r"layers\.(\d+)\.norm[23]": r"feed.\1.norm",
    r"out_proj": "out",
}


def read_tensors(file: Path) -> dict[str, Tensor]:
    if not file.is_file():
        raise MissingFileError(f"{file} is missing")
    return load_file(file)


def copy_weights(network: Act, saved: Mapping[str, Tensor], states: list[str]) -> None:
    weights = {name.removeprefix("model."): tensor.float() for name, tensor in saved.items()}
    if isinstance(network.backbone, ResNet):
        names = [("conv1", "bn1")]
        for stage, depth in enumerate(network.options["backbone"]["resnet"], 1):
            for block in (f"layer{stage}.{number}" for number in range(depth)):
                pairs = (("conv1", "bn1"), ("conv2", "bn2"), ("downsample.0", "downsample.1"))
                names += [
                    (f"{block}.{a}", f"{block}.{b}") for a, b in pairs if f"backbone.{block}.{a}.weight" in weights
                ]
        for layer, (conv, norm) in zip(network.backbone.convolutions(), names, strict=True):
            layer.adopt(weights[f"backbone.{conv}.weight"], *(weights[f"backbone.{norm}.{each}"] for each in _NORM))

    kinds = dict(zip(STATES, ("robot", "env"), strict=True))
    renames = _NAMES | {f"^encoder_{kinds[key]}_state_input_proj": f"state.{at}" for at, key in enumerate(states)}
    trunk: dict[str, Tensor] = {}
    for name, tensor in weights.items():
        if name.startswith(("backbone.", "vae_encoder")):  # the CVAE's encoder plays no part in inference
            continue
        for pattern, replacement in renames.items():
            name = re.sub(pattern, replacement, name)
        if "in_proj_" in name:
            parts = zip(("query.", "key.", "value."), tensor.chunk(3), strict=True)
            trunk |= {name.replace("in_proj_", role): part for role, part in parts}
        else:
            trunk[name] = tensor.flatten(1) if tensor.ndim == 4 else tensor
    network.trunk.load_state_dict(trunk)
