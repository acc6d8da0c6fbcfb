"""Kinematics and limits of the Franka Panda and FR3, in metres and radians.

A pose is the flange's xyz in the base frame and its extrinsic xyz Euler angles, as in DROID.
"""

import numpy as np
from numpy.typing import ArrayLike

DH = np.array(
    [
        (0.0, 0.333, 0.0),
        (0.0, 0.0, -np.pi / 2),
        (0.0, 0.316, np.pi / 2),
        (0.0825, 0.0, np.pi / 2),
        (-0.0825, 0.384, -np.pi / 2),
        (0.0, 0.0, np.pi / 2),
        (0.088, 0.0, np.pi / 2),
    ]
)
"""Modified Denavit-Hartenberg parameters (a, d, alpha) of each joint. Both arms share them."""
FLANGE_OFFSET = 0.107
"""From joint 7 to the flange, along the joint's axis."""

PANDA_RANGE = np.array(
    [
        (-2.8973, -1.7628, -2.8973, -3.0718, -2.8973, -0.0175, -2.8973),
        (2.8973, 1.7628, 2.8973, -0.0698, 2.8973, 3.7525, 2.8973),
    ]
)
"""(2, 7): `low, high = PANDA_RANGE`."""
FR3_RANGE = np.array(
    [
        (-2.7437, -1.7837, -2.9007, -3.0421, -2.8065, 0.5445, -3.0159),
        (2.7437, 1.7837, 2.9007, -0.1518, 2.8065, 4.5169, 3.0159),
    ]
)
COMMON_RANGE = np.array([np.maximum(PANDA_RANGE[0], FR3_RANGE[0]), np.minimum(PANDA_RANGE[1], FR3_RANGE[1])])
"""Safe on both: many arms that datasets call "panda" are FR3s."""
RANGE_MARGIN = 0.1
"""How far DROID's controller stays inside the ranges."""
SPEED_CAPS = np.array([2.075] * 4 + [2.51] * 3)
"""DROID's limit for each joint, in rad/s."""
RESET_JOINTS = np.array([0, -1, 0, -4, 0, 3, 0]) * np.pi / 5


def _link(a: float, d: float, alpha: float) -> list[list[float]]:
    cos, sin = np.cos(alpha), np.sin(alpha)
    return [[1, 0, 0, a], [0, cos, -sin, -d * sin], [0, sin, cos, d * cos], [0, 0, 0, 1]]


LINKS = np.array([_link(*row) for row in (*DH, (0.0, FLANGE_OFFSET, 0.0))])
"""(8, 4, 4): each joint's frame, then the flange's, in the frame before it, with every joint at zero."""


def frames(joints: ArrayLike) -> np.ndarray:
    """(8, 4, 4): the frames of the seven joints and of the flange, in the base frame. A joint turns about its z."""
    turns = np.exp(-1j * np.asarray(joints, float))
    chain = LINKS.copy()
    chain.view(complex)[:7, :, 0] *= turns[:, None]  # the x and y columns as one complex number: a turn about z
    for link in range(1, 8):
        chain[link] = chain[link - 1].dot(chain[link])
    return chain


def forward_kinematics(joints: ArrayLike) -> np.ndarray:
    """The pose (6,) that the joint positions (7,) give."""
    return pose_of(frames(joints)[-1])


def jacobian(joints: ArrayLike) -> np.ndarray:
    """(6, 7): from joint velocities to the flange's linear and angular velocity, both in the base frame."""
    chain = frames(joints)
    x, y, z = chain[:7, :3, 2].T
    dx, dy, dz = (chain[7, :3, 3] - chain[:7, :3, 3]).T
    return np.array([y * dz - z * dy, z * dx - x * dz, x * dy - y * dx, x, y, z])


def pose_of(frame: np.ndarray) -> np.ndarray:
    """The pose (6,) of a homogeneous transform (4, 4)."""
    (xx, _, _, x), (yx, _, _, y), (zx, zy, zz, z) = frame[:3].tolist()
    return np.array([x, y, z, *np.arctan2([zy, -zx, yx], [zz, (zy * zy + zz * zz) ** 0.5, xx]).tolist()])


def rotation_of(angles: ArrayLike) -> np.ndarray:
    """The rotation matrix (3, 3) of extrinsic xyz Euler angles."""
    (cx, cy, cz), (sx, sy, sz) = np.cos(angles).tolist(), np.sin(angles).tolist()
    return np.array(
        [
            [cy * cz, sx * sy * cz - cx * sz, cx * sy * cz + sx * sz],
            [cy * sz, sx * sy * sz + cx * cz, cx * sy * sz - sx * cz],
            [-sy, sx * cy, cx * cy],
        ]
    )
