import json
import shutil

import pytest
from droid_data import DatasetWriter, open_dataset
from droid_data.writer import copy_dataset, push_dataset, upload
from droid_dataset.main import main
from support import WRIST


def run(*words):
    return main([str(word) for word in words])


def test_copy_takes_episodes_cameras_a_size_and_a_task(painted, tmp_path, capsys):
    flags = ["--episodes", "1,3", "6-8", "14:16", "--drop-episodes", 7, "--cameras", WRIST, "--image-size", 24, 36]
    assert run("copy", painted.path, "--out", tmp_path, *flags, "--codec", "h264", "--task", "tidy", "--json") == 0
    assert json.loads(capsys.readouterr().out)["clips_encoded"] == 6
    dataset = open_dataset(tmp_path)
    assert dataset.episodes.ids == [painted.episode_id(episode) for episode in (1, 3, 6, 8, 14, 15)]
    assert (dataset.tasks, dataset.features[WRIST].info["video.codec"]) == ({0: "tidy"}, "h264")
    images = dataset.episode(3).frames(WRIST)
    assert images.shape[1:] == (24, 36, 3)
    painted.check_images(images, WRIST, 8, range(painted.lengths[8]))


def test_copy_samples_and_drops_every_camera(painted, tmp_path):
    assert run("copy", painted.path, "--out", tmp_path, "--sample", 4, "--cameras") == 0
    dataset = open_dataset(tmp_path)
    assert (len(set(dataset.episodes.labs)), dataset.cameras) == (4, [])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--episodes", "99"], "no episode 99"),
        (["--episodes", "first"], "write 7, 10-19"),
        (["--drop-episodes", "0-999"], "no episodes to copy"),
        (["--cameras", "wrist"], WRIST),
        (["--relabel", "one"], "pairs"),
        (["--codec", "vp8"], "choose from: av1"),
        (["--quality", "900"], "quality 900"),
        (["--image-size", "0", "8"], "image size"),
    ],
)
def test_a_mistake_gets_one_line_and_no_folder(painted, tmp_path, capsys, flags, message):
    assert run("copy", painted.path, "--out", tmp_path / "out", *flags) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "out").exists()


@pytest.fixture
def folder(painted, hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", hub.token)
    return painted.copy_to(tmp_path / "place/set").path


def test_push_is_private_keeps_the_licence_and_sends_metadata_last(folder, hub, painted, monkeypatch):
    monkeypatch.setattr(upload, "FILES_PER_COMMIT", 4)
    (folder / "README.md").write_text("---\nlicense: cc-by-4.0\ntags: [droid]\n---\nBy a lab.")
    (folder / ".env").write_text("secret")
    assert run("push", folder, "me/set", "--tags", "mine") == 0
    repo = hub.repo("me/set")
    assert (repo.private, repo.tags) == (True, ["v3.0"])
    card = (repo.folder / "README.md").read_text()
    assert all(text in card for text in ("license: cc-by-4.0", "- droid", "- LeRobot", "- mine", "By a lab."))
    assert ".env" not in repo.files()
    written = sorted(repo.files(), key=lambda name: (repo.folder / name).stat().st_mtime_ns)
    assert written[-1].startswith("meta/")
    painted.check_images(open_dataset("me/set").episode(5).frames(WRIST, [3]), WRIST, 5, 3)


def test_push_replaces_a_dataset_only_when_asked_and_then_wholly(folder, hub, tmp_path, capsys):
    assert run("push", folder, "me/set", "--public", "--license", "mit") == 0
    copy_dataset([(open_dataset(folder), [0])], small := tmp_path / "small")
    assert run("push", small, "me/set", "--overwrite") == 2
    assert "is public" in capsys.readouterr().err
    assert run("push", small, "me/set", "--public") == 2
    assert "--overwrite" in capsys.readouterr().err
    assert open_dataset("me/set").num_episodes > 1
    assert run("push", small, "me/set", "--public", "--overwrite") == 0
    assert hub.repo("me/set").files() == sorted(open_dataset(small).store.list())
    assert "license: mit" in (hub.repo("me/set").folder / "README.md").read_text()


def test_episodes_that_are_on_the_hub_alone_survive_a_push(folder, hub, painted):
    push_dataset(folder, "me/set", subfolder="success", branch="more", videos=False)
    assert not any("videos/" in name for name in hub.repo("me/set").files())
    push_dataset(folder, "me/set", subfolder="success", branch="more", overwrite=True)
    shutil.rmtree(folder / "videos")
    push_dataset(folder, "me/set", subfolder="success", branch="more", overwrite=True)
    painted.check_images(open_dataset("me/set/success@more").episode(5).frames(WRIST, [3]), WRIST, 5, 3)


def test_push_says_why_it_cannot(folder, hub, monkeypatch, capsys):
    def refusal(*flags, name="me/set"):
        assert run("push", folder, name, *flags) == 2
        return capsys.readouterr().err

    (folder / "README.md").write_text("---\nlicense: cc-by-4.0\n---\n")
    assert "is not replaced by mit" in refusal("--license", "mit")
    assert "not a valid name" in refusal(name="a/b/c")
    with DatasetWriter(folder, resume=True):
        assert "another writer" in refusal()
    monkeypatch.setenv("HF_TOKEN", "hf_stranger")
    assert "write access" in refusal()
    monkeypatch.setenv("HF_TOKEN", hub.token)
    next(folder.glob("data/*/*")).unlink()
    assert "would be incomplete" in refusal()
    assert not hub.repo("me/set").files()
