import dataclasses
import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from droid_data import DataError, DatasetWriter, Part, open_dataset
from droid_eval.cli import main as evaluate
from droid_policy import Runtime, TrainConfig, load_checkpoint, load_classifier, load_policy, train
from droid_policy.success.calibration import fit_calibration
from droid_policy.success.outcomes import Facts, Shortcuts
from droid_train.cli import main as train_command
from support.pretrained import make_text_encoder
from support.swatches import CAMERA, COLOURS, FEATURES, STATE, draw_swatches

QUICK = Runtime(device="cpu", validations=0)


def _write(path, episodes, keys):
    """`episodes` are pairs of a task and columns."""
    with DatasetWriter(path, fps=10, features={key: FEATURES[key] for key in keys}) as writer:
        for task, columns in episodes:
            writer.add_episode(dict(zip(keys, row, strict=True), task=task) for row in zip(*columns, strict=True))


def _grip(rng, slips):
    """The second number jumps for a few frames where the grip slips."""
    states = rng.normal(0, 0.1, (rng.integers(20, 40), 2)).astype(np.float32)
    start = rng.integers(5, 15)
    states[start : start + 4, 1] += slips
    return states


@pytest.fixture(scope="module")
def slips(tmp_path_factory):
    """As on DROID, only the successes have text."""
    folder, rng = tmp_path_factory.mktemp("slips"), np.random.default_rng(0)
    for name, count in (("success", 70), ("failure", 40)):
        episodes = [(f"task {at}" * (name == "success"), [_grip(rng, name == "failure")]) for at in range(count)]
        _write(folder / name, episodes, [STATE])
    return folder


@pytest.fixture(scope="module")
def run(slips, tmp_path_factory):
    out = tmp_path_factory.mktemp("success")
    flags = ["--policy", "success", "--folds", "3", "--steps", "100", "--validations", "1"]
    assert train_command([str(slips), "--out", str(out), *flags]) == 0
    return out


def test_held_out_episodes_are_told_apart_without_text(run, capsys):
    assert evaluate([str(run), "--json"]) == 0
    report = json.loads(capsys.readouterr().out.splitlines()[-1])
    areas = {name: result["auroc"] for name, result in report["results"].items()}
    assert areas["classifier"] > 0.95 and areas["has_text"] == 1 and areas["lab"] == 0.5 and areas["length"] < 0.8
    assert report["episodes_seen_in_training"] == 0 and report["results"]["classifier"]["brier"] < 0.1
    assert not load_classifier(run).model.reads_text


def test_any_dataset_is_scored_and_training_episodes_are_not_judged(run, slips, tmp_path, capsys):
    shutil.copytree(slips / "failure", tmp_path / "monday")
    assert evaluate([str(run), "--data", str(slips), str(tmp_path / "monday"), "--out", str(tmp_path / "out")]) == 0
    rows = pq.read_table(tmp_path / "out/scores.parquet").to_pylist()
    report, classifier = json.loads((tmp_path / "out/report.json").read_text()), load_classifier(run)
    assert len(rows) == 150 and [row["succeeded"] for row in rows[110:]] == [None] * 40
    assert report["successes"] + report["failures"] == sum(len(each.held_out) for each in classifier.sources)
    for row in rows[::13]:
        episode = open_dataset(row["source"]).episode(row["episode_index"])
        assert classifier.score(episode) == pytest.approx(row["score"], abs=1e-5)
    assert "has text" in capsys.readouterr().out and (tmp_path / "out/classifier.png").exists()


