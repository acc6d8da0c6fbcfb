"""A video of the first episodes, one after another: every camera, under the instruction and the outcome."""

import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from droid_data.writer.preview import write_preview
from droid_deploy.loop import OnTick
from droid_deploy.robot import Observation
from droid_deploy.robots.gym import GymRobot
from droid_deploy.trials import Trial
from PIL import Image, ImageDraw, ImageFont

_HEIGHT, _CAPTION, _LEAST_WIDTH = 256, 44, 400
_OUTCOMES = {True: ("success", "#1b6e3c"), False: ("failure", "#a32222"), None: ("", "#333333")}


class Film:
    def __init__(self, episodes: int, fps: float) -> None:
        self._episodes, self._fps = episodes, fps
        self._frames: dict[int, list[list[Image.Image]]] = {}

    def watch(self, number: int, robot: GymRobot) -> OnTick | None:
        """With `render_mode=rgb_array` the environment's own picture is shown, else its cameras."""
        if number >= self._episodes:
            return None

        def keep(observation: Observation, _action: np.ndarray) -> None:
            values = [robot.env.render()] if robot.env.render_mode == "rgb_array" else observation.values()
            if pictures := [Image.fromarray(value) for value in values if _is_picture(value)]:
                small = [each if each.height <= _HEIGHT else _scaled(each) for each in pictures]
                self._frames.setdefault(number, []).append(small)

        return keep

    def write(self, path: Path, trials: Sequence[Trial]) -> bool:
        """False where there was nothing to see."""
        if not self._frames:
            return False
        write_preview(path, self._pages(trials), self._fps)
        return True

    def _pages(self, trials: Sequence[Trial]) -> Iterator[np.ndarray]:
        width = max(sum(_scaled(each).width for each in self._frames[min(self._frames)][0]), _LEAST_WIDTH)
        for number, frames in sorted(self._frames.items()):
            page = _captioned(trials[number], width)
            # The last picture stays for half a second, to mark the end of the episode.
            for pictures in frames + frames[-1:] * round(self._fps / 2):
                left = 0
                for picture in map(_scaled, pictures):
                    page.paste(picture, (left, _CAPTION))
                    left += picture.width
                yield np.array(page)


def _is_picture(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == np.uint8 and value.shape[2:] == (3,)


def _scaled(picture: Image.Image) -> Image.Image:
    width = 2 * round(picture.width * _HEIGHT / picture.height / 2)
    return picture.resize((width, _HEIGHT), Image.Resampling.BILINEAR)


def _captioned(trial: Trial, width: int) -> Image.Image:
    outcome, colour = _OUTCOMES[trial.success]
    page = Image.new("RGB", (width, _HEIGHT + _CAPTION), colour)
    text = ": ".join(filter(None, (f"{trial.number + 1}. {outcome}", trial.task)))
    ImageDraw.Draw(page).text((8, 4), textwrap.fill(text, width // 8, max_lines=2), font=ImageFont.load_default(15))
    return page
