"""Trajectory measures and health checks for LeRobot datasets. Pages and plots are in `droid_analytics.report`."""

from droid_analytics.analysis import Analysis, analyze_datasets
from droid_analytics.checks import check_dataset, check_source
from droid_analytics.findings import CheckReport, Finding
from droid_analytics.gripper import GripperEvent, gripper_events, gripper_steps
from droid_analytics.idle import idle_ranges, moving_ranges, openpi_keep_ranges
from droid_analytics.idle_rules import idle_rule
from droid_analytics.separation import auroc
from droid_analytics.smoothness import jerk, log_dimensionless_jerk, spectral_arc_length
from droid_analytics.spectra import (
    Oscillation,
    PowerDensity,
    Spectrum,
    amplitude_spectrum,
    find_oscillations,
    power_density,
)
from droid_analytics.tracking import Lag, command_lag, tracking_error
from droid_analytics.trajectory import angular_speed, path_length, speed, unwrap, velocity

__all__ = [
    "Analysis",
    "CheckReport",
    "Finding",
    "GripperEvent",
    "Lag",
    "Oscillation",
    "PowerDensity",
    "Spectrum",
    "amplitude_spectrum",
    "analyze_datasets",
    "angular_speed",
    "auroc",
    "check_dataset",
    "check_source",
    "command_lag",
    "find_oscillations",
    "gripper_events",
    "gripper_steps",
    "idle_ranges",
    "idle_rule",
    "jerk",
    "log_dimensionless_jerk",
    "moving_ranges",
    "openpi_keep_ranges",
    "path_length",
    "power_density",
    "spectral_arc_length",
    "speed",
    "tracking_error",
    "unwrap",
    "velocity",
]