def test_key_frames_and_the_instruction_show_a_wrong_object(tmp_path):
    rng, names = np.random.default_rng(0), list(COLOURS)
    for name, count, error in (("success", 60, 0), ("failure", 30, 1)):
        episodes = []
        for at in range(count):
            picture = draw_swatches(rng)[0]
            picture[8:24, 8:24] = COLOURS[names[(at + error * (1 + at // 3 % 2)) % 3]]  # what the gripper holds
            episodes.append((f"move the {names[at % 3]} block", [[picture] * 2, np.zeros((2, 2), np.float32)]))
        _write(tmp_path / name, episodes, [CAMERA, STATE])
    sources = [open_dataset(tmp_path / name) for name in ("success", "failure")]
    config = TrainConfig("success", image_size=(32, 32), text_encoder=make_text_encoder(tmp_path / "text"), folds=3)
    train(sources, tmp_path / "run", dataclasses.replace(config, steps=60), QUICK)
    classifier = load_classifier(tmp_path / "run")
    good, bad = (list(classifier.score_dataset(each.open(), each.held_out)) for each in classifier.sources)
    assert np.mean(np.greater.outer(good, bad)) > 0.95


def test_a_resumed_run_ends_with_the_same_weights(slips, tmp_path):
    def interrupt(step):
        if step.number == 11:
            raise KeyboardInterrupt

    sources = [open_dataset(slips / name) for name in ("success", "failure")]
    config, runtime = TrainConfig("success", steps=20), dataclasses.replace(QUICK, checkpoint_minutes=0)
    train(sources, tmp_path / "whole", config, runtime)
    with pytest.raises(KeyboardInterrupt):
        train(sources, tmp_path / "broken", config, runtime, on_step=interrupt)
    with pytest.raises(DataError, match="--resume"):
        load_classifier(tmp_path / "broken")
    train(sources, tmp_path / "broken", config, runtime, resume=True)
    whole, resumed = (load_checkpoint(tmp_path / name).weights for name in ("whole", "broken"))
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)


def test_mistakes_are_named(run, slips, painted, tmp_path):
    good, unnamed = open_dataset(slips / "success"), open_dataset(shutil.copytree(slips / "failure", tmp_path / "x"))
    for sources, said in (([good], "both successes and failures"), ([good, unnamed], "either 'success' or 'failure'")):
        with pytest.raises(DataError, match=said):
            train(sources, tmp_path / "run", TrainConfig("success"), QUICK)
    with pytest.raises(DataError, match="predicts no actions"):
        load_policy(run)
    with pytest.raises(DataError, match=f"needs {STATE}"):
        load_classifier(run).score(open_dataset(painted.path).episode(0))


def test_droids_layout_is_read_with_no_text_and_whole_days_held_out(cosmos, tmp_path):
    sources = [open_dataset(root.path) for root in (cosmos.success, cosmos.failure)]
    train(sources, tmp_path, TrainConfig("success", steps=3, folds=3), QUICK)
    classifier = load_classifier(tmp_path)
    assert not classifier.model.reads_text and not classifier.model.cameras
    days = [
        set(Facts.of([Part(each.open(), episodes=getattr(each, side)) for each in classifier.sources]).group)
        for side in ("training", "held_out")
    ]
    assert days[1] and days[0].isdisjoint(days[1])
    assert 0 < classifier.score(sources[0].episode(3)) < 1  # it has one frame


def test_shortcuts_recover_known_rates():
    rng = np.random.default_rng(0)
    lab, length = rng.choice(["A", "B"], 40_000), rng.integers(10, 400, 40_000)
    succeeded = rng.random(40_000) < np.where(lab == "A", 0.95, 0.6)
    facts = Facts(length, lab, succeeded, lab)
    rates = {name: 1 / (1 + np.exp(-odds)) for name, odds in Shortcuts.fit(facts, succeeded).log_odds(facts).items()}
    np.testing.assert_allclose(rates["lab"], np.where(lab == "A", 0.95, 0.6), atol=0.01)
    np.testing.assert_allclose(rates["length"], 0.775, atol=0.025)
    np.testing.assert_allclose(rates["has_text"], succeeded, atol=0.01)


def test_calibration_recovers_known_weights_and_never_turns_a_judge_round():
    torch.manual_seed(0)
    evidence = -2 * torch.rand(20_000, 3)
    succeeded = torch.rand(20_000) < (evidence @ torch.tensor([2.0, 0.5, 0.0]) + 2.5).sigmoid()
    weights, bias = fit_calibration(evidence, succeeded)
    assert [*weights.tolist(), bias.item()] == pytest.approx([2, 0.5, 0, 2.5], abs=0.15)
    assert (fit_calibration(evidence, ~succeeded)[0] >= 0).all()
