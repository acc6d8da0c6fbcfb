"""Pre- and post-processing against closed forms, PyTorch's own resize, and the stream's pixels."""

import dataclasses
import json
import math

import numpy as np
import pytest
import torch
from droid_data import Part, Profile, Signal, open_dataset
from droid_policy.augment import Augmentation, random_shift
from droid_policy.chunking.coding import ActionOrigin, Normaliser, StateFeatures
from droid_policy.chunking.images import scale_images
from droid_policy.chunking.network import masked_mean
from droid_policy.chunking.spec import PolicySpec
from droid_policy.chunking.statistics import measure_statistics
from support import WRIST

POSE, JOINTS = "observation.state.cartesian_position", "observation.state.joint_positions"
ARM = Profile(
    "arm",
    {
        "state": Signal("joint_position", "deg", wraps=(1,), gripper=(2,)),
        "target": Signal("joint_position", "deg", wraps=(1,), gripper=(2,), target_of="state"),
        "speed": Signal("joint_velocity"),
    },
)
SPEC = PolicySpec(ARM, 10, ("state",), ("speed", "target"), {"state": 3, "target": 3, "speed": 2}, {}, 2, 4, (16, 16))


def test_state_history_becomes_differences_that_take_the_short_way_round():
    features = StateFeatures(SPEC)({"state": torch.tensor([[[5.0, 179, 0.2], [7, -150, 0.3]]])})
    np.testing.assert_allclose(features[0], [7, -0.5, 0.3, -math.sqrt(0.75), 2, 31, 0.1], atol=1e-5)


def test_only_the_arms_position_targets_are_relative():
    inputs = {"state": torch.tensor([[[0.0, 0, 0], [7, 170, 0.3]]])}
    assert ActionOrigin(SPEC)(inputs).tolist() == [[[0, 0, 7, 170, 0]]]
    assert not ActionOrigin(dataclasses.replace(SPEC, relative=False))(inputs).any()
    assert dataclasses.replace(SPEC, states=()).inputs == {"state": [0]}


def test_actions_survive_the_round_trip_across_the_wrap():
    normaliser = Normaliser([1, 2, 3, 4, 5], [2, 2, 2, 2, 2], SPEC.periods(*SPEC.actions))
    origin, action = torch.tensor([0, 0, 7, 170, 0.0]), torch.tensor([1, -400, 300, -170, 0.5])
    coded = normaliser(action - origin)
    assert coded[3] == (20 - 4) / 2
    np.testing.assert_allclose(normaliser.restore(coded, origin), action, atol=1e-4)


def test_padding_does_not_count_in_the_loss():
    errors = torch.tensor([[[1.0, 3], [math.nan, 50]], [[4, 4], [6, 6]]])
    assert masked_mean(errors, torch.tensor([[False, True], [False, False]])) == 4


