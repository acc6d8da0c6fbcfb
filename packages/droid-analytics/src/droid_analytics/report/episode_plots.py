"""The figures of the episode page."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, NullFormatter

from droid_analytics.arrays import Ranges
from droid_analytics.gripper import GripperEvent
from droid_analytics.spectra import amplitude_spectrum, power_density
from droid_analytics.trajectory import speed, velocity

_WIDTH = 10.6
_LEGEND_ENTRIES = 16


def joints_figure(positions: np.ndarray, labels: Sequence[str], unit: str, fps: float, idle: Ranges) -> Figure:
    figure, times = Figure((_WIDTH, 5)), np.arange(len(positions)) / fps
    upper, lower = figure.subplots(2, sharex=True, height_ratios=(3, 2))
    lines = upper.plot(times, positions)
    lower.plot(times, velocity(positions, fps))
    upper.set(title="Joints" + "; idle frames are shaded" * bool(idle), ylabel=f"position ({unit})")
    lower.set(ylabel=f"velocity ({unit}/s)", xlabel="seconds")
    for axes in (upper, lower):
        axes.margins(x=0)
        for start, stop in idle:
            axes.axvspan((start - 0.5) / fps, (stop - 0.5) / fps, color="0.92", linewidth=0)
    figure.legend(lines[:_LEGEND_ENTRIES], labels[:_LEGEND_ENTRIES], loc="outside right upper")
    return figure


def gripper_figure(
    closures: dict[str, np.ndarray], frames: np.ndarray, events: Sequence[GripperEvent], fps: float, directed: bool
) -> Figure:
    """`frames` and `events` belong to the first of `closures`. Unless `directed`, which way closes is unknown."""
    axes = (figure := Figure((_WIDTH, 2.6))).subplots()
    for number, (label, closure) in enumerate(closures.items()):
        axes.plot(np.arange(len(closure)) / fps, closure, "--" if number else "-", label=label)
    axes.plot(frames / fps, next(iter(closures.values()))[frames], "k.", markersize=4, label="step over the threshold")
    for kind, colour, neutral in (("grasp", "C3", "rise"), ("release", "C2", "fall")):
        for number, event in enumerate(each for each in events if each.kind == kind):
            label = "" if number else kind if directed else neutral
            axes.axvspan(
                (event.start - 1) / fps, (event.stop - 1) / fps, color=colour, alpha=0.2, linewidth=0, label=label
            )
    axes.set(title="Gripper", xlabel="seconds", ylabel="0 open, 1 closed" if directed else "share of its range")
    axes.set_ylim(min(-0.05, axes.get_ylim()[0]), max(1.05, axes.get_ylim()[1]))
    axes.margins(x=0)
    figure.legend(loc="outside right upper")
    return figure


def path_figure(points: np.ndarray, unit: str, fps: float) -> Figure:
    figure = Figure((_WIDTH, 4.4))
    space, flat = figure.add_subplot(1, 2, 1, projection="3d"), figure.add_subplot(1, 2, 2)
    space.plot(*points.T, color="C0")
    space.plot(*points[:1].T, "o", color="C2", markersize=8, label="start")
    space.plot(*points[-1:].T, "X", color="C3", markersize=9, label="end")
    middle, half = (points.max(axis=0) + points.min(axis=0)) / 2, np.ptp(points, axis=0).max() * 0.55 or 0.5
    for name, centre in zip("xyz", middle, strict=True):
        space.set(**{f"{name}lim": (centre - half, centre + half), f"{name}label": f"{name} ({unit})"})
    space.set_box_aspect((1, 1, 1), zoom=0.9)
    space.locator_params(nbins=5)
    space.set_title("End-effector path")
    space.legend(loc="upper left")
    flat.plot((np.arange(len(points) - 1) + 0.5) / fps, speed(points, fps))
    flat.set(title="End-effector speed", xlabel="seconds", ylabel=f"{unit}/s")
    flat.margins(x=0)
    return figure


def spectrum_figure(positions: np.ndarray, labels: Sequence[str], unit: str, fps: float) -> Figure:
    """Of the velocity: a position's spectrum is mostly the leak from ending elsewhere than it started."""
    figure, rates = Figure((_WIDTH, 3.2)), np.diff(positions, axis=0) * fps
    left, right = figure.subplots(1, 2)
    amplitudes, density = amplitude_spectrum(rates, fps), power_density(rates, fps)
    lines = left.plot(amplitudes.frequencies[1:], amplitudes.values[1:], linewidth=0.8)
    right.plot(density.frequencies, density.values)
    left.set(title="Amplitude spectrum of the velocity (FFT)", ylabel=f"{unit}/s", xlabel="Hz", xlim=(0, fps / 2))
    right.set(title="Power density of the velocity (Welch)", ylabel=f"({unit}/s)²/Hz", xlabel="Hz", xlim=(0, fps / 2))
    if density.values.any():
        right.set_yscale("log")
        right.yaxis.set_major_formatter(FormatStrFormatter("%g"))
        right.yaxis.set_minor_formatter(NullFormatter())
    figure.legend(lines[:_LEGEND_ENTRIES], labels[:_LEGEND_ENTRIES], loc="outside right upper")
    return figure


def filmstrip_figure(pictures: np.ndarray, seconds: np.ndarray) -> Figure:
    height = min(_WIDTH / len(pictures) * pictures.shape[1] / pictures.shape[2], 3)
    figure = Figure((_WIDTH, height + 0.3), dpi=160)
    for axes, picture, time in zip(figure.subplots(1, len(pictures), squeeze=False)[0], pictures, seconds, strict=True):
        axes.imshow(picture)
        axes.set_title(f"{time:.1f} s", fontsize=8, pad=2)
        axes.set_axis_off()
    return figure
