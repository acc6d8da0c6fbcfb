"""Each check, on one fault planted in a clean dataset."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from droid_analytics import check_source, idle_rule
from droid_data import open_dataset
from support import WRIST
from support.arm import GRASP, GRIPPER, LAG, PAUSE, TARGET, VELOCITY
from support.damage import JOINTS, POSE, Copy, black, freeze

EPISODE = 4
CLEAN = {("warning", "missing_instruction", 7), ("info", "few_episodes", None)}


@pytest.fixture
def copy(arm, tmp_path):
    return Copy(arm, tmp_path / "copy")


def news(path, **options):
    """The findings that the clean dataset does not have."""
    return [
        each
        for each in check_source(path, **options).findings
        if (each.severity, each.check, each.episode) not in CLEAN
    ]


def kinds(path, **options):
    return {(each.severity, each.check, each.episode) for each in news(path, **options)}


def flatten(copy):
    """As an undeclared robot that works in degrees, with a gripper among its joints."""
    for rows in copy.episodes:
        state, action = (
            np.hstack([rows[JOINTS], rows[GRIPPER]]),
            np.hstack([rows[TARGET], rows["action.gripper_position"]]),
        )
        for key in [key for key in rows if key.startswith(("observation", "action"))]:
            rows.pop(key), copy.info["features"].pop(key, None)
        rows |= {"observation.state": np.degrees(state), "action": np.degrees(action)}
    feature = {"dtype": "float32", "shape": [8], "names": [*"abcdefg", "gripper.pos"]}
    copy.info["features"] |= {"observation.state": feature, "action": feature}
    (copy.path / "meta/stats.json").unlink()


def test_a_clean_dataset_is_clean(arm):
    report = check_source(arm, video=True)
    assert {(each.severity, each.check, each.episode) for each in report.findings} == CLEAN
    assert (report.ok, report.episodes, report.skipped) == (True, 12, [])


ROW_FAULTS = {
    "nan": (JOINTS, np.s_[20:23, 1], lambda old: np.nan, "error", "not_finite", (20, 23)),
    "infinity": (VELOCITY, np.s_[9, 0], lambda old: np.inf, "error", "not_finite", (9, 10)),
    "spike": (JOINTS, np.s_[20, 2], lambda old: old + 0.3, "warning", "jump", (19, 22)),
    "first-frame spike": (JOINTS, np.s_[0, 2], lambda old: old + 0.3, "warning", "jump", (0, 2)),
    "command spike": (TARGET, np.s_[20, 2], lambda old: old - 0.3, "warning", "jump", (19, 22)),
    "tremor": (
        JOINTS,
        np.s_[80:110, 0],
        lambda old: old + 0.03 * np.sin(np.arange(30) * 2.1),
        "warning",
        "oscillation",
        None,
    ),
    "frozen": (JOINTS, np.s_[10:40], lambda old: old[0], "warning", "frozen_state", (10, 40)),
    "late actions": (
        TARGET,
        np.s_[10:],
        lambda old: np.vstack([old[:1].repeat(10, 0), old[:-10]]),
        "warning",
        "lag",
        None,
    ),
    "degrees": (TARGET, np.s_[:], np.degrees, "warning", "tracking", None),
    "dead joint": (JOINTS, np.s_[:, 3], lambda old: 0.1, "warning", "dead_dimension", None),
    "clipped": (JOINTS, np.s_[:, 3], lambda old: np.minimum(old, np.quantile(old, 0.4)), "warning", "saturated", None),
    "wild": (POSE, np.s_[30, 0], lambda old: 1e4, "warning", "outlier", None),
    "past a limit": (GRIPPER, np.s_[100:], lambda old: 1.5, "warning", "out_of_range", None),
    "clock goes back": ("timestamp", np.s_[30], lambda old: 0, "error", "timestamp_order", (29, 31)),
    "slow clock": ("timestamp", np.s_[:], lambda old: old * 1.1, "warning", "timestamp_drift", None),
    "gap": ("timestamp", np.s_[30:], lambda old: old + 1 / 3, "warning", "dropped_frames", (29, 31)),
    "frame numbers": ("frame_index", np.s_[:], lambda old: old + 1, "error", "frame_index", None),
    "row numbers": ("index", np.s_[:], lambda old: old + 7, "error", "index", None),
    "unknown task": ("task_index", np.s_[5], lambda old: 99, "error", "task_index", None),
    "other task": ("task_index", np.s_[:], lambda old: 0, "warning", "task_index", None),
}


@pytest.mark.parametrize("name", ROW_FAULTS)
def test_a_fault_in_the_rows_is_found_there_and_nowhere_else(copy, name):
    key, where, change, severity, check, frames = ROW_FAULTS[name]
    values = copy.episodes[EPISODE][key]
    values[where] = change(values[where].copy())
    findings = news(copy.save())
    (found,) = [each for each in findings if (each.check, each.feature or key) == (check, key)]
    assert (found.severity, found.episode, found.frames) == (severity, EPISODE, frames or found.frames)
    assert {each.episode for each in findings} <= {EPISODE, None}


@pytest.mark.parametrize(
    ("shift", "expected"), [(0, ("error", "action_copies_state", EPISODE)), (1, ("info", "action_is_next_state", None))]
)
def test_an_action_that_copies_the_state(copy, shift, expected):
    state = copy.episodes[EPISODE][JOINTS]
    copy.episodes[EPISODE][TARGET] = state[np.minimum(np.arange(len(state)) + shift, len(state) - 1)]
    assert expected in kinds(copy.save())


def test_an_undeclared_robot_is_judged_on_its_own_scale(copy):
    flatten(copy)
    assert kinds(copy.save()) == {("warning", "statistics", None)}
    copy.episodes[1]["observation.state"][20, 0] += 17
    copy.episodes[2]["action"] = copy.episodes[2]["observation.state"]
    copy.episodes[3]["observation.state"][10:40] = copy.episodes[3]["observation.state"][10]
    assert kinds(copy.save()) >= {
        ("warning", "jump", 1),
        ("error", "action_copies_state", 2),
        ("warning", "frozen_state", 3),
    }


def test_an_undeclared_angle_that_wraps_is_named_and_is_no_jump(copy):
    flatten(copy)
    for rows in copy.episodes:
        for key in ("observation.state", "action"):
            rows[key][:, 0] = rows[key][:, 0] % 360 - 180
    assert kinds(copy.save()) == {("warning", "statistics", None), ("warning", "wrapping_angle", None)}


def test_duplicates_name_their_original(copy):
    for episode, noise in ((EPISODE, 0), (9, 0.001)):
        copy.drop_rows(episode, 0, 2 * episode - 2, renumber=True)
        for key in (JOINTS, TARGET):
            copy.episodes[episode][key] = copy.episodes[1][key] + np.float32(noise)
    found = [(each.episode, each.reason[-9:]) for each in news(copy.save()) if each.check == "duplicate"]
    assert found == [(EPISODE, "episode 1"), (9, "episode 1")]


@pytest.mark.parametrize(
    ("text", "is_junk"),
    [("n/a", True), ("No action.", True), ("??? |  | ", True), ("Test the switch", False), ("拿起杯子", False)],
)
def test_junk_instructions(copy, text, is_junk):
    copy.table[EPISODE]["tasks"] = [text]
    assert (("warning", "junk_instruction", EPISODE) in kinds(copy.save())) == is_junk


def test_metadata_against_rows(copy):
    copy.info["total_episodes"] += 1
    copy.episodes[EPISODE] = {key: values[:-5] for key, values in copy.episodes[EPISODE].items()}
    for rows in copy.episodes:
        rows[POSE][:, 2] = 0.5
    expected = {("error", "totals", None), ("error", "rows", EPISODE)}
    assert kinds(copy.save()) == expected | {("warning", "dead_dimension", None), ("warning", "stale_statistics", None)}


def test_rows_that_no_episode_owns(copy):
    copy.save()
    path = copy.path / "meta/episodes/chunk-000/file-000.parquet"
    pq.write_table(pa.Table.from_pylist(copy.table[:-1]), path)
    assert any(each.check == "rows" and "accounts for" in each.reason for each in news(copy.path))


def test_missing_and_damaged_files_name_their_episodes(copy):
    data, videos = sorted(copy.path.glob("data/*/*")), sorted(copy.path.glob("videos/*/*/*"))
    data[0].unlink()
    videos[2].unlink()
    videos[1].write_bytes(videos[1].read_bytes()[:-2000])
    errors = {(check, episode) for severity, check, episode in kinds(copy.path) if severity == "error"}
    assert errors == {("missing_file", each) for each in (0, 1, 2, 3, 4, 5, 10, 11)} | {("video_frames", 9)}
    shutil.rmtree(copy.path / "data")
    assert {each for _, check, each in kinds(copy.path, video=True) if check == "missing_file"} == set(range(12))


@pytest.mark.parametrize("name", ["info.json", "stats.json", "tasks.parquet", "episodes/chunk-000/file-000.parquet"])
def test_damaged_metadata_is_an_error_and_not_a_crash(copy, name):
    (copy.path / "meta" / name).write_text("{")
    assert not check_source(copy.path).ok


def test_statistics_that_would_mislead(copy):
    stats = json.loads((path := copy.path / "meta/stats.json").read_text())
    stats[JOINTS]["std"][0] = float("nan")
    stats[TARGET] |= {"q01": [-0.01] * 7, "q99": [0.01] * 7}
    path.write_text(json.dumps(stats))
    assert kinds(copy.path) == {("error", "statistics", None), ("info", "narrow_quantiles", None)}


def test_pictures_are_looked_at_only_when_asked(copy):
    copy.repaint(WRIST, {1: black, 6: freeze, 8: lambda pictures: black(pictures[60:])})
    assert not kinds(copy.save())
    found = {(each.check, each.episode, each.frames[0] >= 60) for each in news(copy.path, video=True)}
    assert found == {("black_camera", 1, False), ("frozen_camera", 6, False), ("black_camera", 8, True)}


@pytest.mark.parametrize("options", [{}, {"version": "v2.1"}, {"codec": "png"}], ids=str)
def test_every_format_and_one_frame_episodes_are_read(variant, options):
    report = check_source(variant(lengths=(20, 1, 2, 35), **options).path, video=True)
    assert report.ok
    assert {each.episode for each in report.findings if each.check == "short_episode"} == {1, 2}


def test_the_idle_rules_drop_the_pause_but_not_the_grasp(arm, copy):
    flatten(copy)
    for path in (arm, copy.save()):
        dataset = open_dataset(path)
        batches = dataset.stream({"timestamp": [0]}, keep=idle_rule(dataset), episodes=[0])
        kept = {frame for batch in batches for frame in batch["frame_index"].tolist()}
        assert kept >= {*range(40), *range(GRASP, GRASP + LAG + 5), *range(PAUSE[1] + 5, 100)}
        assert not kept & {55, 56, 57}


def test_the_measures_load_neither_matplotlib_nor_scipy():
    code = (
        "import sys, droid_analytics; sys.exit(any(name in sys.modules for name in ('matplotlib', 'scipy', 'torch')))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
