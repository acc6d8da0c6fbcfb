"""Writing LeRobot v3.0 datasets: recording, copying and uploading."""

from droid_data.writer.copying import CopyOptions, copy_dataset
from droid_data.writer.encoders import DepthEncoder, VideoEncoder
from droid_data.writer.layout import FileLimits
from droid_data.writer.metadata import Metadata, new_info
from droid_data.writer.recorder import DatasetWriter
from droid_data.writer.upload import push_dataset

__all__ = [
    "CopyOptions",
    "DatasetWriter",
    "DepthEncoder",
    "FileLimits",
    "Metadata",
    "VideoEncoder",
    "copy_dataset",
    "new_info",
    "push_dataset",
]
