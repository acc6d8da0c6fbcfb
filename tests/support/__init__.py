"""Generated datasets whose every pixel and number is known, written without droid-data."""

from support.painted import Painted, make_cosmos, make_dataset
from support.pixels import paint, read_ids
from support.spec import CAMERAS, EXTERIOR_1, EXTERIOR_2, SIGNALS, WRIST, Spec

__all__ = [
    "CAMERAS",
    "EXTERIOR_1",
    "EXTERIOR_2",
    "SIGNALS",
    "WRIST",
    "Painted",
    "Spec",
    "make_cosmos",
    "make_dataset",
    "paint",
    "read_ids",
]
