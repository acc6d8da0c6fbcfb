import dataclasses
import itertools
import shutil

import numpy as np
import pytest
import torch
from droid_data import DataError, Part, open_dataset
from droid_policy import Runtime, TrainConfig, load_checkpoint, load_policy, train
from droid_policy.augment import Augmentation
from droid_policy.layers import text_encoder
from droid_policy.layers.text_encoder import DEFAULT_TEXT_ENCODER, TextEncoder
from droid_policy.networks import act, vla
from droid_policy.settings import Scale
from support.pretrained import make_text_encoder
from support.swatches import CAMERA, COLOURS, STATE, draw_swatches, write_swatches

QUICK = Runtime(device="cpu", validations=0)
PAIRS = list(itertools.permutations(COLOURS, 2))


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return make_text_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="module")
def run(encoder, tmp_path_factory):
    """Its text encoder's folder is gone by the time it is loaded."""
    folder = tmp_path_factory.mktemp("vla")
    dataset = open_dataset(write_swatches(folder / "data", PAIRS, frames=150))
    copy = shutil.copytree(encoder, folder / "encoder")
    config = TrainConfig("vla", horizon=1, image_size=(32, 32), steps=250, batch_size=32, folds=0, crop=0, colour=0)
    train([dataset], folder / "run", dataclasses.replace(config, text_encoder=str(copy)), QUICK)
    shutil.rmtree(copy)
    return folder / "run"


def _observation(image, task):
    return {CAMERA: image[None], STATE: np.zeros((1, 2)), "task": task}


@pytest.mark.parametrize("verb", ["put", "drop"])
def test_it_points_at_the_colour_named_first_even_with_a_new_verb(run, hub, verb):
    policy, rng, hits = load_policy(run), np.random.default_rng(1), []
    for first, second in PAIRS * 5:
        image, places = draw_swatches(rng)
        aim = policy.predict(_observation(image, f"{verb} the {first} block on the {second} block"))[0]
        hits.append(min(places, key=lambda name: np.linalg.norm(places[name] - aim)) == first)
    assert np.mean(hits) >= 0.9


def test_the_text_encoder_stays_frozen(run, encoder):
    before, after = TextEncoder.fetch(encoder).state_dict(), load_policy(run).model.network.text_encoder.state_dict()
    assert before.keys() == after.keys() and all(torch.equal(before[name], after[name]) for name in before)


def test_an_action_does_not_depend_on_padding(run):
    policy, image = load_policy(run), draw_swatches(np.random.default_rng(0))[0]
    tasks = ["put the red block", "", "move the blue block to the left , on the red block in the bowl ☃"]
    batch = {CAMERA: np.stack([image[None]] * 3), STATE: np.zeros((3, 1, 2)), "task": tasks}
    alone = [policy.predict(_observation(image, task)) for task in tasks]
    np.testing.assert_allclose(policy.predict_batch(batch), alone, atol=1e-5)

    module = policy.model.network.text_encoder
    encodings = module.tokenizer.encode_batch(tasks)
    text = module(
        torch.tensor([each.ids for each in encodings]), torch.tensor([each.attention_mask for each in encodings])
    )
    inputs = policy.model.input_tensors(batch) | {f"text.{name}": value for name, value in text.items()}
    np.testing.assert_allclose(policy.model(inputs).detach(), alone, atol=1e-5)


def test_a_missing_or_endless_instruction_is_refused(run):
    policy, observation = load_policy(run), _observation(np.zeros((32, 32, 3), np.uint8), "red " * 200)
    with pytest.raises(DataError, match="at most 128 tokens"):
        policy.predict(observation)
    del observation["task"]
    with pytest.raises(DataError, match="lacks task"):
        policy.predict(observation)


