"""The compressed bytes that some frames of one episode need, between fetching and decoding."""

from dataclasses import dataclass

import numpy as np

from droid_data.info import Feature
from droid_data.video.index import Segment, VideoIndex


@dataclass(frozen=True)
class Clip:
    camera: Feature
    path: str
    where: str
    """The episode and file, for messages."""
    index: VideoIndex
    wanted: np.ndarray
    """The packet that shows each frame asked for."""
    packets: dict[Segment, list[memoryview]]

    def targets(self) -> dict[int, list[int]]:
        """For each wanted packet, the places in the result that show it."""
        places: dict[int, list[int]] = {}
        for place, packet in enumerate(self.wanted.tolist()):
            places.setdefault(packet, []).append(place)
        return places
