"""Cameras that need no display or GL: one ray a pixel, shaded by the normal where it lands."""

import functools
import math
from dataclasses import dataclass

import mujoco
import numpy as np
from droid_deploy.droid import EXTERIOR, WRIST

from droid_sim.model import ARM, TABLETOP
from droid_sim.scene import AREA, COLOURS
from droid_sim.world import World

_EXTERIOR_VIEW, _WRIST_VIEW = math.radians(40), math.radians(112)
_WRIST_MOUNT = np.array([0.07, 0.0, 0.0])  # in the flange's frame
_SHADES = 32
_TILES = 32  # across the picture; more would be work enough for BLAS to start threads, which is far slower


@dataclass(frozen=True)
class Look:
    """What changes the pictures and not the physics."""

    eye: np.ndarray
    aim: np.ndarray
    """The exterior camera's position, and the point it looks at."""
    light: np.ndarray
    """The direction to the light, as long as the light is bright."""
    table: np.ndarray


def draw_look(rng: np.random.Generator, *, varied: bool) -> Look:
    def around(middle: tuple[float, ...], spread: float) -> np.ndarray:
        return middle + rng.uniform(-spread, spread, 3) * varied

    table = around((0.45, 0.43, 0.4), 0.05) * around((1.0,) * 3, 0.3)[0]
    aim = around((*AREA.mean(0), 0.02), 0.015)
    return Look(around((1.03, 0.0, 0.64), 0.04), aim, around((0.3, 0.2, 0.85), 0.25), table)


class Cameras:
    def __init__(self, world: World, look: Look) -> None:
        self._world, self._look = world, look
        model = world.model
        colours = np.vstack([model.geom_rgba[:, :3], look.table])  # a ray that hits nothing has the geom -1
        for body, item in zip(world.bodies, world.scene.items, strict=True):
            colours[:-1][model.geom_bodyid == body] = COLOURS[item.colour]
        shaded = colours[:, None] * np.linspace(0.55, 1.1, _SHADES)[:, None]
        self._palette = (shaded.clip(0, 1) * 255).round().astype(np.uint8).reshape(-1, 3)
        self._exterior_axes = _axes(look.aim - look.eye, down=np.array([0.0, 0.0, -1.0]))
        self._wrist_axes = _axes(np.array([-0.25, 0.0, 1.0]), down=np.array([-1.0, 0.0, 0.0]))

    def render(self, size: int) -> dict[str, np.ndarray]:
        """Each camera's (size, size, 3) uint8 RGB."""
        turn, origin = self._world.flange[:3, :3], self._world.flange[:3, 3]
        wrist_eye, wrist_axes = origin + turn @ _WRIST_MOUNT, self._wrist_axes @ turn.T
        return {
            EXTERIOR: self._cast(self._look.eye, self._exterior_axes, size, _EXTERIOR_VIEW, (TABLETOP, ARM)),
            WRIST: self._cast(wrist_eye, wrist_axes, size, _WRIST_VIEW, (TABLETOP,)),
        }

    def _cast(self, eye: np.ndarray, axes: np.ndarray, size: int, view: float, groups: tuple[int, ...]) -> np.ndarray:
        model, data = self._world.model, self._world.data
        shown = np.zeros(mujoco.mjNGROUP, np.uint8)
        shown[list(groups)] = 1
        geoms = shown[model.geom_group].nonzero()[0]
        pixels = _near_spheres((data.geom_xpos[geoms] - eye) @ axes.T, model.geom_rbound[geoms], size, view)
        directions = _rays(size, view).take(pixels, 0) @ axes
        count = len(pixels)
        hits, distances, normals = np.empty(count, np.int32), np.empty(count), np.empty((count, 3))
        mujoco.mj_multiRay(
            model, data, eye, directions.ravel(), shown, True, -1, hits, distances, normals.ravel(), count, 10.0
        )
        table = int(_shade(self._look.light[2:])[0]) - _SHADES
        entries = np.full(size * size, table)
        entries[pixels] = np.where(hits < 0, table, hits * _SHADES + _shade(normals @ self._look.light))
        return self._palette.take(entries, 0).reshape(size, size, 3)


def _near_spheres(centres: np.ndarray, radii: np.ndarray, size: int, view: float) -> np.ndarray:
    """The pixels whose tiles may show one of these spheres. The rest are bare table, and need no ray."""
    distances = np.sqrt((centres**2).sum(1))
    spreads = np.arcsin(np.minimum(radii / distances, 1)) + 0.75 * view / _TILES
    cones = centres / (distances * np.cos(np.minimum(spreads, 1.57)))[:, None]
    return ((cones @ _rays(_TILES, view).T).max(0) >= 1).take(_tile_of_pixel(size)).nonzero()[0]


@functools.cache
def _tile_of_pixel(size: int) -> np.ndarray:
    tiles = ((np.arange(size) + 0.5) * _TILES / size).astype(np.intp)
    return (tiles[:, None] * _TILES + tiles).ravel()


def _shade(lit: np.ndarray) -> np.ndarray:
    return (np.minimum(np.maximum(lit, 0), 1) * (_SHADES - 1)).astype(np.intp)


def _axes(forward: np.ndarray, down: np.ndarray) -> np.ndarray:
    """Rows: the picture's right, its down, and the view's direction."""
    right = np.cross(down, forward)
    axes = np.array([right, np.cross(forward, right), forward])
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)


@functools.cache
def _rays(size: int, view: float) -> np.ndarray:
    """(size * size, 3) unit vectors of an equidistant lens, which keeps the middle of a wide view sharp."""
    right, down = np.meshgrid(*[((np.arange(size) + 0.5) / size - 0.5) * view] * 2)
    angle = np.hypot(right, down)
    shrink = np.sinc(angle / np.pi)
    return np.stack([right * shrink, down * shrink, np.cos(angle)], -1).reshape(-1, 3)
