"""Each page's commands and Python run in order, cut down in size, among the things that it says a reader has."""

import itertools
import shutil
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from droid_data import open_dataset
from droid_deploy import FRANKA, droid_action_spec
from support import CAMERAS
from support.manual import PAGES, blocks, call, commands, page_name
from support.pretrained import make_text_encoder
from websockets.sync.server import Server

# The demo and the benchmarks have tests of their own, and PushT is not installed.
NOT_RUN = ("droid-demo", "droid-bench", "gym_pusht:gym_pusht/PushT-v0")
SMALLER = {
    "SOURCE": "nvidia/Cosmos3-DROID/success",
    "40000": "5",
    "--sample 200": "--sample 4",
    "$fold": "0",
    '"pick"': '" |  | "',
    "ticks=300": "ticks=3",
    "TrainConfig(": "TrainConfig(steps=2, ",
}
DONE_BEFORE = {
    "evaluation": "droid-train SOURCE --out runs/mlp",
    "deploying": """
        droid-train SOURCE --out RUN --policy vla --preset openpi
        droid-train recordings --out judge --policy success
        droid-robot export judge --out CLASSIFIER""",
    # Only lerobot can write its own folder, so the comparisons with it test that; a run of ours stands in here.
    "policies": "droid-train SOURCE --out outputs/train/act\n"
    + "".join(
        f"droid-train recordings --out runs/fold-{fold} --policy success --folds 5 --fold {fold}\n"
        f"droid-eval runs/fold-{fold}\n"
        for fold in range(5)
    ),
}


def examples(page):
    found = [(language, code) for language, code in blocks(page) if language == "python" or runnable(code)]
    return [("sh", DONE_BEFORE.get(page.stem, "")), *found] if found else []


def runnable(code):
    return [words for words in commands(code) if not set(words) & set(NOT_RUN)]


@pytest.fixture(scope="module")
def text_encoder(tmp_path_factory):
    return make_text_encoder(tmp_path_factory.mktemp("text"))


def brief(words, text_encoder):
    """Flags that make a command take seconds, and download nothing."""
    match words:
        case ["droid-train", *_]:
            return ["--steps", "2", "--batch-size", "4", *["--text-encoder", text_encoder] * ("vla" in words)]
        case ["droid-eval", *_] if "--env" in words:
            return ["--episodes", "1", "--max-steps", "3"]
        case ["droid-eval", *_]:
            return ["--max-episodes", "1"]
        case ["droid-sim", *_]:
            return ["--episodes", "4", "--workers", "1"]
        case ["droid-robot", subcommand, *_]:
            flags = {"export": "--max-error-growth 1", "run": "--ticks 3", "time": "--runs 2", "serve": "--port 0"}
            return flags[subcommand].split()
    return []


def serve_briefly(server, serve_forever=Server.serve_forever):
    threading.Timer(0.2, server.shutdown).start()
    serve_forever(server)


class Driver:
    """Shows an episode, over and over."""

    def __init__(self, episode):
        columns = {key: episode[key] for key in episode.dataset.profile.states}
        columns |= {camera: episode.frames(camera) for camera in CAMERAS}
        moments = [{key: each[at] for key, each in columns.items()} for at in range(len(episode))]
        self._moments = itertools.cycle(moments)

    def read(self):
        return next(self._moments)

    def send(self, action):
        assert action.shape == (8,)

    def halt(self):
        pass


@pytest.fixture
def reader(served, hub, cosmos, variant, tmp_path, monkeypatch):
    """Sets up a reader's folder, arm and token, and gives the names that their Python has."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_TOKEN", hub.token)
    monkeypatch.setattr(Server, "serve_forever", serve_briefly)
    folders = dict.fromkeys(("my-dataset", "other-dataset", "monday", "tuesday"), cosmos.success.path)
    folders |= dict.fromkeys(("recordings", "droid-80", "todays-rollouts"), cosmos.path)
    for name, target in (folders | {"old-v2": variant(version="v2.1").path}).items():
        Path(name).symlink_to(target)
    dataset = open_dataset(cosmos.success.path)
    driver = Driver(episode := dataset.episode(0))
    members = {"observe": driver.read, "act": driver.send, "stop": driver.halt}
    arm = SimpleNamespace(action_spec=droid_action_spec("joint_velocity"), limits=FRANKA, **members)
    monkeypatch.setitem(sys.modules, "my_arm", SimpleNamespace(connect=lambda: arm))
    return {"dataset": dataset, "episode": episode, "driver": driver, "folder": cosmos.path}


class Observation:
    """The arrays that the example's `policy` reads, whichever policy that is by then."""

    def __init__(self, names):
        self._names = names

    def keys(self):
        return self._names["policy"].inputs.keys()

    def __contains__(self, key):
        return key in self.keys()

    def __getitem__(self, key):
        episode = self._names["dataset"].episode(0)
        frames = [5 + offset for offset in self._names["policy"].inputs[key]]
        return episode.frames(key, frames) if key in CAMERAS else episode[key][frames]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=page_name)
def test_examples_run(page, reader, text_encoder):
    reader["observation"] = Observation(reader)
    for language, code in examples(page):
        for large, small in SMALLER.items():
            code = code.replace(large, small)
        if language == "python":
            exec(code, reader)
            continue
        for words in runnable(code):
            if "--out" in words and "--resume" not in words:  # examples reuse their names
                shutil.rmtree(words[words.index("--out") + 1], ignore_errors=True)
            assert call(*words, *brief(words, text_encoder)) == 0, words
