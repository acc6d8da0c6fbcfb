"""Writing LeRobot v3.0 datasets: recording, copying and uploading."""

from typing import TYPE_CHECKING

from droid_data.lazy import lazy_exports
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
# These two load the Hub's client, which recording has no use for.
__getattr__ = lazy_exports(__name__, {"copying": ["copy_dataset"], "upload": ["push_dataset"]})
