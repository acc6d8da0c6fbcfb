import errno
import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import support
from droid_data import open_dataset
from droid_data.errors import CorruptDataError
from droid_data.writer import DatasetWriter
from support.crashing import LENGTHS, OPTIONS
from support.recording import assert_recorded, frame, record

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(support.__file__).parents[1])}


def test_a_kill_at_any_step_keeps_every_saved_episode(tmp_path):
    command = [sys.executable, "-m", "support.crashing", tmp_path]
    steps = int(subprocess.run(command, env=ENVIRONMENT, check=True, stdout=subprocess.PIPE).stdout)
    assert steps > 40
    for root in (tmp_path / str(step) for step in range(steps)):
        note = root.with_suffix(".saved")
        saved = int(note.read_text()) if note.exists() else 0
        if saved:
            found = open_dataset(root).num_episodes
            assert saved <= found <= saved + 1
            assert_recorded(root, LENGTHS[:found])
            # lerobot finds a row by its place among all data files.
            rows = [
                index for path in sorted(root.glob("data/*/*")) for index in pq.read_table(path)["index"].to_pylist()
            ]
            assert rows[: sum(LENGTHS[:found])] == list(range(sum(LENGTHS[:found])))
        with DatasetWriter(root, resume=True, **OPTIONS) as writer:
            kept = writer.num_episodes
            record(writer, 1)
        assert saved <= kept <= saved + 1
        assert_recorded(root, [*LENGTHS[:kept], 1], tidy=True)


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()], ids=repr)
def test_a_failure_at_any_step_of_saving_loses_and_doubles_nothing(tmp_path, monkeypatch, fault):
    sync = os.fsync
    with DatasetWriter(tmp_path, **OPTIONS | {"limits": None}) as writer:
        for step in itertools.count():
            calls = itertools.count()

            def failing(descriptor, calls=calls, step=step):
                if next(calls) == step:
                    raise fault
                sync(descriptor)

            writer.add_frame(frame(step, 0))
            with monkeypatch.context() as patch:
                patch.setattr(os, "fsync", failing)
                try:
                    writer.save_episode()
                    break
                except type(fault):
                    assert open_dataset(tmp_path).num_episodes + writer.pending_frames == step + 1
            if writer.pending_frames:
                writer.save_episode()
    assert step > 10
    assert_recorded(tmp_path, [1] * (step + 1), tidy=True)


FORGET_TO_CLOSE = """
import sys
from support.crashing import OPTIONS, DatasetWriter
from support.recording import frame, record

writer = DatasetWriter(sys.argv[1], **OPTIONS)
record(writer, 3)
writer.add_frame(frame(1, 0))
assert not {"torch", "huggingface_hub"} & sys.modules.keys()
"""


def test_a_program_that_ends_without_closing_leaves_a_finished_dataset(tmp_path):
    subprocess.run([sys.executable, "-c", FORGET_TO_CLOSE, tmp_path], env=ENVIRONMENT, check=True)
    assert_recorded(tmp_path, [3], tidy=True)


FILL_THE_DISK = """
import os, sys
from support.crashing import OPTIONS
from support.recording import assert_recorded, record
from droid_data import DatasetWriter

root, ballast = sys.argv[1] + "/set", sys.argv[1] + "/ballast"
with open(ballast, "wb") as file:
    file.write(bytes(500_000))
with DatasetWriter(root, **OPTIONS) as writer:
    try:
        while True:
            record(writer, 10)
    except OSError as error:
        print(error.errno, saved := writer.num_episodes)
    assert_recorded(root, [10] * saved)
    os.unlink(ballast)
    writer.save_episode()
    os.system(f"cat /dev/zero > {ballast} 2> /dev/null")
assert_recorded(root, [10] * (saved + 1))
os.unlink(ballast)
with DatasetWriter(root, resume=True) as writer:
    record(writer, 3)
assert_recorded(root, [10] * (saved + 1) + [3], tidy=True)
"""


def test_a_disk_that_really_fills_up(tmp_path):
    on_small_disk = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=900k tmpfs "$0" && "$@"', tmp_path]
    if not shutil.which("unshare") or subprocess.run([*on_small_disk, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot mount a small file system")
    command = [*on_small_disk, sys.executable, "-c", FILL_THE_DISK, tmp_path]
    code, saved = map(int, subprocess.run(command, env=ENVIRONMENT, check=True, stdout=subprocess.PIPE).stdout.split())
    assert code == errno.ENOSPC
    assert saved > 1


def test_a_file_is_synced_before_its_rename_and_its_folder_after(tmp_path, monkeypatch):
    sync, replace = os.fsync, os.replace
    synced, unsynced_folders, renamed = set(), set(), []

    def noting_sync(descriptor):
        synced.add(os.fstat(descriptor).st_ino)
        unsynced_folders.discard(os.fstat(descriptor).st_ino)
        sync(descriptor)

    def checking_replace(source, target):
        synced.remove(source.stat().st_ino)
        assert not unsynced_folders
        replace(source, target)
        unsynced_folders.add(target.parent.stat().st_ino)
        renamed.append(target.relative_to(tmp_path).parts[0])

    with DatasetWriter(tmp_path, **OPTIONS) as writer:
        monkeypatch.setattr(os, "fsync", noting_sync)
        monkeypatch.setattr(os, "replace", checking_replace)
        record(writer, 2)
        assert not unsynced_folders
        assert renamed == [".writer", "videos", "videos", "data", "meta", "meta", "meta", "meta"]


def test_a_journal_cannot_reach_outside_the_dataset(tmp_path):
    DatasetWriter(tmp_path / "set", **OPTIONS).close()
    (tmp_path / "precious").touch()
    journal = {"version": 1, "moves": [], "deletions": ["../precious"]}
    (tmp_path / "set/.writer/commit.json").write_text(json.dumps(journal))
    with pytest.raises(CorruptDataError, match="outside the dataset"):
        DatasetWriter(tmp_path / "set", resume=True)
    assert (tmp_path / "precious").exists()
