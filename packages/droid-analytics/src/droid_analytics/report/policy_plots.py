"""Figures of a training run and of an open-loop evaluation."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from droid_analytics.open_loop import OpenLoop
from droid_analytics.report.output import plot_style

METHODS = {"ensembled": "policy, ensembled", "policy": "policy", "hold_still": "hold still", "ridge": "ridge"}
_COLOURS = {"ensembled": "C1", "policy": "C0", "hold_still": "0.65", "ridge": "C2"}
_PLOTTED_EPISODES = 3
_PLOTTED_DIMENSIONS = 32
_LOSS_POINTS = 300


def plot_losses(records: Sequence[Mapping[str, float]], path: Path) -> None:
    """`records` are the lines of a run's metrics.jsonl."""
    points = np.array([(record["step"], record["loss"]) for record in records])
    points = np.array([each.mean(axis=0) for each in np.array_split(points, min(len(points), _LOSS_POINTS))])
    held_out = [(record["step"], record["held_out_loss"]) for record in records if "held_out_loss" in record]
    with plot_style():
        axes = (figure := Figure((7, 3.6))).subplots()
        axes.plot(*points.T, label="training, with augmentation")
        if held_out:
            axes.plot(*zip(*held_out, strict=True), "o-", markersize=4, label="held out")
        axes.set(title="Loss", xlabel="step", ylim=(0, None))
        axes.legend()
        figure.savefig(path)


def plot_open_loop(result: OpenLoop, folder: Path, prefix: str = "") -> None:
    """The error at each step of the chunk, and predicted against true actions for a few episodes."""
    episodes = np.unique(result.episode)
    with plot_style():
        if result.report["whole_chunks"]:
            _steps_figure(result).savefig(folder / f"{prefix}chunk-error.png")
        for episode in episodes[:: math.ceil(len(episodes) / _PLOTTED_EPISODES)]:
            _episode_figure(result, episode).savefig(folder / f"{prefix}episode-{episode}.png")


def _steps_figure(result: OpenLoop) -> Figure:
    units = result.report["units"]
    figure, panels = _grid(len(units), 3)
    for axes, (group, unit) in zip(panels, units.items(), strict=True):
        for method, errors in result.report["chunks"].items():
            axes.plot(errors[group]["by_step"], ".-", color=_COLOURS[method], label=METHODS[method])
        axes.set(title=group, xlabel="step of the chunk", ylabel=_with_unit("RMS distance", unit), ylim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def _episode_figure(result: OpenLoop, episode: int) -> Figure:
    frames, layout = result.episode == episode, result.layout
    seconds, true = np.arange(frames.sum()) / result.fps, result.true[frames]
    # Each angle is drawn on the turn nearest the unwrapped truth, or a roll near pi would be all jumps.
    unwrapped = true[0] + layout.difference(true, np.vstack([true[:1], true[:-1]])).cumsum(axis=0)
    dimensions = layout.dimensions[:_PLOTTED_DIMENSIONS]
    figure, panels = _grid(len(dimensions), 1.9)
    for at, (axes, dimension) in enumerate(zip(panels, dimensions, strict=True)):
        for method in ("hold_still", "policy", "ensembled"):
            predicted = unwrapped + layout.difference(result.executed[method][frames], true)
            axes.plot(seconds, predicted[:, at], color=_COLOURS[method], linewidth=0.9, label=METHODS[method])
        axes.plot(seconds, unwrapped[:, at], "k", label="recorded")
        axes.set(title=f"{dimension.key}: {dimension.label}", ylabel=dimension.unit)
        axes.margins(x=0)
    for axes in panels[-2:]:
        axes.set_xlabel("seconds")
    figure.suptitle(f"Episode {episode}", x=0.01, ha="left")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def _grid(count: int, row_height: float) -> tuple[Figure, list[Axes]]:
    columns, rows = min(count, 2), math.ceil(count / 2)
    figure = Figure((5.3 * columns, row_height * rows + 0.7))
    return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


def _with_unit(label: str, unit: str) -> str:
    return f"{label} ({unit})" if unit else label
