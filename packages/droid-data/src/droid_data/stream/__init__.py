"""Shuffled batches from datasets of any size, with each frame decoded once."""

from droid_data.stream.options import Part, StreamOptions
from droid_data.stream.stream import Batch, Stream, mix

__all__ = ["Batch", "Part", "Stream", "StreamOptions", "mix"]
