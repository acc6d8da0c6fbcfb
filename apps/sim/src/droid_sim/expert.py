"""The scripted expert. It has no phases or timers: its action is a function of what can be seen at that moment."""

import math
from dataclasses import dataclass

import numpy as np
from droid_deploy import franka

from droid_sim import actions, goals
from droid_sim.model import GRIP_DEPTH
from droid_sim.scene import Task
from droid_sim.world import World

# Steps are of the servos' target, in metres. The arm covers about half of each.
_LONGEST_STEP, _LONGEST_RISE, _LONGEST_DESCENT = 0.065, 0.06, 0.045
_TRAVEL_HEIGHT = 0.15
_LOWEST_GRIP = 0.021  # the pads clear the table by 6 mm
_RELEASE_HEIGHTS = {"put": 0.025, "stack": 0.006, "place": 0.008}
_RELEASE_RADII = {"put": 0.025, "stack": 0.011, "place": 0.02}


@dataclass(frozen=True)
class Belief:
    """What the expert takes to be true of the object that it moves."""

    position: np.ndarray
    held: bool


def perceive(world: World, task: Task) -> Belief:
    position = world.positions[task.moved].copy()
    return Belief(position, world.fingers_on(task.moved) == 2 and world.closure > 0.3)


def act(world: World, task: Task, belief: Belief | None = None) -> tuple[np.ndarray, float]:
    """Targets for the joints and the gripper. Without a `belief` the expert sees the truth."""
    belief = belief or perceive(world, task)
    offset = belief.position - goals.destination(world, task)
    if belief.held:
        return _carry(world, task, offset)
    if goals.is_over_goal(task, offset) and offset[2] > -0.008:
        return _move(world, np.array([0, 0, 0.03 * (1 - world.closure)]), turn=0.0), 0.0
    return _reach(world, task, belief.position)


def _reach(world: World, task: Task, position: np.ndarray) -> tuple[np.ndarray, float]:
    way = position - world.grip
    way[2] = max(position[2], _LOWEST_GRIP) - world.grip[2]
    turn, twist = 0.0, 0.0
    if world.scene.items[task.moved].shape == "bar":
        # Of the two ways to line up with a bar, take the nearer, unless that winds the wrist far round.
        turned = world.pose[5] - math.atan2(world.grip[1], world.grip[0])
        turn = turned / 2 + math.remainder(
            world.heading(task.moved) - math.atan2(position[1], position[0]) - turned / 2, math.pi
        )
        twist = abs(turn - turned)
    miss = math.hypot(way[0], way[1]) + 0.04 * max(twist - 0.15, 0)
    closing = 0.15 < world.closure < 0.75
    close = world.closure < 0.75 and miss < (0.022 if closing else 0.014) and way[2] > (-0.022 if closing else -0.013)
    way[2] += _funnel(miss, world.grip[2] + way[2]) + (0 if close else 0.05 * max(world.closure - 0.2, 0))
    if miss > 0.03:
        way[:2] *= _clearance(world.grip[2])
    return _move(world, way, turn), float(close)


def _carry(world: World, task: Task, offset: np.ndarray) -> tuple[np.ndarray, float]:
    way = -offset
    way[2] += _RELEASE_HEIGHTS[task.skill]
    miss = math.hypot(way[0], way[1])
    release = miss < _RELEASE_RADII[task.skill] and way[2] > -0.012
    way[2] += _funnel(miss, world.grip[2] + way[2])
    if miss > 0.03:
        way[:2] *= _clearance(world.grip[2]) * min(1, _LONGEST_STEP / miss)
    return _move(world, way, turn=0.0), float(not release)


def _funnel(miss: float, floor: float) -> float:
    """How far above its goal, which is at the height `floor`, the grip should be while `miss` away from over it."""
    return max(_TRAVEL_HEIGHT - floor, 0.04) * math.tanh(max(miss - 0.008, 0) / 0.07)


def _clearance(height: float) -> float:
    """The share of full speed across the table: low down, the grip would sweep things along."""
    return min(max((height - 0.02) / 0.06, 0.15), 1.0)


def _move(world: World, way: np.ndarray, turn: float) -> np.ndarray:
    """Joint targets for a step along `way`, pointing down and turned by `turn` from facing away from the base.

    With that as the neutral heading, the wrist picture means the same joint motion all over the table.
    """
    across = min(1.0, _LONGEST_STEP / max(math.hypot(way[0], way[1]), 1e-9))
    step = (way[0] * across, way[1] * across, min(max(way[2], -_LONGEST_DESCENT), _LONGEST_RISE))
    x, y, z = (world.grip + step).tolist()
    # A long turn is cut short here, or keeping all joints in step with it would stall the arm.
    turned = math.remainder(world.pose[5] - math.atan2(world.grip[1], world.grip[0]), math.tau)
    heading = math.atan2(y, x) + turned + min(max(turn - turned, -0.19), 0.19)
    change = actions.joint_step(
        world.joints, world.flange, np.array([x, y, z + GRIP_DEPTH]), franka.rotation_of((math.pi, 0, heading))
    )
    return world.joints + change / max(1.0, (abs(change) / actions.JOINT_STEP).max())