def test_every_paraphrase_is_drawn_and_read_once_and_silent_episodes_are_left_out(
    painted, encoder, tmp_path, monkeypatch
):
    drawn, read, encode, original = [], [], TextEncoder.encode, TextEncoder._read
    monkeypatch.setattr(TextEncoder, "encode", lambda self, texts: drawn.extend(texts) or encode(self, texts))
    monkeypatch.setattr(
        TextEncoder, "_read", lambda self, texts, dtype: read.extend(texts) or original(self, texts, dtype)
    )
    config = TrainConfig("vla", cameras=(), text_encoder=encoder, steps=20, batch_size=32, folds=0)
    train([open_dataset(painted.path)], tmp_path, config, QUICK)
    expected = {each.strip() for task in painted.tasks for each in task.split("|")} - {""}
    assert set(drawn) == expected and sorted(read) == sorted(expected)
    assert load_checkpoint(tmp_path).sources[0].training == [each for each in range(24) if each % 8 != 7]


def test_the_store_forgets_the_oldest_instruction_first(encoder, monkeypatch):
    module = TextEncoder.fetch(encoder).eval()
    monkeypatch.setattr(text_encoder, "_STORE_BYTES", 2 * 2 * module.size * 4)
    for word in ("red", "green", "red", "blue"):
        module.encode([word])
    assert [word for word, _ in module._store] == ["red", "blue"]


@pytest.mark.parametrize("size", ["small", "base"])
def test_film_starts_as_the_identity_and_every_weight_learns(painted, encoder, monkeypatch, size):
    monkeypatch.setitem(act.SIZES["base"], "layer", act.SIZES["base"]["layer"] | {"width": 16, "hidden": 16})
    parts = [vla.RECIPE.usable(Part(open_dataset(painted.path)))]
    config = TrainConfig("vla", size=size, backbone="none", text_encoder=encoder, image_size=(32, 32))
    model = vla.RECIPE.create(config, parts, Scale(24, 700, accelerated=False))
    network, images = model.network, torch.rand(2, 3, 32, 32)
    first, second = (
        network.backbone(network.eyes[0](images), torch.randn(2, network.pool.condition_size)) for _ in range(2)
    )
    assert torch.equal(first, second)
    batch = next(iter(vla.RECIPE.batches(model, parts, batch_size=2)))
    model.losses(model.tensors(batch), Augmentation())["loss"].backward()
    assert not [name for name, each in model.named_parameters() if each.requires_grad and each.grad is None]


def test_a_resumed_run_ends_with_the_same_weights(painted, encoder, tmp_path):
    def interrupt(step):
        if step.number == 11:
            raise KeyboardInterrupt

    sources, runtime = [open_dataset(painted.path)], dataclasses.replace(QUICK, checkpoint_minutes=0)
    config = TrainConfig("vla", text_encoder=encoder, image_size=(32, 32), steps=14, batch_size=8)
    train(sources, tmp_path / "whole", config, runtime)
    with pytest.raises(KeyboardInterrupt):
        train(sources, tmp_path / "broken", config, runtime, on_step=interrupt)
    train(sources, tmp_path / "broken", config, runtime, resume=True)
    whole, resumed = (load_checkpoint(tmp_path / name).weights for name in ("whole", "broken"))
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)


def test_a_folder_with_no_tokenizer_is_refused(encoder, tmp_path):
    shutil.copytree(encoder, tmp_path / "bare", ignore=shutil.ignore_patterns("tokenizer*"))
    with pytest.raises(DataError, match=r"--text-encoder .* cannot be used"):
        TextEncoder.fetch(str(tmp_path / "bare"))
    with pytest.raises(DataError, match="is not a folder"):
        TextEncoder.fetch(str(tmp_path / "absent"))


def test_the_default_encoder_is_rebuilt_whole_and_reads_alike_in_any_company():
    fetched = TextEncoder.fetch(DEFAULT_TEXT_ENCODER)
    rebuilt = TextEncoder.rebuild(**fetched.describe())
    rebuilt.load_state_dict(fetched.state_dict())
    sentences = [
        "Put the marker in the cup",
        "Open the drawer, then take the crimson towel out of it",
        "put a pen in the cup",
    ]
    alone, together = fetched.encode(sentences[:1])["tokens"][0], rebuilt.encode(sentences)["tokens"][0]
    assert alone.shape == (8, 384) and torch.equal(alone, together[:8])
