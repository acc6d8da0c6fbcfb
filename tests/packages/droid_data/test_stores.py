"""Every way in gives the same batches; tokens, the cache and paths stay where they belong."""

import json
import logging
import os
import shutil
from pathlib import Path

import fsspec
import numpy as np
import pytest
from droid_data import find_roots, open_dataset
from droid_data.errors import AccessError, CorruptDataError, DataError, MissingFileError, UsageError
from moto.server import ThreadedMotoServer
from support import WRIST
from support.streaming import assert_identical, small_stream

ACTION = "action.joint_velocity"
EPISODES = [1, 3, 8, 22]


def batches(source, **options):
    return list(small_stream(open_dataset(source, **options), episodes=EPISODES))


def cache_files():
    return [path for path in Path(os.environ["HF_HOME"]).rglob("*") if path.is_file()]


@pytest.fixture(scope="module")
def expected(painted):
    return batches(painted.path)


@pytest.fixture(scope="module")
def s3(cosmos):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {"endpoint_url": "http://{}:{}".format(*server.get_host_and_port()), "key": "test", "secret": "test"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setitem(fsspec.config.conf, "s3", settings | {"client_kwargs": {"region_name": "eu-west-1"}})
        files = fsspec.filesystem("s3")
        files.mkdir("robots")
        files.put(str(cosmos.path), "robots/droid", recursive=True)
        yield "s3://robots/droid"
    server.stop()


def test_s3(s3, expected):
    assert find_roots(s3) == [f"{s3}/failure", f"{s3}/success"]
    assert_identical(batches(f"{s3}/success"), expected)


@pytest.mark.parametrize("url", ["s3://robots/nothing", "s3://no-such-bucket/droid"])
def test_an_s3_url_that_holds_no_dataset(s3, url):
    with pytest.raises(DataError, match=url):
        open_dataset(url)


def test_other_fsspec_urls(painted, expected, tmp_path):
    assert_identical(batches(painted.path.as_uri()), expected)
    memory = fsspec.filesystem("memory")
    memory.put(str(painted.path), f"/{tmp_path.name}", recursive=True)
    assert_identical(batches(f"memory://{tmp_path.name}"), expected)
    with pytest.raises(UsageError, match="nope"):
        open_dataset("nope://bucket/data")


def test_a_bucket(hub, cosmos, expected):
    source = hub.add_bucket("lab/robots", cosmos.path, private=True)
    assert find_roots(source, hub.token) == [f"{source}/failure", f"{source}/success"]
    assert_identical(batches(f"{source}/success", token=hub.token), expected)
    assert hub.traffic.tokens_sent_to_cdn == 0
    with pytest.raises(AccessError, match="HF_TOKEN"):
        open_dataset(f"{source}/success")


def test_a_bucket_that_changes_is_read_afresh(hub, cosmos, tmp_path):
    folder = cosmos.success.copy_to(tmp_path / "bucket").path
    source = hub.add_bucket("lab/robots", folder)
    assert open_dataset(source).num_episodes == cosmos.success.num_episodes
    shutil.rmtree(folder)
    cosmos.failure.copy_to(folder)
    assert open_dataset(source).num_episodes == cosmos.failure.num_episodes


@pytest.mark.parametrize(
    "form", ["lab/droid/success@v3.0", "hf://datasets/lab/droid@v3.0/success", "lab/droid/success/"]
)
def test_one_commit_is_pinned(hub, cosmos, expected, form):
    hub.add("lab/droid", cosmos.path, tags=["v3.0"])
    assert_identical(batches(form), expected)
    assert {request.revision for request in hub.log if request.kind == "resolver"} == {hub.repo("lab/droid").head()}


def test_an_unknown_revision_is_named(served):
    with pytest.raises(UsageError, match="v9"):
        open_dataset(f"{served}@v9")


@pytest.mark.parametrize(("kind", "advice"), [("private", "private"), ("gated", "accept")])
def test_closed_repositories_work_with_a_token_and_say_so_without(hub, painted, expected, monkeypatch, kind, advice):
    source = hub.add("lab/closed", painted.path, **{kind: True})
    with pytest.raises(AccessError, match=f"{advice}.*HF_TOKEN"):
        open_dataset(source, token=False)
    with pytest.raises(AccessError, match="your token") as error:
        open_dataset(source, token="hf_stranger")
    assert "hf_stranger" not in str(error.value)
    assert open_dataset(source, token=hub.token).num_frames == painted.num_frames
    monkeypatch.setenv("HF_TOKEN", hub.token)
    assert_identical(batches(source), expected)


def test_the_token_reaches_no_other_host_and_no_log(hub, painted, caplog, capfd):
    source = hub.add("lab/closed", painted.path, private=True)
    hub.set(fault_rate=0.2)
    with caplog.at_level(logging.INFO):
        dataset = open_dataset(source, token=hub.token)
        state = small_stream(dataset).state_dict()
        list(small_stream(dataset, episodes=EPISODES))
    assert {(request.host, request.has_token) for request in hub.log} == {("hub", True), ("cdn", False)}
    written = "".join([caplog.text, *capfd.readouterr(), repr(dataset), repr(state)]).encode()
    written += b"".join(path.read_bytes() for path in cache_files())
    assert hub.token.encode() not in written
    assert b"Signature=" not in written


def test_a_second_start_fetches_no_metadata(hub, served, painted):
    def start():
        dataset = open_dataset(served)
        return dataset.num_frames, dataset.tasks, dataset.stats[ACTION]["mean"].tolist()

    first = start()
    assert hub.traffic.meta_bytes == hub.traffic.bytes > 0
    hub.reset()
    assert start() == first
    assert (hub.traffic.requests, hub.traffic.bytes) == (1, 0)


def test_a_new_commit_is_not_served_from_the_cache(hub, cosmos, tmp_path):
    folder = cosmos.success.copy_to(tmp_path / "repo").path
    before = open_dataset(hub.add("lab/growing", folder))
    before.episode(2).frames(WRIST, [0])
    shutil.rmtree(folder)
    changed = cosmos.failure.copy_to(folder)
    after = open_dataset("lab/growing")
    assert after.commit != before.commit
    changed.check_images(after.episode(2).frames(WRIST), WRIST, 2, np.arange(changed.lengths[2]))


def test_what_the_cache_holds_works_offline(hub, served, painted, monkeypatch):
    tasks = open_dataset(served).tasks
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    hub.reset()
    dataset = open_dataset(served)
    assert (dataset.num_frames, dataset.tasks) == (painted.num_frames, tasks)
    with pytest.raises(AccessError, match="HF_HUB_OFFLINE"):
        dataset.episode(0)[ACTION]
    with pytest.raises(AccessError, match="HF_HUB_OFFLINE"):
        open_dataset("lab/never-seen")
    assert hub.log == []


def test_a_repository_opened_by_its_top_works_offline_too(hub, cosmos, monkeypatch):
    source = hub.add("lab/droid", cosmos.path)
    roots = find_roots(source)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert find_roots(source) == roots


def flip_a_bit(data):
    return data[: len(data) // 2] + bytes([data[len(data) // 2] ^ 1]) + data[len(data) // 2 + 1 :]


@pytest.mark.parametrize("spoil", [lambda data: b"", lambda data: data[:-9], flip_a_bit], ids=["empty", "cut", "bit"])
def test_a_damaged_cache_heals(hub, served, expected, spoil):
    batches(served)
    assert cache_files()
    for path in cache_files():
        path.write_bytes(spoil(path.read_bytes()))
    assert_identical(batches(served), expected)
    hub.reset()
    open_dataset(served)
    assert hub.traffic.bytes == 0


def test_the_cache_keeps_to_its_setting(served, expected, monkeypatch):
    monkeypatch.setenv("DROID_CACHE_MB", "0")
    assert_identical(batches(served), expected)
    assert cache_files() == []


def test_a_cache_that_cannot_be_written_is_done_without(served, expected, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("HF_HOME", str(tmp_path / "file"))
    assert_identical(batches(served), expected)


@pytest.mark.parametrize("way", ["folder", "hub", "url"])
@pytest.mark.parametrize("prefix", ["../sibling/", "data/../../sibling/", "..\\sibling\\", "{absolute}/"])
def test_paths_in_metadata_cannot_leave_the_root(hub, variant, tmp_path, way, prefix):
    small = variant(lengths=(3, 2), cameras=(WRIST,), codec="h264")
    root, sibling = small.copy_to(tmp_path / "root").path, small.copy_to(tmp_path / "sibling").path
    info = json.loads((root / "meta/info.json").read_text())
    info |= {key: prefix.format(absolute=sibling) + info[key] for key in ("data_path", "video_path")}
    (root / "meta/info.json").write_text(json.dumps(info))
    source = {"folder": root, "hub": hub.add("lab/both", tmp_path) + "/root", "url": root.as_uri()}[way]
    for read in (lambda episode: episode[ACTION], lambda episode: episode.frames(WRIST)):
        with pytest.raises(CorruptDataError, match="outside"):
            read(open_dataset(source).episode(0))
    assert not [request for request in hub.log if "sibling" in request.path]


def test_links_inside_a_folder_are_ordinary(painted, expected, tmp_path):
    for name in ("meta", "data", "videos"):
        (tmp_path / name).symlink_to(painted.path / name)
    assert_identical(batches(tmp_path), expected)


def test_a_folder_never_causes_a_request(hub, painted, tmp_path, monkeypatch):
    hub.add("lab/data", painted.path)
    copy = painted.copy_to(tmp_path / "lab/data")
    (copy.path / "meta/info.json").unlink()
    monkeypatch.chdir(tmp_path)
    for source in ("lab/data", "lab/absent", "./absent"):
        with pytest.raises(MissingFileError):
            open_dataset(source)
    assert hub.log == []


def test_a_password_in_a_url_opens_the_dataset_and_is_shown_nowhere(cosmos):
    top = "memory://ada:s3cret@lab/droid"
    fsspec.filesystem("memory").put(str(cosmos.path), top, recursive=True)
    dataset = open_dataset(find_roots(top)[1])
    assert dataset.source == "memory://ada@lab/droid/success" and dataset.num_frames == cosmos.success.num_frames
    for source in (top, f"{top}/absent"):
        with pytest.raises(DataError, match="ada@lab") as refusal:
            open_dataset(source)
        assert "s3cret" not in str(refusal.value)
