"""lerobot's dataset classes over droid-data's reader and writer. Needs the `lerobot` extra."""

from droid_data.lerobot.dataset import LeRobotDataset
from droid_data.lerobot.encoder_configs import DepthEncoderConfig, RGBEncoderConfig, VideoEncoderConfig
from droid_data.lerobot.metadata import LeRobotDatasetMetadata
from droid_data.lerobot.multi import MultiLeRobotDataset
from droid_data.lerobot.streaming import StreamingLeRobotDataset

__all__ = [
    "DepthEncoderConfig",
    "LeRobotDataset",
    "LeRobotDatasetMetadata",
    "MultiLeRobotDataset",
    "RGBEncoderConfig",
    "StreamingLeRobotDataset",
    "VideoEncoderConfig",
]
