"""The stand-in Hub, as the real huggingface_hub client and plain HTTP see it."""

import threading
import time

import pytest
from droid_data.testing import HubProcess, StandInHub
from huggingface_hub import HfApi, HfFileSystem, errors
from huggingface_hub.utils import httpx

VIDEO = bytes(range(256)) * 400


@pytest.fixture
def folder(hub):
    folder = hub.root / "lab/data"
    (folder / "meta").mkdir(parents=True)
    (folder / "meta/info.json").write_text("{}")
    (folder / "a b.mp4").write_bytes(VIDEO)
    return folder


@pytest.fixture
def client():
    with httpx.Client(follow_redirects=True) as client:
        yield client


def video_url(hub):
    return f"{hub.endpoint}/datasets/lab/data/resolve/main/a%20b.mp4"


def test_the_real_client_downloads_a_snapshot(hub, folder, tmp_path):
    HfApi(hub.endpoint).snapshot_download("lab/data", repo_type="dataset", local_dir=tmp_path, token=hub.token)
    assert (tmp_path / "a b.mp4").read_bytes() == VIDEO
    assert (tmp_path / "meta/info.json").read_text() == "{}"
    assert {302, 307} <= {request.status for request in hub.log}
    assert (hub.traffic.video_bytes, hub.traffic.meta_bytes, hub.traffic.tokens_sent_to_cdn) == (len(VIDEO), 2, 0)


def test_the_commit_follows_the_files(hub, folder):
    api = HfApi(hub.endpoint)
    hub.add("lab/data", folder, tags=["v3.0"])
    before = api.dataset_info("lab/data").sha
    assert api.dataset_info("lab/data", revision="v3.0").sha == before
    (folder / "README.md").write_text("new")
    assert api.dataset_info("lab/data").sha != before
    with pytest.raises(errors.RevisionNotFoundError):
        api.dataset_info("lab/data", revision="v9")


@pytest.mark.parametrize(
    ("kind", "error"), [("private", errors.RepositoryNotFoundError), ("gated", errors.GatedRepoError)]
)
def test_closed_repositories_need_the_token(hub, folder, tmp_path, kind, error):
    hub.add("lab/data", folder, **{kind: True})
    where = {"repo_id": "lab/data", "filename": "a b.mp4", "repo_type": "dataset", "local_dir": tmp_path}
    for token in (False, "hf_stranger"):
        with pytest.raises(error):
            HfApi(hub.endpoint).hf_hub_download(**where, token=token)
    HfApi(hub.endpoint).hf_hub_download(**where, token=hub.token)
    assert (tmp_path / "a b.mp4").read_bytes() == VIDEO


def test_buckets_read_through_the_real_file_system(hub, folder):
    source = hub.add_bucket("lab/bucket", folder)
    files = HfFileSystem(endpoint=hub.endpoint, token=False, skip_instance_cache=True)
    assert sorted(files.ls(source, detail=False)) == ["buckets/lab/bucket/a b.mp4", "buckets/lab/bucket/meta"]
    assert files.cat_file(f"{source}/a b.mp4", 10, 20) == VIDEO[10:20]


def test_signed_urls_expire_and_cover_only_the_range_asked_for(hub, folder, client):
    narrow = client.get(video_url(hub), headers={"Range": "bytes=-5"})
    assert (narrow.status_code, narrow.content) == (206, VIDEO[-5:])
    assert client.get(narrow.url, headers={"Range": "bytes=0-4"}).status_code == 403
    hub.set(ignore_range=True)
    assert client.get(narrow.url, headers={"Range": "bytes=-5"}).content == VIDEO
    hub.set(url_lifetime_s=-1)
    assert client.get(video_url(hub)).status_code == 403


def test_faults_are_seeded(hub, folder, client):
    def outcomes(seed):
        with StandInHub(hub.root, fault_rate=0.3, seed=seed) as faulty:
            for _ in range(30):
                try:
                    yield client.get(video_url(faulty)).status_code
                except httpx.RemoteProtocolError:
                    yield "cut"

    first = list(outcomes(0))
    assert set(first) == {200, 429, 503, "cut"}
    assert list(outcomes(0)) == first != list(outcomes(1))


def test_a_stalled_hub_stops_at_once_and_leaves_no_thread(hub, folder, client):
    before = set(threading.enumerate())
    with StandInHub(hub.root, fault_rate=1, faults=("stall",)) as stalled, pytest.raises(httpx.ReadTimeout):
        client.get(video_url(stalled), timeout=0.2)
    assert set(threading.enumerate()) <= before


def test_a_hub_process_is_throttled_and_controlled_from_outside(hub, folder, client):
    with HubProcess(hub.root, latency_s=0.05, total_mbps=1) as process:
        start = time.monotonic()
        assert client.get(video_url(process)).content == VIDEO
        assert time.monotonic() - start >= 0.2
        assert (process.traffic.resolver_requests, process.traffic.bytes) == (1, len(VIDEO))
        process.reset()
        process.outage(60)
        with pytest.raises(httpx.RemoteProtocolError):
            client.get(video_url(process))
        assert process.traffic.requests == process.traffic.faults == 1
