"""One episode as a page, with its plots as PNGs and its cameras as a clip."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from droid_data import Episode
from droid_data.commands.folders import claim_folder
from droid_data.errors import AccessError, CorruptDataError, DataError
from matplotlib.figure import Figure

from droid_analytics.arrays import Ranges
from droid_analytics.checks import Inspection
from droid_analytics.checks.episodes import instructions
from droid_analytics.gripper import EVENT_THRESHOLD, gripper_events, gripper_steps
from droid_analytics.idle import idle_ranges
from droid_analytics.idle_rules import idle_rule
from droid_analytics.measures import MEASURES, measure_episode, measure_units
from droid_analytics.recording import Recording
from droid_analytics.report import episode_plots
from droid_analytics.report.clip import pictures, write_clip
from droid_analytics.report.output import plot_style, render
from droid_analytics.roles import Channel, Roles, find_roles
from droid_analytics.survey import survey_keys

_FILES = ("index.html", "clip.mp4", "joints.png", "gripper.png", "path.png", "spectrum.png", "filmstrip-*.png")
_FILMSTRIP_FRAMES = 8


def write_episode_page(
    episode: Episode, folder: str | Path, *, gripper_threshold: float = EVENT_THRESHOLD, overwrite: bool = False
) -> tuple[list[Path], list[str]]:
    """Returns the files written, the page first, and a note for each part that could not be shown."""
    dataset, roles, rule = episode.dataset, find_roles(episode.dataset), idle_rule(episode.dataset)
    ((recording, following),) = Inspection(dataset, survey_keys(dataset), [episode.index])
    if not recording.columns:
        raise CorruptDataError(f"episode {episode.index} cannot be shown: {recording.findings[0].reason}")
    folder = claim_folder(Path(folder), _FILES, overwrite)
    for stale in (path for pattern in _FILES for path in list(folder.glob(pattern))):
        stale.unlink()
    values, idle = measure_episode(recording, following, roles, dataset.fps, gripper_threshold).values, []
    if rule and recording.finite.issuperset(rule.keys):
        idle = idle_ranges([(start, stop) for start, stop in rule.ranges(episode)], len(episode))
        values["idle_share"] = sum(stop - start for start, stop in idle) / len(episode)
    notes = (
        []
        if roles.pose
        else ["No end-effector path: no feature is known to be a Cartesian position; a robot profile can name one."]
    )
    with plot_style():
        plots = [
            _save(figure, folder / f"{name}.png")
            for name, figure in _figures(recording, roles, idle, gripper_threshold)
        ]
        strips = dict(_filmstrips(episode, folder, notes))
    clip = _clip(episode, list(strips), folder, notes)
    units = measure_units(roles)
    render(
        "episode.html",
        folder / "index.html",
        episode=episode,
        instructions=instructions(dataset)[episode.row],
        measures=[
            (title, values[name], units.get(name, ""))
            for name, title in MEASURES.items()
            if math.isfinite(values.get(name, math.nan))
        ],
        findings=recording.findings,
        plots=plots,
        strips=strips,
        clip=clip,
        notes=notes,
    )
    return [folder / "index.html", *plots, *strips.values(), *filter(None, [clip])], notes


def _figures(recording: Recording, roles: Roles, idle: Ranges, threshold: float) -> Iterator[tuple[str, Figure]]:
    fps = recording.episode.dataset.fps
    if roles.joints and roles.joints.key in recording.columns:
        yield "joints", episode_plots.joints_figure(*_in_radians(recording, roles.joints), fps, idle)
    if grippers := [each for each in roles.grippers if each.key in recording.columns]:
        closures = {
            f"{'commanded' if each.is_action else 'measured'} {each.label}": each.closure(recording.columns[each.key])
            for each in grippers
        }
        first = next(iter(closures.values()))
        frames, events = gripper_steps(first, threshold), gripper_events(first, threshold, max_gap=round(fps / 5))
        yield "gripper", episode_plots.gripper_figure(closures, frames, events, fps, bool(grippers[0].ends))
    if roles.pose and roles.pose.key in recording.signals and len(roles.pose.labels) >= 3:
        yield (
            "path",
            episode_plots.path_figure(recording.signals[roles.pose.key][:, :3], roles.pose.units[0] or "units", fps),
        )
    if roles.arm and roles.arm.key in recording.signals and recording.length >= 4:
        yield "spectrum", episode_plots.spectrum_figure(*_in_radians(recording, roles.arm), fps)


def _in_radians(recording: Recording, channel: Channel) -> tuple[np.ndarray, tuple[str, ...], str]:
    """Positions, labels and unit. Degrees are converted only where the profile declares them; a pose gives its xyz."""
    signal = recording.signals.get(channel.key, channel.select(recording.columns[channel.key]))
    if channel.kind == "cartesian_position":
        return signal[:, :3], channel.labels[:3], channel.units[0] or "units"
    units = {"rad" if unit == "deg" else unit for unit in channel.units}
    signal = np.where([unit == "deg" for unit in channel.units], np.radians(signal), signal)
    return signal, channel.labels, (units.pop() if len(units) == 1 else "") or "dataset units"


def _filmstrips(episode: Episode, folder: Path, notes: list[str]) -> Iterator[tuple[str, Path]]:
    positions = np.unique(np.linspace(0, len(episode) - 1, _FILMSTRIP_FRAMES).round().astype(int))
    for number, camera in enumerate(episode.dataset.cameras, start=1):
        try:
            frames = pictures(episode, camera, positions.tolist())
        except AccessError:
            raise
        except DataError as error:
            notes.append(f"No pictures from {camera}: {error}")
            continue
        name = re.sub(r"[^A-Za-z0-9_]+", "-", camera.rpartition(".")[2])[:60]
        figure = episode_plots.filmstrip_figure(frames, positions / episode.dataset.fps)
        yield camera, _save(figure, folder / f"filmstrip-{number}-{name}.png")


def _clip(episode: Episode, cameras: list[str], folder: Path, notes: list[str]) -> Path | None:
    if not cameras:
        return None
    try:
        write_clip(episode, cameras, path := folder / "clip.mp4")
    except CorruptDataError as error:
        notes.append(f"No clip: {error}")
        path.unlink(missing_ok=True)
        return None
    return path


def _save(figure: Figure, path: Path) -> Path:
    figure.savefig(path)
    return path
