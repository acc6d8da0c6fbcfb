import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from droid_data import DataError
from droid_policy import load_policy

NARROW = {"dim_model": 32, "n_heads": 4, "dim_feedforward": 48, "n_encoder_layers": 2, "n_vae_encoder_layers": 1}
VARIANTS = {
    "published": {},
    "altered": NARROW
    | {
        "pre_norm": True,
        "feedforward_activation": "gelu",
        "n_decoder_layers": 3,
        "vision_backbone": "resnet34",
        "environment": True,
        "wide": 100,
        "modes": {"VISUAL": "IDENTITY", "STATE": "QUANTILES", "ENV": "MEAN_STD", "ACTION": "MIN_MAX"},
    },
    "blind": NARROW | {"cameras": [], "environment": True, "use_vae": False},
}


@pytest.fixture(scope="module")
def saved(peer_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lerobot")

    def save(variant):
        if not (folder / variant).exists():
            script = Path(__file__).with_name("peer_act.py")
            subprocess.run([peer_python, script, folder / variant, "72", json.dumps(VARIANTS[variant])], check=True)
        return folder / variant

    return save


@pytest.mark.peer
@pytest.mark.parametrize("variant", VARIANTS)
def test_actions_are_lerobots(saved, variant):
    oracle, policy = dict(np.load(saved(variant) / "oracle.npz")), load_policy(saved(variant))
    expected = oracle.pop("actions")
    assert policy.inputs == dict.fromkeys(oracle, [0]) and expected.std(axis=0).mean() > 1e-3  # noqa: RUF024
    np.testing.assert_allclose(policy.predict_batch(oracle), expected, atol=1e-4, rtol=0)


@pytest.mark.peer
@pytest.mark.parametrize(
    ("file", "old", "new", "said"),
    [
        ("policy_preprocessor.json", "to_batch_processor", "image_crop_resize_processor", "not supported"),
        ("policy_preprocessor.json", '"state_file"', '"lost"', "no statistics for observation.state"),
        ("config.json", '"n_encoder_layers": 2', '"n_encoder_layers": 3', "not a whole"),
    ],
)
def test_what_would_change_the_actions_is_refused(saved, tmp_path, file, old, new, said):
    folder = shutil.copytree(saved("blind"), tmp_path / "checkpoints/last/pretrained_model")
    (folder / file).write_text((folder / file).read_text().replace(old, new))
    with pytest.raises(DataError, match=said):
        load_policy(tmp_path)


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ('{"type": "diffusion"}', "diffusion model; only lerobot's ACT"),
        ('{"type": "act", "vision_backbone": "resnet101"}', "resnet18, resnet34"),
        ('{"type": "act"', "not a whole lerobot ACT checkpoint"),
    ],
)
def test_other_folders_are_refused(tmp_path, config, said):
    (tmp_path / "config.json").write_text(config)
    with pytest.raises(DataError, match=said):
        load_policy(tmp_path)
