"""The episode that is being recorded."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from droid_data.depth import depth_unit
from droid_data.errors import DataError, UsageError
from droid_data.info import BOOKKEEPING, Feature
from droid_data.writer.capture import Capture, Waiting
from droid_data.writer.encoders import VideoEncoder
from droid_data.writer.features import check_frame
from droid_data.writer.rows import EpisodeValues


class Take:
    def __init__(
        self, features: Mapping[str, Feature], fps: float, encoders: Mapping[str, VideoEncoder], staging: Path
    ) -> None:
        self._features = {key: feature for key, feature in features.items() if key not in BOOKKEEPING}
        self._rows: list[dict[str, Any]] = []
        self._ended = False
        self.saving_as: int | None = None
        """The episode index, while it is unknown whether saving went through."""
        cameras = [feature for feature in self._features.values() if feature.is_camera]
        self.captures = {each.name: Capture(each, fps, encoders.get(each.name), staging) for each in cameras}
        self.depth_units = {each.name: each.info.get("depth_unit") for each in cameras if each.is_depth}

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, frame: Mapping[str, Any]) -> None:
        if self._ended:
            raise UsageError("this episode has ended but is not saved: save it again, or discard it")
        row = check_frame(frame, self._features)
        units = {key: depth_unit(row[key]) for key in self.depth_units}
        for key, unit in units.items():
            if self.depth_units[key] not in (None, unit):
                raise UsageError(
                    f"{key} is of type {row[key].dtype}, so in {unit}, but is kept in {self.depth_units[key]}"
                )
        held = [(capture, capture.hold(row.pop(key))) for key, capture in self.captures.items()]
        self.depth_units.update(units)
        position = len(self._rows)
        try:
            self._keep(position, row, held)
        except KeyboardInterrupt:  # Ctrl-C often means "save what there is", which needs the whole frame in
            self._keep(position, row, held)
            raise

    def _keep(self, position: int, row: dict[str, Any], held: list[tuple[Capture, Waiting]]) -> None:
        """Doing this twice is the same as doing it once."""
        self._rows[position:] = [row]
        for capture, image in held:
            capture.submit(position, image)

    def finish(self) -> EpisodeValues:
        """Wait for the encoders. It can be called again."""
        self._ended = True
        for capture in self.captures.values():
            capture.end()
        columns: dict[str, Any] = {}
        for key, feature in self._features.items():
            if not feature.is_camera:
                values = [row[key] for row in self._rows]
                columns[key] = np.stack(values) if feature.is_numeric else values
        for key, capture in self.captures.items():
            capture.wait()
            if capture.encoded != len(self):
                raise DataError(f"{key} has {capture.encoded} pictures for {len(self)} rows; discard this episode")
            if self._features[key].dtype == "image":
                columns[key] = capture.stills
        pixels = {key: capture.pixels.statistics() for key, capture in self.captures.items()}
        return EpisodeValues.of([row["task"] for row in self._rows], columns, self._features, pixels)

    def close(self) -> None:
        for capture in self.captures.values():
            capture.close()
