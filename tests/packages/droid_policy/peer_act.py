"""Run by lerobot's Python: peer_act.py FOLDER IMAGE_SIDE CONFIG_JSON.

Saves a random ACT as lerobot-train would, and beside it `oracle.npz`: raw observations with lerobot's actions.
"""

import json
import sys

import numpy as np
import torch
from lerobot.configs.types import FeatureType, NormalizationMode, PolicyFeature
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.act.modeling_act import ACTPolicy
from lerobot.policies.factory import make_pre_post_processors

folder, side, options = sys.argv[1], int(sys.argv[2]), json.loads(sys.argv[3])
torch.manual_seed(0)
inputs = {"observation.state": PolicyFeature(FeatureType.STATE, (8,))}
if options.pop("environment", False):
    inputs["observation.environment_state"] = PolicyFeature(FeatureType.ENV, (3,))
for camera in options.pop("cameras", ["wrist", "front"]):
    inputs[f"observation.images.{camera}"] = PolicyFeature(FeatureType.VISUAL, (3, side, options.get("wide", side)))
options.pop("wide", None)
outputs = {"action": PolicyFeature(FeatureType.ACTION, (8,))}
if modes := options.pop("modes", None):
    options["normalization_mapping"] = {kind: NormalizationMode(mode) for kind, mode in modes.items()}
options = {"chunk_size": 16, "n_action_steps": 8, "pretrained_backbone_weights": None, "device": "cpu"} | options
config = ACTConfig(input_features=inputs, output_features=outputs, **options)

stats = {}
for key, feature in (inputs | outputs).items():
    shape = (3, 1, 1) if feature.type == FeatureType.VISUAL else feature.shape
    mean, std = torch.rand(shape), 0.2 + torch.rand(shape)
    spreads = {"min": -3, "max": 2.5, "q01": -2, "q99": 2.2, "q10": -1, "q90": 1.2}
    stats[key] = {"mean": mean, "std": std} | {name: mean + spread * std for name, spread in spreads.items()}

policy = ACTPolicy(config).eval()
# Fresh norms and biases are ones and zeros, which would hide any that were mixed up.
for name, tensor in policy.state_dict().items():
    if tensor.ndim == 1:
        tensor += 0.2 * torch.rand_like(tensor) - 0.1 * ("running_var" not in name)
before, after = make_pre_post_processors(config, dataset_stats=stats)
for each in (policy, before, after):
    each.save_pretrained(folder)

raw, batch = {}, {}
for key, feature in inputs.items():
    if feature.type == FeatureType.VISUAL:
        raw[key] = torch.randint(256, (3, *feature.shape[1:], 3), dtype=torch.uint8)
        batch[key] = raw[key].permute(0, 3, 1, 2) / 255
    else:
        raw[key] = batch[key] = torch.randn(3, *feature.shape)
actions = after(policy.predict_action_chunk(before(batch)))
np.savez(f"{folder}/oracle.npz", actions=actions.numpy(), **{key: each[:, None].numpy() for key, each in raw.items()})
