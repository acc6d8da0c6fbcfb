"""How large the inputs are and how long each measurement lasts."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Scale:
    name: str
    episodes: int
    episodes_per_data_file: int
    clip_frames: int
    """Frames that are encoded; video files repeat them."""
    video_frames: int
    """Frames in a video file."""
    samples: int
    """Where traffic is read, and where a stream counts as warm."""
    seconds: float
    """The span of a rate measurement."""
    soak_seconds: float
    outage_seconds: float

    @property
    def is_full(self) -> bool:
        """Targets are set for the full scale, and judged only there."""
        return self.name == "full"


SCALES = {
    "quick": Scale("quick", 240, 30, 240, 3_600, samples=1_024, seconds=3, soak_seconds=20, outage_seconds=3),
    "full": Scale("full", 57_660, 930, 720, 14_400, samples=12_448, seconds=15, soak_seconds=900, outage_seconds=60),
}
