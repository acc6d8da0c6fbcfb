"""The steps of the demo."""

import os
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from droid_data.testing import HubProcess
from huggingface_hub import snapshot_download

from droid_demo.commands import DemoError, Step, Terminal

SOURCE = "demo/tabletop"
ENVIRONMENT = "droid_sim:TabletopBasic-v0"
ON_DROID = (
    "uv run droid-dataset info nvidia/Cosmos3-DROID",
    "uv run droid-dataset analyze nvidia/Cosmos3-DROID --out runs/analysis",
    "uv run droid-train nvidia/Cosmos3-DROID/success --policy vla --out runs/vla",
    "uv run droid-eval runs/vla",
    "uv run droid-robot export runs/vla --out runs/vla-bundle",
)


@dataclass(frozen=True)
class Tour:
    """What each command reported."""

    recording: dict[str, Any]
    training: dict[str, Any]
    export: dict[str, Any]
    rollouts: dict[str, Any]
    range_requests: int
    streamed_bytes: int
    steps: list[Step]
    seconds: float


def take_tour(out: Path, episodes: int, steps: int, rollouts: int, text_encoder: str) -> Tour:
    started, encoder = time.monotonic(), _fetch_encoder(text_encoder)
    (out / "hub").mkdir(parents=True)
    # A cache of its own: nothing of the stand-in stays in the user's, and their token is not sent to it.
    with HubProcess((out / "hub").absolute()) as hub, tempfile.TemporaryDirectory() as cache:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        loopback = {"HF_ENDPOINT": hub.endpoint, "HF_HOME": cache, "no_proxy": "127.0.0.1,localhost"}
        terminal = Terminal(out, inherited | loopback)
        run = terminal.run
        scene = ("--scene", "basic", "--episodes", episodes)
        recording = run("Record a scripted expert", "droid-sim", "record", "--out", f"hub/{SOURCE}", *scene)
        run("Analyse it by byte range, over loopback", "droid-dataset", "analyze", SOURCE, "--out", "analysis")
        policy = ("--policy", "vla", "--size", "small", "--text-encoder", encoder, "--steps", steps)
        training = run("Stream it and train a VLA", "droid-train", f"{SOURCE}/success", "--out", "run", *policy)
        run("Compare with held-out episodes", "droid-eval", "run", "--out", "open-loop", "--max-episodes", 30)
        export = run("Export to ONNX", "droid-robot", "export", "run", "--out", "bundle")
        scenes = ("--env", ENVIRONMENT, "--episodes", rollouts, "--out", "closed-loop")
        closed_loop = run("Run the bundle in closed loop", "droid-eval", "bundle", *scenes)
        traffic = hub.traffic
    seconds = time.monotonic() - started
    return Tour(recording, training, export, closed_loop, traffic.cdn_requests, traffic.bytes, terminal.steps, seconds)


def _fetch_encoder(name: str) -> Path:
    """Now, since the commands that follow take the stand-in for the Hub."""
    if (folder := Path(name).expanduser()).is_dir():
        return folder.absolute()
    try:
        return Path(snapshot_download(name, allow_patterns=["*.json", "*.txt", "*.model", "model.safetensors"]))
    except (OSError, ValueError) as error:
        raise DemoError(
            f"cannot download {name} ({type(error).__name__}); --text-encoder also takes a folder"
        ) from error
