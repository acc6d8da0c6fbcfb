"""A lerobot ACT checkpoint, as one of our models."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from droid_data import Profile
from droid_data.errors import CorruptDataError, DataError, MissingFileError, UsageError
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from droid_policy.chunking.model import ChunkingModel
from droid_policy.chunking.spec import PolicySpec
from droid_policy.layers.resnet import DEPTHS, ResNet
from droid_policy.layers.transformer import ACTIVATIONS
from droid_policy.networks.act import Act

_STATES, _ACTION = ("observation.state", "observation.environment_state"), "action"
_PLACES = (".", "pretrained_model", "checkpoints/last/pretrained_model")
_PLAIN_STEPS = ("rename_observations_processor", "to_batch_processor", "device_processor")
_RANGES = {"MIN_MAX": ("min", "max"), "QUANTILES": ("q01", "q99"), "QUANTILE10": ("q10", "q90")}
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


def find_lerobot_folder(path: Path) -> Path | None:
    """`path` may also be one of lerobot-train's checkpoints, or its whole output folder."""
    return next((path / place for place in _PLACES if (path / place / "config.json").is_file()), None)


def load_lerobot_act(folder: Path) -> ChunkingModel:
    """The folder says neither what the actions mean nor their rate, so the profile is generic and `fps` is 0."""
    try:
        config = json.loads((folder / "config.json").read_bytes())
        if config.get("type") != "act":
            raise UsageError(
                f"{folder} holds a {config.get('type') or 'non-lerobot'} model; only lerobot's ACT is read"
            )
        return _convert(folder, config)
    except DataError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, RuntimeError, SafetensorError) as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:160]}"
        raise CorruptDataError(f"{folder} is not a whole lerobot ACT checkpoint ({cause})") from error


def _convert(folder: Path, config: Mapping[str, Any]) -> ChunkingModel:
    for name, known in (("vision_backbone", DEPTHS), ("feedforward_activation", ACTIVATIONS)):
        if config[name] not in known:
            raise UsageError(f"{folder} has the {name} {config[name]}; these are read: {', '.join(known)}")
    features = config["input_features"] | config["output_features"]
    states = [key for key in _STATES if key in features]
    cameras = {key: tuple(each["shape"][1:]) for key, each in features.items() if each["type"] == "VISUAL"}
    before, after = _Processor(folder, "policy_preprocessor"), _Processor(folder, "policy_postprocessor")
    named = {key: before.recorded_as.get(key, key) for key in features}
    sizes = {key: features[key]["shape"][0] for key in (*states, _ACTION)}
    spec = PolicySpec(
        Profile("generic"),
        fps=0.0,
        states=tuple(named[key] for key in states),
        actions=(_ACTION,),
        sizes={named[key]: size for key, size in sizes.items()},
        cameras={named[key]: (named[key],) for key in cameras},
        history=1,
        horizon=config["chunk_size"],
        image_size=max(cameras.values(), default=Act.image_size),
        relative=False,
    )
    layer = {"width": config["dim_model"], "heads": config["n_heads"], "hidden": config["dim_feedforward"]}
    layer |= {"dropout": 0.0, "pre_norm": config["pre_norm"], "activation": config["feedforward_activation"]}
    network = Act(
        spec,
        sum(sizes[key] for key in states),
        size="base",
        layer=layer,
        depths={"posterior": 0, "encoder": config["n_encoder_layers"], "decoder": config["n_decoder_layers"]},
        latent=config["latent_dim"],
        backbone={"resnet": list(DEPTHS[config["vision_backbone"]])},
        pixels=[before.moments(key, features[key]) for key in cameras],
        state_parts=[sizes[key] for key in states],
    )
    _copy_weights(network, _tensors(folder / "model.safetensors"), states)
    each_state = [before.moments(key, features[key]) for key in states]
    statistics = {
        "state": {name: [value for each in each_state for value in each[name]] for name in ("mean", "std")},
        "action": after.moments(_ACTION, features[_ACTION], inverse=True),
        "ranges": {named[key]: found for key in sizes if (found := before.range(key))},
    }
    model = ChunkingModel(network, statistics)
    model.image_sizes = {named[key]: size for key, size in cameras.items()}
    return model


class _Processor:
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
        self._stats = _tensors(folder / Path(step["state_file"]).name) if "state_file" in step else {}

    def moments(self, key: str, feature: Mapping[str, Any], inverse: bool = False) -> dict[str, list[float]]:
        """Every mode of lerobot's, as the mean to subtract and the std to divide by."""
        mode, size, epsilon = self._config["norm_map"].get(feature["type"]), feature["shape"][0], self._config["eps"]
        chosen = None if inverse or key == _ACTION else self._config.get("normalize_observation_keys")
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


def _tensors(file: Path) -> dict[str, Tensor]:
    if not file.is_file():
        raise MissingFileError(f"{file} is missing")
    return load_file(file)


def _copy_weights(network: Act, saved: Mapping[str, Tensor], states: list[str]) -> None:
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

    kinds = dict(zip(_STATES, ("robot", "env"), strict=True))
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
