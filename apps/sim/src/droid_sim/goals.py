"""Where a task wants its object, and whether it is there."""

import math

import numpy as np

from droid_sim.scene import BESIDE, HALF_SIZES, Task
from droid_sim.world import World

_RESTING_SPEED = 0.03  # m/s


def destination(world: World, task: Task) -> np.ndarray:
    """The centre of the moved object once it rests in the ideal place."""
    x, y, z = world.positions[task.reference].tolist()
    ground = z + HALF_SIZES["block"][2] if task.skill == "stack" else 0.0
    return np.array([x, y + task.side * BESIDE, ground + HALF_SIZES[world.scene.items[task.moved].shape][2]])


def is_over_goal(task: Task, offset: np.ndarray) -> bool:
    """`offset` is from the destination to the object."""
    if task.skill == "place":
        return bool(abs(offset[0]) < 0.05 and abs(offset[1]) < 0.05)
    return math.hypot(offset[0], offset[1]) < (0.055 if task.skill == "put" else 0.025)


def is_done(world: World, task: Task) -> bool:
    """The object has been let go, and rests in the bowl, on the block or on the table beside its neighbour."""
    offset = world.positions[task.moved] - destination(world, task)
    highest = 0.02 if task.skill == "put" else 0.008  # a bar may lean on the bowl's rim
    return (
        is_over_goal(task, offset)
        and bool(-0.008 < offset[2] < highest)
        and world.speed(task.moved) < _RESTING_SPEED
        and world.fingers_on(task.moved) == 0
    )