@pytest.mark.parametrize("source", [(50, 88), (360, 640), (97, 31), (48, 64)])
def test_scaling_is_the_antialiased_triangle_filter(source):
    pixels = torch.randint(256, (2, *source, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    images = pixels.permute(0, 3, 1, 2) / 255
    expected = torch.nn.functional.interpolate(images, (48, 64), mode="bilinear", antialias=True)
    np.testing.assert_allclose(scale_images(pixels, (48, 64), "stretch"), expected, atol=2e-5)


@pytest.mark.parametrize(("fit", "size"), [("stretch", (32, 32)), ("letterbox", (40, 40)), ("letterbox", (25, 64))])
def test_scaling_in_the_model_agrees_with_the_reader(painted, fit, size):
    episode = open_dataset(painted.path).episode(0)
    ours = scale_images(torch.from_numpy(episode.frames(WRIST, [3])), size, fit).permute(0, 2, 3, 1).numpy()
    theirs = episode.frames(WRIST, [3], size=size, fit=fit) / 255
    assert np.abs(ours - theirs).mean() < 0.01
    for across in ((0, 1, 3), (0, 2, 3)):
        np.testing.assert_array_equal(ours.any(axis=across), theirs.any(axis=across))


def test_a_crop_is_a_shift_with_the_edges_extended():
    torch.manual_seed(0)
    pixels = torch.randint(256, (200, 6, 9, 3), dtype=torch.uint8)
    padded = np.pad(pixels, ((0, 0), (1, 1), (2, 2), (0, 0)), mode="edge")
    shifts = [
        [(top, left) for top in range(3) for left in range(5) if (whole[top : top + 6, left : left + 9] == crop).all()]
        for whole, crop in zip(padded, random_shift(pixels, 1, 2).numpy(), strict=True)
    ]
    assert all(shifts)
    assert len({each[0] for each in shifts}) == 15


def test_colour_changes_by_sample_and_keeps_the_hue():
    torch.manual_seed(0)
    red = torch.tensor([200, 60, 60], dtype=torch.uint8).expand(100, 4, 4, 3)
    images = Augmentation(colour=0.2).images(red)
    assert images[:, 0, 0, 0].std() > 0.05
    assert (images[:, 0] > 2 * images[:, 1]).all()
    assert 0 <= images.min() < images.max() <= 1
    np.testing.assert_allclose(Augmentation().images(red)[0, :, 0, 0], np.array([200, 60, 60]) / 255, rtol=1e-6)


def test_state_noise_spares_motion_and_dropout_hides_whole_samples():
    torch.manual_seed(0)
    ones, place = torch.ones(2000, 7), StateFeatures(SPEC).place
    noisy = Augmentation(state_noise=0.5).state(ones, place)
    np.testing.assert_allclose(noisy.std(0), [0.5, 0.5, 0, 0.5, 0, 0, 0], atol=0.03)
    shown = Augmentation(state_dropout=0.25).state(ones, place).sum(1)
    assert set(shown.tolist()) == {0, 7}
    assert (shown == 0).float().mean() == pytest.approx(0.25, abs=0.03)


def _statistics(dataset, actions, episodes):
    sizes = {key: feature.size for key, feature in dataset.features.items()}
    spec = PolicySpec(dataset.profile, 15, (JOINTS,), actions, sizes, {}, 2, 1, (16, 16))
    return measure_statistics(spec, [Part(dataset, episodes=episodes)])


def test_plain_statistics_are_the_datasets_and_derived_ones_the_training_episodes(painted):
    dataset = open_dataset(painted.path)
    found = _statistics(dataset, ("action.joint_velocity", "action.cartesian_position"), [0, 1])
    offsets = np.vstack([painted.values("action.cartesian_position", at) - painted.values(POSE, at) for at in (0, 1)])
    steps = np.vstack(
        [np.diff(painted.values(JOINTS, at), axis=0, prepend=painted.values(JOINTS, at)[:1]) for at in (0, 1)]
    )
    np.testing.assert_allclose(found["state"]["std"], [*dataset.stats[JOINTS]["std"], *steps.std(0)], rtol=1e-4)
    means = [*dataset.stats["action.joint_velocity"]["mean"], *offsets.mean(0)]
    np.testing.assert_allclose(found["action"]["mean"], means, atol=1e-5)


def test_absent_statistics_are_measured_and_a_constant_dimension_has_scale_one(painted, tmp_path):
    copy = painted.copy_to(tmp_path / "copy")
    constant = {"mean": [2.0] * 7, "std": [3e-4] * 7, "min": [2.0] * 7, "max": [2.0] * 7}
    (copy.path / "meta/stats.json").write_text(json.dumps({"action.joint_velocity": constant}))
    found = _statistics(open_dataset(copy.path), ("action.joint_velocity",), [2])
    np.testing.assert_allclose(found["state"]["mean"][:7], painted.values(JOINTS, 2).mean(0), atol=1e-5)
    assert found["action"]["std"] == [1] * 7
    assert _statistics(open_dataset(copy.path), ("action.joint_velocity",), [3])["state"]["std"] == [1] * 14
