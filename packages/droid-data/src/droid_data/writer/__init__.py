"""Writing LeRobot v3.0 datasets: recording, copying and uploading."""

from droid_data.writer.encoders import DepthEncoder, VideoEncoder
from droid_data.writer.layout import FileLimits
from droid_data.writer.metadata import Metadata, new_info
from droid_data.writer.recorder import DatasetWriter

__all__ = ["DatasetWriter", "DepthEncoder", "FileLimits", "Metadata", "VideoEncoder", "new_info"]
