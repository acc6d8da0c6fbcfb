"""Keep files, and the fingerprint by which they know their dataset."""

import json

import pytest
from droid_data import DataError, load_keep, open_dataset, save_keep
from droid_data.writer import copy_dataset
from support.recording import record_fixed_length


@pytest.fixture
def recordings(tmp_path):
    return [open_dataset(record_fixed_length(tmp_path / str(seed), seed)) for seed in (0, 1)]


def test_keep_files_ours_and_published(cosmos, painted, tmp_path):
    dataset = open_dataset(painted.path)
    path, failure = tmp_path / "keep.json", open_dataset(cosmos.failure.path)
    save_keep(path, {dataset: {2: [(1, 5)]}})
    assert load_keep(path, dataset) == {2: [(1, 5)]}
    with pytest.raises(DataError, match="made for other data"):
        load_keep(path, failure)
    prefix = "gs://xembodiment_data/r2d2/r2d2-data-full/" + painted.episode_id(7).replace("09_00_07", "09:00:07")
    path.write_text(json.dumps({f"{prefix}/recordings/MP4--{prefix}/trajectory.h5": [[3, 20]]}), encoding="utf-8-sig")
    assert load_keep(path, dataset) == {7: [(3, 20)]}
    with pytest.raises(DataError, match="names no episode"):
        load_keep(path, failure)


def test_the_name_decides_between_equal_fingerprints(painted, tmp_path):
    scripted, human, other = (open_dataset(painted.copy_to(tmp_path / name).path) for name in ("a", "b", "c"))
    save_keep(path := tmp_path / "keep.json", {scripted: {0: [(1, 5)]}, human: {0: [(2, 9)]}})
    assert (load_keep(path, scripted), load_keep(path, human)) == ({0: [(1, 5)]}, {0: [(2, 9)]})
    with pytest.raises(DataError, match="2 of its datasets could be"):
        load_keep(path, other)


def test_keep_ranges_fit_a_copy_but_not_another_recording_of_the_same_shape(recordings, tmp_path):
    first, second = recordings
    save_keep(path := tmp_path / "keep.json", {first: {0: [(1, 5)]}})
    copy_dataset([(first, None)], tmp_path / "copy")
    assert load_keep(path, open_dataset(tmp_path / "copy")) == {0: [(1, 5)]}
    with pytest.raises(DataError, match="made for other data"):
        load_keep(path, second)


def test_a_short_fingerprint_from_the_first_release_still_fits(recordings, tmp_path):
    entry = {"name": "0", "fingerprint": "be61b6e7db1e9754", "episodes": {"1": [[2, 4]]}}
    (path := tmp_path / "keep.json").write_text(json.dumps({"version": 1, "datasets": [entry]}))
    assert load_keep(path, recordings[0]) == {1: [(2, 4)]}


def test_a_damaged_recording_has_a_fingerprint_of_its_own(recordings, tmp_path):
    whole = recordings[0].fingerprint
    next((tmp_path / "0/data").rglob("*.parquet")).write_bytes(b"junk")
    assert open_dataset(tmp_path / "0").fingerprint != whole


def test_episodes_of_several_lengths_need_no_row(hub, served):
    dataset = open_dataset(served)
    assert len(dataset.fingerprint) == 16
    assert not [each for each in hub.log if "data/chunk" in (each.file or "")]
