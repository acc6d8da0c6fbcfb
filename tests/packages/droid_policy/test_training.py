import dataclasses
import math
import shutil
import sys

import numpy as np
import pytest
import torch
from droid_data import DataError, Part, open_dataset
from droid_policy import Runtime, TrainConfig, load_checkpoint, load_policy, train
from droid_policy.chunking.model import ChunkingModel
from droid_policy.chunking.recipe import ChunkingRecipe
from droid_policy.networks.mlp import Mlp
from droid_policy.presets import with_preset
from droid_policy.registry import POLICIES
from droid_policy.sources import trained_episodes
from droid_policy.training.run_folder import read_metrics
from support import EXTERIOR_1, WRIST, read_ids
from support.recording import record_fixed_length

JOINTS = "observation.state.joint_positions"
BLIND = TrainConfig(cameras=(), steps=12, batch_size=32)
SIGHTED = TrainConfig(cameras=("exterior", WRIST), image_size=(32, 32), steps=50, batch_size=16, state_dropout=0.1)
EAGER = Runtime(device="cpu", checkpoint_minutes=0, validations=1)


@pytest.fixture(scope="module")
def dataset(painted):
    return open_dataset(painted.path)


@pytest.fixture(scope="module")
def run(dataset, tmp_path_factory):
    train([dataset], out := tmp_path_factory.mktemp("run"), SIGHTED, EAGER)
    return out


@pytest.fixture
def seen(monkeypatch):
    """Every batch that a model is trained on."""
    batches, tensors = [], ChunkingModel.tensors

    def spy(self, batch):
        batches.extend([batch] * self.training)
        return tensors(self, batch)

    monkeypatch.setattr(ChunkingModel, "tensors", spy)
    return batches


def _column(batches, key):
    return np.concatenate([batch[key] for batch in batches])


def _stop_at(number):
    def stop(step):
        if step.number == number:
            raise KeyboardInterrupt

    return stop


def _observation(policy, dataset, frame=5):
    episode = dataset.episode(0)
    return {
        key: episode.frames(key, [frame]) if key in dataset.cameras else episode[key][frame + np.array(offsets)]
        for key, offsets in policy.inputs.items()
    }


def test_it_learns_a_held_out_function_in_dataset_units(dataset, painted, tmp_path):
    action = "action.cartesian_position"
    train([dataset], tmp_path, TrainConfig(cameras=(), action=(action,), steps=150, state_noise=0, learning_rate=3e-3))
    policy = load_policy(tmp_path)
    batch = next(iter(dataset.stream(policy.inputs, episodes=policy.sources[0].held_out)))
    true = painted.values(action, batch["episode_index"][:, None], batch["frame_index"][:, None] + np.arange(8))
    assert np.abs(policy.predict_batch(batch) - true).mean() < 0.15 * np.abs(true).mean()


def test_the_policy_declares_droids_default_inputs_and_outputs(run):
    policy = load_policy(run / "checkpoint.pt")
    states = {
        f"observation.state.{name}": [-1, 0] for name in ("joint_positions", "gripper_position", "cartesian_position")
    }
    assert policy.inputs == states | {EXTERIOR_1: [0], WRIST: [0]}
    assert [(each.name, each.size, each.kind, each.unit) for each in policy.outputs] == [
        ("action.joint_velocity", 7, "joint_velocity", "normalised"),
        ("action.gripper_position", 1, "gripper_position", "fraction closed"),
    ]
    assert (policy.horizon, policy.fps) == (8, 15)


def test_raw_images_give_what_the_streams_scaled_ones_do(run, dataset):
    policy = load_policy(run)
    batch = next(iter(dataset.stream(policy.inputs, image_size=policy.image_size, shuffle=False, episodes=[0])))
    chunk = policy.predict(_observation(policy, dataset))
    assert chunk.shape == (8, 8)
    np.testing.assert_allclose(chunk, policy.predict_batch(batch)[5], atol=0.01)


