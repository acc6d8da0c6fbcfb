"""A failing server changes no batch, a damaged file names itself, and stopping is immediate."""

import logging
import signal
import subprocess
import sys
import threading
import time

import av
import pyarrow.parquet as pq
import pytest
from droid_data import open_dataset
from droid_data.errors import AccessError, CorruptDataError, DataError, MissingFileError
from droid_data.stores import http
from droid_data.testing.server import THREAD_NAME
from support import WRIST
from support.streaming import WINDOWS, assert_identical, small_stream

ACTION = "action.joint_velocity"
# Far above what stopping takes, and far below the stall or wait that it must not sit out.
AT_ONCE_S = 5


@pytest.fixture(scope="module")
def clean(painted):
    batches = list(small_stream(open_dataset(painted.path)))
    assert sorted(pair for batch in batches for pair in painted.check_batch(batch, WINDOWS)) == painted.samples()
    return batches


def client_threads():
    return {thread for thread in threading.enumerate() if thread.name != THREAD_NAME}


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize(("rate", "seed"), [(0.1, 0), (0.3, 1)])
def test_failing_requests_change_no_batch(hub, served, clean, rate, seed):
    hub.set(fault_rate=rate, seed=seed)
    assert_identical(small_stream(open_dataset(served)), clean)
    assert {request.fault for request in hub.log} == {None, "429", "503", "cut"}


def test_expired_urls_are_resolved_again(hub, served, clean):
    hub.set(url_lifetime_s=0.5)
    dataset = open_dataset(served)
    for episode in (0, 11, 22):
        dataset.episode(episode).frames(WRIST, [0])
    time.sleep(0.5)
    assert_identical(small_stream(dataset), clean)
    assert hub.traffic.expired_urls >= 3


def test_a_refusal_that_is_not_expiry_ends_in_an_error(hub, served, monkeypatch):
    episode = open_dataset(served).episode(0)
    monkeypatch.setattr("droid_data.workers.sleep", lambda seconds: None)
    hub.set(url_lifetime_s=-1)
    hub.reset()
    with pytest.raises(AccessError, match=r"episode 0.*file-000\.mp4.*403") as error:
        episode.frames(WRIST, [0])
    assert hub.traffic.resolver_requests <= 12
    assert "Signature" not in str(error.value)


def test_a_server_that_ignores_range_changes_no_batch(hub, served, clean):
    hub.set(ignore_range=True)
    assert_identical(small_stream(open_dataset(served)), clean)
    assert {request.status for request in hub.log if request.host == "cdn"} == {200}


def test_stalled_bodies_are_fetched_again(hub, served, clean, monkeypatch):
    monkeypatch.setattr(http, "STALL_S", 0.3)
    hub.set(fault_rate=0.05, faults=("stall",))
    assert_identical(small_stream(open_dataset(served)), clean)
    assert hub.traffic.faults > 0


def test_an_outage_is_ridden_out(hub, served, clean):
    dataset = open_dataset(served)
    hub.set(down=True)
    recovery = threading.Thread(target=lambda: (wait_for(lambda: hub.traffic.faults >= 6), hub.set(down=False)))
    recovery.start()
    assert_identical(small_stream(dataset), clean)
    recovery.join()
    assert hub.traffic.faults >= 6


def test_a_spent_quota_is_waited_out_and_announced(hub, served, painted, monkeypatch, caplog):
    episode, waits = open_dataset(served).episode(2), []

    def sleep(seconds):
        waits.append(seconds)
        hub.set(fault_rate=0)

    monkeypatch.setattr("droid_data.workers.sleep", sleep)
    monkeypatch.setattr(http, "_next_notice", 0.0)
    hub.set(fault_rate=1, faults=("429",), reset_s=280)
    with caplog.at_level(logging.WARNING):
        painted.check_images(episode.frames(WRIST, [4]), WRIST, 2, 4)
    assert len(waits) == 1 and 280 <= waits[0] < 282
    assert "quota" in caplog.text and "280 s" in caplog.text


def test_an_outage_without_end_raises(hub, served, monkeypatch):
    dataset = open_dataset(served)
    monkeypatch.setattr(http, "PATIENCE_S", 0.2)
    hub.set(down=True)
    # Skipping is for damaged episodes; an epoch that skipped a whole outage would end early.
    with pytest.raises(AccessError, match="gave up"):
        list(small_stream(dataset, on_error="skip"))


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def blank_packets(path):
    """Zero the pictures and keep the index."""
    with av.open(path) as container:
        places = [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]
    with path.open("r+b") as file:
        for position, size in places:
            file.seek(position)
            file.write(bytes(size))


