"""Sentences for a task. A pattern is a frame such as "pick up {object} and put it {where}" with a preposition."""

import itertools

import numpy as np

from droid_sim.scene import Scene

_FRAMES = (
    *(f"{verb} {{object}} {{where}}" for verb in ("put", "place", "move", "set", "bring", "leave", "lay", "position")),
    *(
        f"{first} {{object}}{link} {second} it {{where}}"
        for first in ("pick up", "take", "grab", "lift", "get", "grasp")
        for link, second in ((" and", "put"), (" and", "place"), (", then", "set"), (" and then", "move"))
    ),
    "pick {object} up and leave it {where}",
    "put {object} down {where}",
    "please put {object} {where}",
    "move {object} {where}, please",
    "can you place {object} {where}?",
    "could you bring {object} {where}",
    "I want {object} {where}",
    "I need you to set {object} {where}",
    "{object} goes {where}",
    "{object} should be {where}",
    "make sure {object} ends up {where}",
    "your task is to put {object} {where}",
    "use the gripper to move {object} {where}",
    "robot, place {object} {where}",
    "find {object} and carry it {where}",
    "now take {object} from the table and put it {where}",
)
_SKILL_FRAMES = {
    "put": ("drop {object} {where}", "pick up {object} and drop it {where}"),
    "stack": ("stack {object} {where}", "take {object} and stack it {where}"),
    "place": ("arrange {object} {where}", "grab {object} and set it down {where}"),
}
# Each has a word that no recorded sentence has.
_HELD_OUT_FRAMES = (
    "transfer {object} {where}",
    "fetch {object} and put it {where}",
    "would you mind placing {object} {where}?",
    "{object} belongs {where}",
    "reach for {object}, then deposit it {where}",
    "go ahead and move {object} {where}",
)
_PREPOSITIONS = {
    ("put", 0): ("in", "into", "inside"),
    ("stack", 0): ("on", "onto", "on top of"),
    ("place", 1): ("left of", "to the left of", "on the left side of"),
    ("place", -1): ("right of", "to the right of", "on the right side of"),
}


def patterns(skill: str, side: int, *, held_out: bool = False) -> list[tuple[str, str]]:
    """Frames with their prepositions; the plainest comes first."""
    frames = _HELD_OUT_FRAMES if held_out else _FRAMES + _SKILL_FRAMES[skill]
    return list(itertools.product(frames, _PREPOSITIONS[skill, side]))


def draw_sentences(rng: np.random.Generator, scene: Scene, count: int, *, held_out: bool = False) -> list[str]:
    """Different ways to ask for the scene's task."""
    choices = patterns(scene.task.skill, scene.task.side, held_out=held_out)
    return [_fill(scene, *choices[index]) for index in rng.choice(len(choices), count, replace=False)]


def plain_sentence(scene: Scene) -> str:
    """Such as "put the red block in the blue bowl"."""
    return _fill(scene, *patterns(scene.task.skill, scene.task.side)[0])


def _fill(scene: Scene, frame: str, preposition: str) -> str:
    moved, reference = scene.items[scene.task.moved], scene.items[scene.task.reference]
    return frame.format(object=f"the {moved.name}", where=f"{preposition} the {reference.name}")