def test_the_whole_model_exports_for_images_of_any_size(run, dataset):
    policy = load_policy(run)
    policy.model.spec = dataclasses.replace(policy.model.spec, fit="letterbox")
    inputs = {key: torch.from_numpy(value[None].copy()) for key, value in _observation(policy, dataset).items()}
    sides = {key: dict.fromkeys((2, 3), torch.export.Dim.DYNAMIC) if key in policy.cameras else None for key in inputs}
    graph = torch.export.export(policy.model, (inputs,), dynamic_shapes=(sides,), strict=False).module()
    for size in ((90, 21), (32, 32)):
        inputs[WRIST] = torch.randint(256, (1, 1, *size, 3), dtype=torch.uint8)
        torch.testing.assert_close(graph(inputs), policy.model(inputs))


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        (WRIST, lambda image: image / 255, "uint8 RGB"),
        (WRIST, lambda image: image.transpose(0, 3, 1, 2), "uint8 RGB"),
        (JOINTS, lambda state: state[-1], r"shape \(2, 7\)"),
        (JOINTS, lambda state: state * np.nan, "NaN"),
        (JOINTS, None, "lacks observation.state.joint_positions"),
    ],
)
def test_a_wrong_observation_is_refused_by_name(run, dataset, key, change, message):
    policy = load_policy(run)
    observation = _observation(policy, dataset)
    value = observation.pop(key)
    with pytest.raises(DataError, match=message):
        policy.predict(observation | ({key: change(value)} if change else {}))


@pytest.mark.parametrize("stop", [3, 27])
def test_a_resumed_run_ends_with_the_same_weights_and_log(run, dataset, tmp_path, stop):
    with pytest.raises(KeyboardInterrupt):
        train([dataset], tmp_path, SIGHTED, EAGER, on_step=_stop_at(stop))
    with (tmp_path / "metrics.jsonl").open("a") as log:
        log.write('{"step": 30, "loss": 9}\n{"step": 4')
    train([dataset], tmp_path, runtime=EAGER, resume=True)
    torch.testing.assert_close(load_checkpoint(tmp_path).weights, load_checkpoint(run).weights, rtol=0, atol=0)
    assert [each["loss"] for each in read_metrics(tmp_path)] == [each["loss"] for each in read_metrics(run)]


def test_resume_refuses_other_flags_or_data(run, dataset, cosmos):
    with pytest.raises(DataError, match="--steps cannot be changed"):
        train([dataset], run, TrainConfig(steps=60), resume=True)
    with pytest.raises(DataError, match="other data"):
        train([open_dataset(cosmos.failure.path)], run, resume=True)


def test_resume_refuses_another_recording_of_the_same_shape(tmp_path):
    first, second = (open_dataset(record_fixed_length(tmp_path / str(seed), seed)) for seed in (0, 1))
    train([first], tmp_path / "run", dataclasses.replace(BLIND, steps=1), EAGER)
    with pytest.raises(DataError, match="other data"):
        train([second], tmp_path / "run", resume=True)
    sources = load_checkpoint(tmp_path / "run").sources
    assert trained_episodes(sources, first) and not trained_episodes(sources, second)


def test_a_fit_that_is_asked_for_is_used_or_refused(run, dataset, tmp_path):
    assert [with_preset(TrainConfig(fit=fit), "openpi").fit for fit in (None, "stretch")] == ["letterbox", "stretch"]
    brief = TrainConfig(steps=1, batch_size=4, fit="stretch")
    train([dataset], tmp_path / "same", dataclasses.replace(brief, init=str(run)), EAGER)
    train([dataset], tmp_path / "boxed", dataclasses.replace(brief, fit="letterbox"), EAGER)
    with pytest.raises(DataError, match="--fit cannot be changed"):
        train([dataset], tmp_path / "other", dataclasses.replace(brief, init=str(tmp_path / "boxed")))


def test_training_draws_both_exterior_views_and_never_a_held_out_episode(dataset, tmp_path, seen):
    train([dataset], tmp_path, dataclasses.replace(SIGHTED, cameras=("exterior",), image_size=(48, 72), steps=8), EAGER)
    assert set(read_ids(_column(seen, EXTERIOR_1))[2].ravel()) == {0, 1}
    assert set(_column(seen, "episode_index")).isdisjoint(load_checkpoint(tmp_path).sources[0].held_out)


def test_sources_are_mixed_by_weight(dataset, cosmos, tmp_path, seen):
    train([Part(dataset, 1), Part(open_dataset(cosmos.failure.path), 3)], tmp_path, BLIND, EAGER)
    assert _column(seen, "source_index").mean() == pytest.approx(0.75, abs=0.06)


