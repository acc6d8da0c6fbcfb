"""A policy's predicted actions against recorded ones, beside baselines that learn nothing or next to nothing."""

from droid_analytics.open_loop.baselines import Ridge, hold_still
from droid_analytics.open_loop.evaluate import ChunkPolicy, OpenLoop, evaluate_open_loop
from droid_analytics.open_loop.layout import Layout, describe_features
from droid_analytics.open_loop.metrics import chunk_errors, dimension_errors

__all__ = [
    "ChunkPolicy",
    "Layout",
    "OpenLoop",
    "Ridge",
    "chunk_errors",
    "describe_features",
    "dimension_errors",
    "evaluate_open_loop",
    "hold_still",
]
