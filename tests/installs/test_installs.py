"""Each row of docs/installing.md installs into a clean environment and does its job there."""

import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support import WRIST

pytestmark = pytest.mark.install
ROOT = Path(__file__).parents[2]
ROWS = dict(re.findall(r"^\| (\w+)[^|]*\| `(\./[^`]+)` \|", (ROOT / "docs/installing.md").read_text(), re.MULTILINE))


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


class Environment:
    def __init__(self, folder, python=sys.executable):
        self.folder, self.python = folder, folder / "env/bin/python"
        run("uv", "venv", "--seed", "--python", python, folder / "env", cwd=folder)

    def install(self, row, wheels, *more):
        named = [f"{wheels[name]}{extras}" for _, name, extras in members(row)]
        run("uv", "pip", "install", "--python", self.python, *named, *more, cwd=self.folder)
        return self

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


def test_data_alone_from_git_with_pip(tmp_path, painted):
    environment = Environment(tmp_path)
    urls = [f"{name} @ git+{ROOT.as_uri()}#subdirectory={folder}" for folder, name, _ in members("reading")]
    environment.run("pip", "install", "--no-compile", *urls)
    program = f"""
import droid_data, droid_data.writer
droid_data.writer.copy_dataset([{str(painted.path)!r}], "copy")
print(sum(len(batch["task"]) for batch in droid_data.open_dataset("copy").stream({{{WRIST!r}: [0]}})))
"""
    assert int(environment.run("python", "-c", program)) == painted.num_frames
    assert "torch" not in environment.packages()


def test_analytics_without_torch(tmp_path, wheels, painted):
    environment = Environment(tmp_path).install("analytics", wheels)
    environment.run("droid-dataset", "analyze", painted.path, "--out", "analysis")
    assert (tmp_path / "analysis/index.html").exists() and "torch" not in environment.packages()


def test_training_alone(tmp_path, wheels, painted):
    environment = Environment(tmp_path).install("training", wheels)
    program = f"""
import droid_data, droid_policy
droid_policy.train([droid_data.open_dataset({str(painted.path)!r})], "run", droid_policy.TrainConfig(steps=2))
print(droid_policy.load_policy("run").horizon)
"""
    assert environment.run("python", "-c", program) == "8\n" and "onnx" not in environment.packages()


def test_the_whole_runs_the_demo_and_a_bare_robot_runs_its_bundle(tmp_path_factory, wheels):
    whole = Environment(tmp_path_factory.mktemp("whole")).install("everything", wheels)
    whole.run("droid-demo", "--out", "demo", "--episodes", 40, "--steps", 20, "--rollouts", 2)
    assert "closed-loop/rollouts.mp4" in (whole.folder / "demo/index.html").read_text()

    robot = Environment(tmp_path_factory.mktemp("robot"), "3.10").install("robots", wheels, "numpy<2")
    assert robot.packages().isdisjoint({"torch", "pyarrow", "av", "transformers"})
    timing = json.loads(robot.run("droid-robot", "time", whole.folder / "demo/bundle", "--json"))
    assert timing["provider"] == "cpu"