def test_accumulating_two_halves_is_one_whole_batch(dataset, tmp_path):
    config = dataclasses.replace(BLIND, state_noise=0, horizon=1)
    train([dataset], tmp_path / "a", config, Runtime(precision="fp32"))
    train(
        [dataset], tmp_path / "b", dataclasses.replace(config, batch_size=16, accumulate=2), Runtime(precision="fp32")
    )
    torch.testing.assert_close(*(load_checkpoint(tmp_path / name).weights for name in "ab"), atol=1e-4, rtol=0)


def test_fine_tuning_starts_from_the_parent_and_holds_out_nothing_that_it_saw(run, dataset, tmp_path):
    train([dataset], tmp_path, TrainConfig(init=str(run), steps=1, batch_size=4, folds=2), EAGER)
    parent, child = load_checkpoint(run), load_checkpoint(tmp_path)
    torch.testing.assert_close(child.weights, parent.weights, atol=1e-4, rtol=0)
    assert child.description == parent.description
    assert set(child.sources[0].held_out).isdisjoint(parent.sources[0].training)
    with pytest.raises(DataError, match="--horizon cannot be changed"):
        train([dataset], tmp_path / "other", TrainConfig(init=str(run), horizon=3))


def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_good_checkpoint(dataset, tmp_path, monkeypatch):
    def poison(step):
        if step.number == 13:
            losses = Mlp.losses
            monkeypatch.setattr(Mlp, "losses", lambda *arguments: {"loss": losses(*arguments)["loss"] * math.nan})

    with pytest.raises(DataError, match="not finite by step 20; the checkpoint of step 10 is kept"):
        train([dataset], tmp_path, dataclasses.replace(BLIND, steps=40), EAGER, on_step=poison)
    kept = load_checkpoint(tmp_path)
    assert kept.step == 10
    assert all(each.isfinite().all() for each in kept.weights.values())


def test_a_write_that_fails_leaves_the_old_checkpoint(run, tmp_path, monkeypatch):
    path = shutil.copy(run / "checkpoint.pt", tmp_path / "checkpoint.pt")
    monkeypatch.setattr(torch, "save", lambda _, file: file.write(b"half") / 0)
    with pytest.raises(ZeroDivisionError):
        load_checkpoint(path).save(path)
    assert load_checkpoint(path).step == 50


def test_a_second_trainer_is_locked_out(dataset, tmp_path):
    with pytest.raises(DataError, match="another process"):
        train([dataset], tmp_path, BLIND, on_step=lambda _: train([dataset], tmp_path, resume=True))


@pytest.mark.parametrize("damage", ["cut", "text", "empty", "code", "foreign"])
def test_a_file_that_is_no_checkpoint_is_refused_and_never_run(run, tmp_path, damage):
    class Code:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    path, whole = tmp_path / "model.pt", (run / "checkpoint.pt").read_bytes()
    if damage in ("code", "foreign"):
        torch.save({"weights": Code() if damage == "code" else torch.zeros(1)}, path)
    else:
        path.write_bytes({"cut": whole[: len(whole) // 2], "text": b"hello there", "empty": b""}[damage])
    with pytest.raises(DataError, match="not a checkpoint"):
        load_policy(path)
    assert not (tmp_path / "ran").exists()


class Listener(Mlp):
    reads_text, heard = True, set()

    def encode_text(self, instructions):
        self.heard.update(instructions)
        return {"length": torch.tensor([float(len(each)) for each in instructions])}

    def forward(self, observation):
        return super().forward(observation) + observation.text["length"][:, None, None] / 100


def test_a_new_policy_is_a_class_and_a_registry_line(dataset, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "listener", type("Module", (), {"RECIPE": ChunkingRecipe(Listener)}))
    monkeypatch.setitem(POLICIES, "listener", "listener")
    train([dataset], tmp_path, dataclasses.replace(BLIND, policy="listener"), EAGER)
    policy = load_policy(tmp_path)
    assert {7, 15, 23}.isdisjoint(policy.sources[0].training + policy.sources[0].held_out)
    assert {each.split()[0] for each in Listener.heard} == {"Put", "Move", "Drop"}
    short, long = (policy.predict(_observation(policy, dataset) | {"task": task}) for task in ("go", "go on"))
    assert (long > short).all()
