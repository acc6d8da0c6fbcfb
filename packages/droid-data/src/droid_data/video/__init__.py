"""Frames from MP4 files by byte range, and from images embedded in rows."""

from droid_data.video.reader import VideoReader
from droid_data.video.scaling import Fit, Scaling

__all__ = ["Fit", "Scaling", "VideoReader"]
