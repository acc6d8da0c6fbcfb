"""Each row of docs/installing.md installs into a clean environment and does its job there.

Rows without torch are installed in every way. The others take minutes, so they are installed with uv from wheels
unless DROID_TEST_EVERY_INSTALL is set. Git URLs give what is committed.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support import WRIST
from support.bundles import write_echo_bundle

pytestmark = pytest.mark.install
ROOT = Path(__file__).parents[2]
ROWS = dict(re.findall(r"^\| (\w+)[^|]*\| `(\./[^`]+)` \|", (ROOT / "docs/installing.md").read_text(), re.MULTILINE))
EVERY_WAY = [f"{installer} from {origin}" for installer in ("uv", "pip") for origin in ("wheels", "git")]
WITH_TORCH = EVERY_WAY if os.environ.get("DROID_TEST_EVERY_INSTALL") else EVERY_WAY[:1]


def run(*command, cwd=ROOT):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def members(row):
    """The folder, distribution name and extras of each entry of a row."""
    for pattern, extras in re.findall(r"\./([^\s\[]+)(\[\S+\])?", ROWS[row]):
        for folder in sorted(ROOT.glob(pattern)):
            name = re.search(r'^name = "(.+)"', (folder / "pyproject.toml").read_text(), re.MULTILINE)[1]
            yield folder.relative_to(ROOT).as_posix(), name, extras


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    for member, _, _ in members("everything"):
        run("uv", "build", "--wheel", "--out-dir", folder, member)
    return {wheel.name.partition("-")[0].replace("_", "-"): wheel for wheel in folder.glob("*.whl")}


@pytest.fixture
def install(tmp_path_factory, wheels):
    """Makes a clean environment that holds a row."""
    made = []

    def install(row, way, *more, python=sys.executable):
        made.append(environment := Environment(tmp_path_factory.mktemp(row), python))
        named = [
            f"{name}{extras} @ git+{ROOT.as_uri()}#subdirectory={folder}" if "git" in way else f"{wheels[name]}{extras}"
            for folder, name, extras in members(row)
        ]
        if way.startswith("pip"):
            environment.run("pip", "install", "--no-compile", *named, *more)
        else:
            run("uv", "pip", "install", "--python", environment.python, *named, *more, cwd=environment.folder)
        return environment

    yield install
    for environment in made:
        shutil.rmtree(environment.folder)


class Environment:
    def __init__(self, folder, python):
        self.folder, self.python = folder, folder / "env/bin/python"
        run("uv", "venv", "--seed", "--python", python, folder / "env", cwd=folder)

    def packages(self):
        listed = json.loads(run("uv", "pip", "list", "--python", self.python, "--format", "json", cwd=self.folder))
        return {each["name"] for each in listed}

    def run(self, program, *arguments):
        return run(self.python.with_name(program), *arguments, cwd=self.folder)


def test_wheels_hold_every_source_file(wheels):
    for folder, name, _ in members("everything"):
        sources = {path.removeprefix(f"{folder}/src/") for path in run("git", "ls-files", f"{folder}/src").split()}
        assert any(path.endswith("/py.typed") for path in sources)
        assert sources <= set(zipfile.ZipFile(wheels[name]).namelist())


@pytest.mark.parametrize("way", EVERY_WAY)
def test_data_alone(install, way, painted):
    environment = install("reading", way)
    program = f"""
import droid_data, droid_data.writer
droid_data.writer.copy_dataset([{str(painted.path)!r}], "copy")
print(sum(len(batch["task"]) for batch in droid_data.open_dataset("copy").stream({{{WRIST!r}: [0]}})))
"""
    assert int(environment.run("python", "-c", program)) == painted.num_frames
    assert "torch" not in environment.packages()


@pytest.mark.parametrize("way", EVERY_WAY)
def test_analytics_without_torch(install, way, painted):
    environment = install("analytics", way)
    environment.run("droid-dataset", "analyze", painted.path, "--out", "analysis")
    assert (environment.folder / "analysis/index.html").exists() and "torch" not in environment.packages()


@pytest.mark.parametrize("way", EVERY_WAY)
def test_a_bare_robot_on_python_3_10_and_numpy_1(install, way, tmp_path):
    robot = install("robots", way, "numpy<2", python="3.10")
    assert robot.packages().isdisjoint({"torch", "pyarrow", "av", "transformers"})
    assert json.loads(robot.run("droid-robot", "time", write_echo_bundle(tmp_path), "--json"))["provider"] == "cpu"


@pytest.mark.parametrize("way", WITH_TORCH)
def test_the_lerobot_classes_without_lerobot(install, way, painted):
    environment = install("lerobot", way)
    program = f"""
from droid_data.lerobot import LeRobotDataset
dataset = LeRobotDataset("a/b", {str(painted.path)!r})
print(dataset[3]["index"].item(), len(dataset.meta.episodes), len(dataset.meta.tasks))
"""
    assert environment.run("python", "-c", program) == f"3 {painted.num_episodes} {len(painted.tasks)}\n"
    assert "lerobot" not in environment.packages()


@pytest.mark.parametrize("way", WITH_TORCH)
def test_training_alone(install, way, painted):
    environment = install("training", way)
    program = f"""
import droid_data, droid_policy
droid_policy.train([droid_data.open_dataset({str(painted.path)!r})], "run", droid_policy.TrainConfig(steps=2))
print(droid_policy.load_policy("run").horizon)
"""
    assert environment.run("python", "-c", program) == "8\n" and "onnx" not in environment.packages()


@pytest.mark.parametrize("way", WITH_TORCH)
def test_the_whole_runs_the_demo_and_a_bare_robot_runs_its_bundle(install, way):
    whole = install("everything", way)
    whole.run("droid-demo", "--out", "demo", "--episodes", 40, "--steps", 20, "--rollouts", 2)
    assert "closed-loop/rollouts.mp4" in (whole.folder / "demo/index.html").read_text()

    robot = install("robots", way, "numpy<2", python="3.10")
    timing = json.loads(robot.run("droid-robot", "time", whole.folder / "demo/bundle", "--json"))
    assert timing["provider"] == "cpu"
