"""From a checkpoint's config.json to a model of the same shape."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from droid_data import Profile
from droid_data.errors import CorruptDataError, DataError, UsageError
from safetensors import SafetensorError

from droid_policy.chunking.model import ChunkingModel
from droid_policy.chunking.spec import PolicySpec
from droid_policy.layers.resnet import DEPTHS
from droid_policy.layers.transformer import ACTIVATIONS
from droid_policy.lerobot_act.processor import ACTION, Processor
from droid_policy.lerobot_act.weights import STATES, copy_weights, read_tensors
from droid_policy.networks.act import Act

_PLACES = (".", "pretrained_model", "checkpoints/last/pretrained_model")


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
    states = [key for key in STATES if key in features]
    cameras = {key: tuple(each["shape"][1:]) for key, each in features.items() if each["type"] == "VISUAL"}
    before, after = Processor(folder, "policy_preprocessor"), Processor(folder, "policy_postprocessor")
    named = {key: before.recorded_as.get(key, key) for key in features}
    sizes = {key: features[key]["shape"][0] for key in (*states, ACTION)}
    spec = PolicySpec(
        Profile("generic"),
        fps=0.0,
        states=tuple(named[key] for key in states),
        actions=(ACTION,),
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
    copy_weights(network, read_tensors(folder / "model.safetensors"), states)
    each_state = [before.moments(key, features[key]) for key in states]
    statistics = {
        "state": {name: [value for each in each_state for value in each[name]] for name in ("mean", "std")},
        "action": after.moments(ACTION, features[ACTION], inverse=True),
        "ranges": {named[key]: found for key in sizes if (found := before.range(key))},
    }
    model = ChunkingModel(network, statistics)
    model.image_sizes = {named[key]: size for key, size in cameras.items()}
    return model
