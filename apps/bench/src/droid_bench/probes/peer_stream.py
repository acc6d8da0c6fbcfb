"""The probe of lerobot's streaming loader."""

import os
from typing import Any

from droid_bench.probes import CAMERAS, consume, windows


def peer_stream(
    source: str,
    samples: int = 0,
    seconds: float = 0,
    history: int = 1,
    size: int = 96,
    workers_per_core: int = 1,
    **options: Any,
) -> dict[str, Any]:
    """`options` go to StreamingLeRobotDataset."""
    from lerobot.datasets import StreamingLeRobotDataset
    from torch.utils.data import DataLoader
    from torchvision.transforms.v2 import Resize

    repo_id, subfolder = source.rsplit("/", 1)
    # It always gives each camera's current frame, and is quickest when that is not asked for as a window.
    asked = {key: offsets for key, offsets in windows(history).items() if history > 1 or key not in CAMERAS}
    dataset = StreamingLeRobotDataset(
        repo_id,
        subfolder=subfolder,
        revision="main",
        delta_timestamps={key: [offset / 15 for offset in offsets] for key, offsets in asked.items()},
        image_transforms=Resize((size, size)),
        return_uint8=True,
        repeat=True,
        **options,
    )
    return consume(DataLoader(dataset, 32, num_workers=workers_per_core * (os.cpu_count() or 1)), samples, seconds)
