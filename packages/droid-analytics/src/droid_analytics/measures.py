"""The row of measures that describes one episode."""

import math
from dataclasses import dataclass

import numpy as np

from droid_analytics.checks.commands import Following
from droid_analytics.gripper import gripper_events, gripper_steps
from droid_analytics.recording import Recording
from droid_analytics.roles import Roles
from droid_analytics.smoothness import jerk, log_dimensionless_jerk, spectral_arc_length
from droid_analytics.spectra import OSCILLATION_HZ, PowerDensity, power_density
from droid_analytics.trajectory import speed

MEASURES = {
    "length": "Frames",
    "joint_path": "Joint path",
    "joint_mean_speed": "Mean joint speed",
    "joint_peak_speed": "Peak joint speed",
    "hand_path": "End-effector path",
    "hand_mean_speed": "Mean end-effector speed",
    "hand_peak_speed": "Peak end-effector speed",
    "rms_jerk": "RMS jerk",
    "log_dimensionless_jerk": "Log dimensionless jerk",
    "spectral_arc_length": "Spectral arc length",
    "dominant_hz": "Dominant frequency",
    "high_frequency_share": f"Velocity power above {OSCILLATION_HZ:g} Hz",
    "gripper_steps": "Gripper steps",
    "grasps": "Grasps",
    "releases": "Releases",
    "lag_seconds": "Command lag",
    "tracking_error": "Tracking error",
    "idle_share": "Idle share",
}
"""Column names and their titles. A measure that a robot or an episode does not allow is NaN."""


@dataclass(frozen=True)
class Measured:
    values: dict[str, float]
    spectrum: PowerDensity | None
    """Of the arm's velocity, summed over dimensions."""


def measure_episode(
    recording: Recording, following: Following, roles: Roles, fps: float, gripper_threshold: float
) -> Measured:
    values = {"length": recording.length, "lag_seconds": following.lag_seconds, "tracking_error": following.error}
    paths = {}
    if roles.joints and roles.joints.key in recording.signals:
        paths["joint"] = recording.signals[roles.joints.key]
    if roles.pose and roles.pose.key in recording.signals:
        paths["hand"] = recording.signals[roles.pose.key][:, :3]
    speeds = {name: speed(path, fps) for name, path in paths.items() if len(path) > 1}
    for name, profile in speeds.items():
        total = float(profile.sum())
        values |= {
            f"{name}_path": total / fps,
            f"{name}_mean_speed": total / len(profile),
            f"{name}_peak_speed": profile.max(),
        }
    spectrum, arm = None, "joint" if roles.joints else "hand"
    if arm in speeds and recording.length >= 4:
        path = paths[arm]
        density = power_density((path[1:] - path[:-1]) * fps, fps)
        spectrum = PowerDensity(density.frequencies, density.values.sum(axis=1))
        power = float(spectrum.band_energy())
        values |= {
            "rms_jerk": math.sqrt(np.square(jerk(path, fps)).sum() / (len(path) - 3)),
            "log_dimensionless_jerk": log_dimensionless_jerk(path, fps),
            "spectral_arc_length": spectral_arc_length(speeds[arm], fps),
            "dominant_hz": spectrum.dominant_frequency(),
            "high_frequency_share": float(spectrum.band_energy(OSCILLATION_HZ)) / power if power else math.nan,
        }
    gripper = next((each for each in roles.grippers if each.key in recording.finite), None)
    if gripper:
        closure = gripper.closure(recording.columns[gripper.key])
        values["gripper_steps"] = len(gripper_steps(closure, gripper_threshold))
        if gripper.ends:
            kinds = [event.kind for event in gripper_events(closure, gripper_threshold, max_gap=round(fps / 5))]
            values |= {"grasps": kinds.count("grasp"), "releases": kinds.count("release")}
    return Measured(values, spectrum)


def measure_units(roles: Roles) -> dict[str, str]:
    """The unit of each measure that has one; "units" stands for those of a feature that declares none."""
    joint = (roles.joints and roles.joints.unit) or "units"
    hand = (roles.pose and roles.pose.units[0]) or "units"
    units = {"dominant_hz": "Hz", "lag_seconds": "s", "rms_jerk": f"{joint if roles.joints else hand}/s³"}
    targets = {each.target_of for each in roles.channels.values()}
    units["tracking_error"] = joint if not roles.pose or (roles.joints and roles.joints.key in targets) else hand
    for name, unit in (("joint", joint), ("hand", hand)):
        units |= {f"{name}_path": unit, f"{name}_mean_speed": f"{unit}/s", f"{name}_peak_speed": f"{unit}/s"}
    return units
