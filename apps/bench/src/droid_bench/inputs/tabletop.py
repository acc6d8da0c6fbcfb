"""Simulated demonstrations of one fixed task, with the flat `observation.state` and `action` that lerobot needs."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from droid_data import DatasetWriter, open_dataset
from droid_data.writer import VideoEncoder
from droid_sim.recording import record
from droid_sim.settings import RecordSettings

from droid_bench.probes.training import JOINED, VIEWS

_ENCODER = VideoEncoder("h264", quality=12, gop=2, preset="ultrafast", pix_fmt="yuv444p", threads=1)


def write_flat_tabletop(path: Path, episodes: int, side: int) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        settings = RecordSettings(scene="basic", fixed_task=True, episodes=episodes, failures=0, image_size=side)
        record(Path(folder), settings)
        source = open_dataset(Path(folder, "success"))
        sizes = {key: sum(source.features[part].size for part in parts) for key, parts in JOINED.items()}
        features: dict[str, Any] = {
            key: {"dtype": "float32", "shape": (size,), "names": None} for key, size in sizes.items()
        }
        picture = {"dtype": "video", "shape": (side, side, 3), "names": ["height", "width", "channels"]}
        features |= dict.fromkeys(VIEWS, picture)
        with DatasetWriter(path, fps=source.fps, features=features, encoder=_ENCODER) as writer:
            for episode in source.scan([part for parts in JOINED.values() for part in parts]):
                columns = {key: np.hstack([episode[part] for part in parts]) for key, parts in JOINED.items()}
                columns |= {key: episode.frames(camera) for key, camera in VIEWS.items()}
                rows = zip(*columns.values(), strict=True)
                writer.add_episode(dict(zip(columns, row, strict=True), task=episode.task) for row in rows)
