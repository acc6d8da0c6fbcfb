import dataclasses

import numpy as np
import pytest
import torch
from droid_data import DataError, Part, open_dataset
from droid_policy import Runtime, TrainConfig, load_checkpoint, load_policy, train
from droid_policy.layers.backbones import adopt_weights, build_backbone, fetch_backbone
from droid_policy.layers.keypoints import Keypoints
from droid_policy.layers.transformer import Dropout, Encoder, LayerShape
from droid_policy.networks import act
from droid_policy.settings import Scale
from droid_policy.training.run_folder import read_metrics
from support import EXTERIOR_1, WRIST
from support.pretrained import make_backbone

QUICK = Runtime(device="cpu", validations=0)
TINY = TrainConfig("act", image_size=(32, 32), steps=2, batch_size=4)
SHAPE = LayerShape(width=16, heads=2, hidden=24, dropout=0.0, pre_norm=False, activation="relu")


def test_the_default_on_a_cpu_is_small_and_looks_through_both_cameras(painted, tmp_path):
    train([open_dataset(painted.path)], tmp_path, TrainConfig("act", steps=10, batch_size=8), QUICK)
    policy = load_policy(tmp_path)
    assert policy.cameras == [EXTERIOR_1, WRIST] and policy.horizon == 8 and not policy.reads_text
    assert sum(each.numel() for each in policy.model.parameters()) < 2e6
    for record in read_metrics(tmp_path):
        assert record["loss"] == pytest.approx(record["l1"] + 10 * record["kl"], rel=1e-4)


def test_base_has_the_published_size(painted):
    config = TrainConfig("act", backbone="none", horizon=100)
    model = act.RECIPE.create(config, [Part(open_dataset(painted.path))], Scale(24, 700, accelerated=True))
    assert round(sum(each.numel() for each in model.parameters()) / 1e6) == 52
    assert model.spec.image_size == (224, 224)


@pytest.fixture
def narrow_base(monkeypatch):
    monkeypatch.setitem(act.SIZES["base"], "layer", vars(SHAPE) | {"dropout": 0.1})


@pytest.mark.parametrize("size", ["small", "base"])
@pytest.mark.parametrize("without", ["state", "cameras"])
def test_either_input_may_be_absent(painted, tmp_path, narrow_base, size, without):
    dataset = open_dataset(painted.path)
    train([dataset], tmp_path, dataclasses.replace(TINY, size=size, backbone="none", **{without: ()}), QUICK)
    policy = load_policy(tmp_path)
    batch = next(iter(dataset.stream(policy.inputs, batch_size=3)))
    chunks = policy.predict_batch(batch)
    assert chunks.shape == (3, policy.horizon, 8) and np.isfinite(chunks).all()
    np.testing.assert_array_equal(chunks, policy.predict_batch(batch))  # the latent is zero, and nothing drops out


@pytest.mark.parametrize("kind", ["resnet", "bottleneck", "dinov2"])
def test_a_pretrained_backbone_starts_with_its_own_features(tmp_path, kind):
    description, pixels, original = fetch_backbone(make_backbone(tmp_path, kind))
    ours, images = build_backbone(description, condition_size=5).train(), torch.randn(2, 3, 64, 48)
    adopt_weights(ours, original)
    assert ("resnet" in description) == (kind == "resnet") and pixels["mean"] == [0.4, 0.5, 0.6]
    expected = original(images).feature_maps[-1]
    torch.testing.assert_close(ours(images, torch.randn(2, 5)), expected, atol=1e-4, rtol=1e-4)

    ours(images, torch.randn(2, 5)).square().sum().backward()
    assert all(each.grad is not None for each in ours.parameters() if each.requires_grad)
    assert all(each.grad.any() for name, each in ours.named_parameters() if "film" in name)


def test_a_pretrained_backbone_is_in_the_checkpoint_and_learns_slowly(painted, tmp_path, narrow_base):
    folder = make_backbone(tmp_path / "dino", "dinov2")
    original = fetch_backbone(folder)[2].state_dict()
    train([open_dataset(painted.path)], tmp_path / "run", dataclasses.replace(TINY, backbone=folder, steps=20), QUICK)
    (tmp_path / "dino").rename(tmp_path / "gone")
    weights = load_checkpoint(tmp_path / "run").model().network.backbone.model.state_dict()
    assert 0 < max((weights[name] - original[name]).abs().max() for name in original) < 20 * 1e-5


def test_an_unknown_backbone_is_named(painted, tmp_path):
    with pytest.raises(DataError, match=r"--backbone .* cannot be used") as caught:
        train([open_dataset(painted.path)], tmp_path / "run", dataclasses.replace(TINY, backbone=str(tmp_path)), QUICK)
    assert "\n" not in str(caught.value)


def test_weights_that_do_not_fit_are_refused(painted, tmp_path):
    train([open_dataset(painted.path)], tmp_path, dataclasses.replace(TINY, cameras=()), QUICK)
    dataclasses.replace(load_checkpoint(tmp_path), weights={}).save(tmp_path / "checkpoint.pt")
    with pytest.raises(DataError, match="does not fit the act model"):
        load_policy(tmp_path)


def test_flags_of_other_policies_are_refused(painted, tmp_path):
    for config in (TrainConfig("mlp", size="base"), TrainConfig("act", text_encoder="any")):
        with pytest.raises(DataError, match="does not apply"):
            train([open_dataset(painted.path)], tmp_path, config, QUICK)


def test_the_encoder_is_torchs_own_and_ignores_padding():
    ours, theirs = Encoder(SHAPE, 1), torch.nn.TransformerEncoderLayer(16, 2, 24, dropout=0.0, batch_first=True)
    attention, feed = ours.attend[0].attention, ours.feed[0]
    with torch.no_grad():
        theirs.self_attn.in_proj_weight.copy_(
            torch.cat([attention.query.weight, attention.key.weight, attention.value.weight])
        )
    theirs.self_attn.out_proj, theirs.linear1, theirs.linear2 = attention.out, feed.widen, feed.narrow
    tokens, visible = torch.randn(2, 5, 16), torch.arange(5) < torch.tensor([[3], [5]])
    expected = theirs(tokens, src_key_padding_mask=~visible)
    torch.testing.assert_close(ours(tokens, torch.zeros(16), visible), expected)
    torch.testing.assert_close(ours(tokens, torch.zeros(16), visible, count=1), expected[:, :1])


def test_dropout_drops_its_share_independently_and_keeps_the_mean():
    torch.manual_seed(0)
    values = Dropout(0.1)(torch.ones(100_001, 4))
    assert values.unique().tolist() == pytest.approx([0, 1 / 0.9])
    np.testing.assert_allclose((values == 0).float().mean(0), 0.1, atol=0.004)
    np.testing.assert_allclose(values.T.corrcoef(), np.eye(4), atol=0.015)


def test_keypoints_give_a_patchs_place_and_direction():
    keypoints, maps = Keypoints(1, 1, None), torch.zeros(2, 1, 9, 9)
    torch.nn.init.constant_(keypoints.detectors, 50)
    maps[0, 0, 2, 5:8] = maps[1, 0, 5:8, 2] = 1
    (x, y, _, flat, skew), (_, _, _, upright, _) = keypoints(maps, None).tolist()
    assert (x / 3, y / 3, skew) == pytest.approx((0.5, -0.5, 0), abs=1e-4)
    assert flat == pytest.approx(-upright) and flat > 0.5
