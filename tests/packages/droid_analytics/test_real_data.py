"""The checks on real recordings, untouched and with faults planted. `pytest -s` prints the rates."""

from collections import Counter

import numpy as np
import pytest
from droid_analytics import check_source, idle_rule
from droid_analytics.findings import MOTION_CHECKS
from droid_analytics.roles import find_roles
from droid_data import open_dataset
from support import WRIST
from support.damage import FPS, JOINTS, POSE, Copy, black, freeze

ACTION = "action.cartesian_position"
ROOTS = ("success", "failure")


def spike(copy, episode, rng):
    joints = copy.episodes[episode][JOINTS]
    joints[at := rng.integers(1, len(joints) - 1), rng.integers(7)] += rng.choice([-0.3, 0.3])
    return at, at + 1


def oscillation(copy, episode, rng):
    joints = copy.episodes[episode][JOINTS]
    at = rng.integers(len(joints) - 2 * FPS)
    joints[at : at + 2 * FPS, rng.integers(7)] += 0.03 * np.sin(
        2 * np.pi * (5 * np.arange(2 * FPS) / FPS + rng.random())
    )
    return at, at + 2 * FPS


def frozen(copy, episode, rng):
    joints, target = copy.episodes[episode][JOINTS], copy.episodes[episode][ACTION][:, :3]
    moving = [at for at in range(len(joints) - 2 * FPS) if np.ptp(target[at : at + 2 * FPS], axis=0).max() > 0.02]
    at = rng.choice(moving)
    joints[at : at + 2 * FPS] = joints[at]
    return at, at + 2 * FPS


def dropped(copy, episode, rng, renumber=False):
    copy.drop_rows(episode, at := rng.integers(5, copy.table[episode]["length"] - 10), 5, renumber=renumber)
    return at - 1, at + 1


def dropped_without_trace(copy, episode, rng):
    return dropped(copy, episode, rng, renumber=True)


def shifted(copy, episode, rng):
    action = copy.episodes[episode][ACTION]
    action[:] = action[np.clip(np.arange(len(action)) + rng.choice([-10, 10]), 0, len(action) - 1)]
    return 0, len(action)


PLANTS = {
    spike: "jump",
    oscillation: "oscillation",
    frozen: "frozen_state",
    dropped: "dropped_frames",
    shifted: "lag",
    dropped_without_trace: "jump",
}


def test_planted_faults_are_found_in_their_episode_and_frames(real_data, tmp_path):
    """Each episode gets each fault once, at a random place, over as many copies as there are faults."""
    rng, found, plants = np.random.default_rng(0), Counter(), list(PLANTS)
    for root in ROOTS:
        for turn in range(len(plants)):
            copy = Copy(real_data / "droid-80" / root, tmp_path / f"{root}-{turn}")
            chosen = [plants[(episode + turn) % len(plants)] for episode in range(len(copy.episodes))]
            frames = [plant(copy, episode, rng) for episode, plant in enumerate(chosen)]
            findings = check_source(copy.save()).findings
            assert not [each for each in findings if each.severity == "error"]
            for episode, (plant, (start, stop)) in enumerate(zip(chosen, frames, strict=True)):
                mine = [each.frames for each in findings if (each.episode, each.check) == (episode, PLANTS[plant])]
                found[plant.__name__] += any(first < stop and start < last for first, last in mine)
    print("found, of 80:", dict(found))
    assert found.pop("dropped_without_trace") >= 0.6 * 80  # a still arm leaves no sign of the cut
    assert min(found.values()) >= 0.95 * 80


def test_planted_camera_faults_are_found_and_no_others(real_data, tmp_path):
    for root in ROOTS:
        copy = Copy(real_data / "droid-80" / root, tmp_path / root)
        changes = {episode: (black, freeze)[episode % 3] for episode in range(len(copy.episodes)) if episode % 3 < 2}
        copy.repaint(WRIST, changes)
        findings = check_source(copy.save(), video=True).findings
        found = {(each.episode, each.check, each.feature) for each in findings if each.check.endswith("_camera")}
        names = {black: "black_camera", freeze: "frozen_camera"}
        planted = {(episode, names[change], WRIST) for episode, change in changes.items()}
        print(root, "found", Counter(check for _, check, _ in found), "of", Counter(check for _, check, _ in planted))
        assert found <= planted
        assert all(check == "frozen_camera" for _, check, _ in planted - found)
        assert len(found) >= 0.9 * len(planted)


@pytest.mark.parametrize("root", ROOTS)
def test_untouched_droid_has_no_error_and_few_motion_warnings(real_data, root):
    report = check_source(real_data / "droid-80" / root)
    warned = {each.episode for each in report.findings if each.severity == "warning" and each.check in MOTION_CHECKS}
    assert report.ok
    assert len(warned) <= 0.1 * report.episodes


def test_the_defects_of_cosmos_sample_are_named(real_data):
    report = check_source(real_data / "cosmos-sample", video=True)
    text = "\n".join(f"{each.check}: {each.reason}" for each in report.findings)
    assert not report.ok
    assert find_roles(open_dataset(report.source)).pose.key == POSE  # its profile is the generic one
    for defect in (
        "path_template: data_path has the placeholders episode_chunk, episode_file",
        "episode_table: the episode table lacks data/chunk_index, data/file_index",
        "videos/*/from_timestamp",
        f"schema: {JOINTS} is declared with an empty shape",
        "schema: declared float32 but stored as double",
        "is declared av1 but is h264",
        f"dead_dimension: {JOINTS} is stuck",
        "dead_dimension: action.joint_position is stuck",
        f"missing_file: videos/{WRIST}/",
        "missing_file: videos/observation.image.exterior_image_1_left/",
        "the split 'train' is 0:57639",
    ):
        assert defect in text


def test_other_robots_and_formats(real_data):
    checks = {each.check for each in check_source(real_data / "cr5-v21", video=True).findings}
    assert checks == {"timestamp_drift", "dropped_frames", "jump", "few_episodes"}
    assert check_source(real_data / "rebot").ok
    assert [each.check for each in check_source(real_data / "aborted-recording").findings] == ["empty"]


@pytest.mark.parametrize("name", ["droid-80/success", "droid-11/success", "droid-11/failure", "cr5-v21", "rebot"])
def test_the_idle_rule_keeps_most_frames_and_all_gripper_motion(real_data, name):
    dataset = open_dataset(real_data / name)
    rule, total = idle_rule(dataset), 0
    key = "action" if "action" in dataset.features else "observation.state.gripper_position"
    for episode in dataset.scan(rule.keys):
        kept = {frame for start, stop in rule.ranges(episode) for frame in range(start, stop)}
        assert kept.issuperset(np.flatnonzero(np.abs(np.diff(episode[key][:, -1])) > 0.02) + 1)
        total += len(kept)
    print(name, rule.name, "keeps", total / dataset.num_frames)
    assert 0.5 < total / dataset.num_frames < 1
