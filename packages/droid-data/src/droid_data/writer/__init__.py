"""Writing LeRobot v3.0 datasets: recording, copying and uploading."""

import importlib
from typing import TYPE_CHECKING, Any

from droid_data.writer.encoders import DepthEncoder, VideoEncoder
from droid_data.writer.layout import FileLimits
from droid_data.writer.metadata import Metadata, new_info
from droid_data.writer.recorder import DatasetWriter

if TYPE_CHECKING:
    from droid_data.writer.copying import copy_dataset
    from droid_data.writer.upload import push_dataset

__all__ = [
    "DatasetWriter",
    "DepthEncoder",
    "FileLimits",
    "Metadata",
    "VideoEncoder",
    "copy_dataset",
    "new_info",
    "push_dataset",
]


def __getattr__(name: str) -> Any:
    """These two load the Hub's client, which recording has no use for."""
    if module := {"copy_dataset": "copying", "push_dataset": "upload"}.get(name):
        return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