def drop_last_row(path):
    table = pq.read_table(path)
    pq.write_table(table.slice(0, len(table) - 1), path)


def scramble_column(path):
    group = pq.read_metadata(path).row_group(0)
    (column,) = (each for each in map(group.column, range(group.num_columns)) if each.path_in_schema.startswith(ACTION))
    with path.open("r+b") as file:
        file.seek(column.dictionary_page_offset or column.data_page_offset)
        file.write(b"\xff" * column.total_compressed_size)


DAMAGE = {
    "truncated video": (WRIST, truncate, CorruptDataError),
    "blanked video": (WRIST, blank_packets, CorruptDataError),
    "empty video": (WRIST, lambda path: path.write_bytes(b""), CorruptDataError),
    "missing video": (WRIST, lambda path: path.unlink(), MissingFileError),
    "truncated rows": (ACTION, truncate, CorruptDataError),
    "scrambled rows": (ACTION, scramble_column, CorruptDataError),
    "a lost row": (ACTION, drop_last_row, CorruptDataError),
    "missing rows": (ACTION, lambda path: path.unlink(), MissingFileError),
}


@pytest.mark.parametrize("remote", [False, True], ids=["folder", "hub"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_names_itself_and_its_episode(hub, painted, tmp_path, damage, remote):
    key, spoil, kind = DAMAGE[damage]
    copy = painted.copy_to(tmp_path / "copy")
    # Each is the last episode of its file.
    episode, path = (21, copy.video_file(21, WRIST)) if key == WRIST else (17, copy.data_file(17))
    spoil(path)
    dataset = open_dataset(hub.add("lab/damaged", copy.path) if remote else copy.path)
    with pytest.raises(kind) as error:
        list(small_stream(dataset, episodes=[2, episode]))
    assert path.relative_to(copy.path).as_posix() in str(error.value)
    assert f"episode {episode}" in str(error.value)
    assert (
        sum(len(copy.check_batch(batch, WINDOWS)) for batch in small_stream(dataset, episodes=[2])) == copy.lengths[2]
    )
    assert bool(hub.log) == remote


def test_skipping_damage_is_opt_in_and_loses_nothing_else(painted, tmp_path):
    copy = painted.copy_to(tmp_path / "copy")
    blank_packets(copy.video_file(22, WRIST))
    dataset = open_dataset(copy.path)
    with pytest.raises(DataError):
        list(small_stream(dataset))
    stream = small_stream(dataset, on_error="skip")
    assert sorted(pair for batch in stream for pair in copy.check_batch(batch, WINDOWS)) == copy.samples(range(22))
    assert stream.skipped == sum(copy.lengths[22:])


@pytest.mark.parametrize(
    "trouble",
    [{}, {"fault_rate": 1, "faults": ("stall",)}, {"fault_rate": 1, "faults": ("429",), "reset_s": 200}],
    ids=str,
)
def test_an_early_break_returns_at_once_and_leaves_no_thread(hub, variant, trouble):
    long = variant(lengths=(150,) * 12, cameras=(WRIST,), codec="h264", episode_stats=False)
    dataset, before = open_dataset(hub.add("lab/long", long.path)), client_threads()
    hub.set(latency_s=0.03)
    for _ in dataset.stream({WRIST: [0]}, batch_size=4, shuffle=False):
        hub.set(**trouble)
        time.sleep(0.2)
        start = time.monotonic()
        break
    assert time.monotonic() - start < AT_ONCE_S
    assert client_threads() <= before


@pytest.mark.parametrize("trouble", [{"faults": ("stall",)}, {"faults": ("429",), "reset_s": 200}], ids=str)
def test_ctrl_c_returns_at_once_and_leaves_no_thread(hub, served, trouble):
    script = f"""
import signal, threading, droid_data
signal.signal(signal.SIGINT, signal.default_int_handler)
stream = droid_data.open_dataset({served!r}).stream({{{WRIST!r}: [0], {ACTION!r}: [0]}})
print(flush=True), input()
try:
    list(stream)
except KeyboardInterrupt:
    print(threading.active_count())
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as child:
        try:
            child.stdout.readline()
            hub.set(fault_rate=1, **trouble)
            print(file=child.stdin, flush=True)
            wait_for(lambda: hub.traffic.faults > 0)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=AT_ONCE_S)[0] == "1\n"
        finally:
            child.kill()
