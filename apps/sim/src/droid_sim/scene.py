"""What lies on the table and what is to be done with it. Lengths are metres in the robot's base frame."""

import dataclasses
import itertools
import math
from dataclasses import dataclass

import numpy as np

COLOURS = {
    "red": (0.92, 0.08, 0.08),
    "green": (0.08, 0.75, 0.12),
    "blue": (0.10, 0.18, 0.95),
    "yellow": (0.98, 0.88, 0.05),
    "purple": (0.72, 0.10, 0.85),
    "cyan": (0.05, 0.88, 0.92),
}
HALF_SIZES = {
    "block": (0.02, 0.02, 0.02),
    "cylinder": (0.02, 0.02, 0.02),
    "bar": (0.05, 0.015, 0.015),
    "bowl": (0.07, 0.07, 0.0125),
}
SHAPES = ("block", "cylinder", "bar")
SKILLS = ("put", "stack", "place")
AREA = np.array([(0.4, -0.2), (0.7, 0.2)])
"""The corners of the rectangle in which centres lie."""
BESIDE = 0.1
"""From an object to the spot on its left (+y, as the robot sees it) or right."""

HELD_OUT_COMBINATIONS = frozenset(
    (colour, shape, skill)
    for (i, colour), (j, shape), (k, skill) in itertools.product(*map(enumerate, (COLOURS, SHAPES, SKILLS)))
    if (i + j + 2 * k) % len(COLOURS) == 0
)
"""The moved object's colour and shape, and the skill: one colour for each shape and skill."""

_ROOM = {"block": 0.046, "cylinder": 0.046, "bar": 0.062, "bowl": 0.076, "spot": 0.055}  # radii, with finger room
_BAR_TURN = math.radians(80)  # from pointing at the robot; at 90 degrees the wrist could turn either way


@dataclass(frozen=True)
class Item:
    colour: str
    shape: str
    x: float
    y: float
    yaw: float

    @property
    def name(self) -> str:
        return f"{self.colour} {self.shape}"


@dataclass(frozen=True)
class Task:
    skill: str
    moved: int
    reference: int
    """The bowl, the block underneath or the neighbour. Like `moved`, it indexes the scene's items."""
    side: int = 0
    """For "place": 1 is left and -1 is right."""


@dataclass(frozen=True)
class Scene:
    items: tuple[Item, ...]
    """The objects, then the bowls."""
    task: Task
    other_task: Task
    """The same, but for the object that is moved."""

    def swapped(self) -> "Scene":
        return dataclasses.replace(self, task=self.other_task, other_task=self.task)


def draw_scene(rng: np.random.Generator, *, full: bool, held_out: bool = False, fixed: bool = False) -> Scene:
    """Items and tasks are drawn alike for every object, so that the picture does not tell which one is meant."""
    count = 4 if full else 3
    skill = SKILLS[rng.integers(len(SKILLS))] if full and not fixed else "put"
    side = int(rng.choice((1, -1))) if skill == "place" else 0
    while True:
        colours = rng.permutation(list(COLOURS)).tolist()[: count + 2]
        shapes = [SHAPES[i] for i in sorted(rng.integers(len(SHAPES) if full else 1, size=count))] + ["bowl"] * 2
        moved, other, reference = rng.permutation(count).tolist()[:3]
        if skill == "put":
            reference = count + int(rng.integers(2))
        if fixed:
            spare = iter(colour for colour in colours if colour not in ("red", "blue"))
            colours = [{moved: "red", reference: "blue"}.get(index) or next(spare) for index in range(count + 2)]
        unseen = [full and (colours[i], shapes[i], skill) in HELD_OUT_COMBINATIONS for i in (moved, other)]
        if fixed and shapes[moved] == "block":
            break
        if not fixed and unseen == [held_out] * 2 and (skill != "stack" or shapes[reference] == "block"):
            break
    task = Task(skill, moved, reference, side)
    places = _draw_places(rng, shapes, task)
    items = (
        Item(colour, shape, x, y, _draw_yaw(rng, shape, x, y))
        for colour, shape, (x, y) in zip(colours, shapes, places, strict=True)
    )
    return Scene(tuple(items), task, dataclasses.replace(task, moved=other))


def _draw_places(rng: np.random.Generator, shapes: list[str], task: Task) -> list[list[float]]:
    """Uniform over the layouts that leave room for the fingers, and for the object where it is to be placed."""
    room = np.array([_ROOM[shape] for shape in shapes] + [_ROOM["spot"]] * abs(task.side))
    first, second = np.triu_indices(len(room), 1)
    apart = np.where((first == task.reference) & (second == len(shapes)), 0, room[first] + room[second])
    while True:
        layouts = rng.uniform(AREA[0], AREA[1], (512, len(room), 2))
        if task.side:
            layouts[:, -1] = layouts[:, task.reference] + (0, task.side * BESIDE)
        points = layouts.view(complex)[..., 0]
        fits = (abs(points[:, first] - points[:, second]) >= apart).all(1) & (abs(layouts[:, -1, 1]) <= AREA[1, 1])
        if fits.any():
            return layouts[fits.argmax(), : len(shapes)].tolist()


def _draw_yaw(rng: np.random.Generator, shape: str, x: float, y: float) -> float:
    return math.atan2(y, x) + rng.uniform(-1, 1) * (_BAR_TURN if shape == "bar" else math.pi)
