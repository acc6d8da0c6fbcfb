"""The MuJoCo model: a Franka from its published kinematics, a parallel gripper, objects and bowls."""

import functools
import math
from collections.abc import Iterable

import mujoco
import numpy as np
from droid_deploy import franka

from droid_sim.scene import HALF_SIZES

FPS = 15
SUBSTEPS = 6
SERVO_LAG = 0.1
"""Seconds in which a joint covers 63% of the way to its target, so about half of it in one control step."""
GRIP_DEPTH = 0.15
"""From the flange to the middle of the finger pads."""
FINGER_TRAVEL = 0.045
"""Each finger's. The gripper opens to 9 cm, which is less than the bar's length."""
TABLETOP, ARM, UNSEEN = range(3)
"""Geom groups. The finger pads count as tabletop, since the wrist camera sees them."""

_DAMPING = (40.0,) * 4 + (4.8,) * 3  # N m s: at DROID's speed caps the servos give the Panda's 87 and 12 N m
_INERTIA_LAG = 0.013  # seconds: over one physics step, which keeps explicit damping stable
_BOWL_SIDES = 8
_LINK = f'type="capsule" contype="0" conaffinity="0" group="{ARM}" mass="0.2" rgba=".88 .88 .88 1"'
_DARK = 'rgba=".12 .12 .12 1"'


@functools.cache
def build_model(shapes: tuple[str, ...]) -> mujoco.MjModel:
    """Item i is the body "item{i}". Joints come in this order: the arm's seven, two fingers, the objects."""
    items = "".join(_item(f"item{index}", shape) for index, shape in enumerate(shapes))
    servos = [f'<position joint="joint{i}" kp="{damping / SERVO_LAG}"/>' for i, damping in enumerate(_DAMPING)]
    servos += [f'<position joint="finger{i}" kp="300"/>' for i in range(2)]  # 6 N on a 4 cm object
    return mujoco.MjModel.from_xml_string(f"""
        <mujoco>
          <compiler angle="radian"/>
          <option timestep="{1 / (FPS * SUBSTEPS)}" cone="elliptic" impratio="10" tolerance="1e-5">
            <flag eulerdamp="disable"/>  <!-- the contact solver cannot see implicit damping, and grasps slip -->
          </option>
          <size memory="2M"/>
          <default><geom solref="0.025 1" solimp="0.98 0.995 0.001" friction="0.6"/></default>
          <worldbody>
            <geom type="plane" size="2 2 1" group="{UNSEEN}"/>
            <body><geom {_LINK} size="0.06" fromto="0 0 0 0 0 0.3"/></body>
            {_arm()}{items}
          </worldbody>
          <actuator>{"".join(servos)}</actuator>
        </mujoco>""")


def _arm() -> str:
    xml = f'<body name="flange" pos="0 0 {franka.FLANGE_OFFSET}" gravcomp="1">{_gripper()}</body>'
    for joint in reversed(range(7)):
        link, reach = franka.LINKS[joint], franka.LINKS[joint + 1, :3, 3]
        ends = (0, 0, 0, *reach * 0.8) if reach.any() else (0, 0, -0.03, 0, 0, 0.03)
        xml = f"""
            <body pos="{_numbers(link[:3, 3])}" xyaxes="{_numbers(link[:3, :2].T.flat)}" gravcomp="1">
              <joint name="joint{joint}" range="{_numbers(franka.PANDA_RANGE[:, joint])}"
                     damping="{_DAMPING[joint]}" armature="{_DAMPING[joint] * _INERTIA_LAG}"/>
              <geom {_LINK} size="{0.05 if joint < 4 else 0.032}" fromto="{_numbers(ends)}"/>{xml}
            </body>"""
    return xml


def _gripper() -> str:
    # Robot geoms touch the table and the items, and never one another.
    solid = f'type="box" contype="0" mass="0.03" {_DARK}'
    fingers = "".join(
        f"""<body name="finger{index}" pos="0 {sign * (FINGER_TRAVEL + 0.004)} {GRIP_DEPTH}" gravcomp="1">
              <joint name="finger{index}" type="slide" axis="0 {-sign} 0" range="-0.002 {FINGER_TRAVEL + 0.002}"
                     damping="27" armature="{27 * _INERTIA_LAG}"/>
              <geom {solid} size="0.015 0.004 0.015" friction="1.2" priority="1"/>
              <geom {solid} size="0.006 0.003 0.05" pos="0 {sign * 0.001} -0.065" conaffinity="0" group="{ARM}"/>
            </body>"""
        for index, sign in enumerate((1, -1))
    )
    return f'<geom {solid} size="0.018 0.052 0.018" pos="0 0 0.02" group="{ARM}"/>{fingers}'


def _item(name: str, shape: str) -> str:
    radius, _, height = size = HALF_SIZES[shape]
    if shape != "bowl":
        form = f'type="cylinder" size="{radius} {height}"' if shape == "cylinder" else 'type="box"'
        form += "" if shape == "cylinder" else f' size="{_numbers(size)}"'
        # The damping stands for rolling resistance.
        return f'<body name="{name}"><joint type="free" damping="3e-4"/><geom {form} mass="0.05"/></body>'
    middle = radius * math.cos(math.pi / _BOWL_SIDES) - 0.002  # the corners lie on the radius
    walls = "".join(
        f'<geom type="box" size="0.002 {radius * math.sin(math.pi / _BOWL_SIDES)} {height}" euler="0 0 {angle}" '
        f'pos="{middle * math.cos(angle)} {middle * math.sin(angle)} 0"/>'
        for angle in np.arange(_BOWL_SIDES) * math.tau / _BOWL_SIDES
    )
    floor = f'<geom type="cylinder" size="{middle + 0.003} 0.001" pos="0 0 {-height}" contype="0" conaffinity="0"/>'
    return f'<body name="{name}" mocap="true">{floor}{walls}</body>'


def _numbers(values: Iterable[float]) -> str:
    return " ".join(f"{value:.9g}" for value in values)
