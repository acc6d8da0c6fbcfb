"""bundle.json, which says what a bundle's graphs take and give. docs/deploying.md describes the format."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from droid_deploy.errors import DeployError

FORMAT, VERSION = "droid-bundle", 1
MANIFEST, MODEL, REFERENCE, SOURCES = "bundle.json", "model.onnx", "reference.npz", "sources.json"
TEXT_MODEL, TOKENIZER = "text.onnx", "tokenizer.json"
FILES = (MANIFEST, MODEL, REFERENCE, SOURCES, TEXT_MODEL, TOKENIZER)
OUTPUT = "output"
POLICY, CLASSIFIER = "policy", "success classifier"


@dataclass(frozen=True)
class Manifest:
    role: str
    """POLICY or CLASSIFIER."""
    fps: float
    inputs: dict[str, Any]
    """A policy's frame offsets, or a classifier's shares of the way through an episode."""
    sizes: dict[str, int]
    """Of each input that is not a camera."""
    camera_shapes: dict[str, list[int]]
    """Height and width in the training data."""
    output_scale: list[float]
    """The range of each output dimension in the training data, which tolerances are shares of."""
    precision: str = "fp32"
    outputs: list[dict[str, Any]] = field(default_factory=list)
    horizon: int = 1
    image_size: list[int] = field(default_factory=list)
    fit: str = "stretch"
    reads_text: bool = False
    state_ranges: dict[str, list[list[float]]] = field(default_factory=dict)
    """Lows and highs in the training data."""
    profile: dict[str, Any] = field(default_factory=dict)
    robot_type: str | None = None

    def save(self, folder: Path) -> None:
        document = {"format": FORMAT, "version": VERSION, **dataclasses.asdict(self)}
        (folder / MANIFEST).write_text(json.dumps(document, indent=1), encoding="utf-8")


def is_bundle(path: Path) -> bool:
    return (path.expanduser() / MANIFEST).is_file()


def read_manifest(folder: Path) -> Manifest:
    if not is_bundle(folder):
        raise DeployError(f"{folder} is not a bundle, a folder with {MANIFEST}; `droid-robot export RUN` makes one")
    try:
        document = json.loads((folder / MANIFEST).read_bytes())
        if (found := (document.pop("format"), document.pop("version"))) != (FORMAT, VERSION):
            raise DeployError(f"{folder} is {found[0]} version {found[1]}; this release reads version {VERSION}")
        return Manifest(**document)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise DeployError(f"{folder / MANIFEST} is damaged: {error}") from error
