"""The figures of the dataset page."""

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, NullFormatter, PercentFormatter

from droid_analytics.analysis import Analysis
from droid_analytics.measures import measure_units

_SIZE = (5.2, 3.0)


def lengths_figure(analysis: Analysis) -> Figure:
    axes = (figure := Figure(_SIZE)).subplots()
    seconds = {
        name: np.maximum(each.measures["length"], 1) / each.dataset.fps for name, each in analysis.surveys.items()
    }
    everything = np.concatenate(list(seconds.values()))
    bins = np.geomspace(everything.min() / 1.1, everything.max() * 1.1, _bin_count(len(everything)))
    for name, values in seconds.items():
        axes.hist(values, bins.tolist(), alpha=0.6, label=f"{name}: median {np.median(values):.1f} s")
    axes.set(title="Episode length", xlabel="seconds", ylabel="episodes", xscale="log")
    axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.xaxis.set_minor_formatter(NullFormatter() if bins[-1] > 12 * bins[0] else FormatStrFormatter("%g"))
    axes.legend()
    return figure


def idle_figure(analysis: Analysis) -> Figure | None:
    if not np.isfinite(analysis.column("idle_share")).any():
        return None
    axes = (figure := Figure(_SIZE)).subplots()
    bins = np.linspace(0, 1, max(_bin_count(analysis.table.num_rows), 21)).tolist()
    for name, survey in analysis.surveys.items():
        shares = survey.measures["idle_share"]
        axes.hist(shares[np.isfinite(shares)], bins, alpha=0.6, label=f"{name}: {survey.idle_rule or 'no idle rule'}")
    axes.set(title="Idle share", xlabel="frames left out", ylabel="episodes")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()
    return figure


def spectra_figure(analysis: Analysis) -> Figure | None:
    axes = (figure := Figure(_SIZE)).subplots()
    for number, (name, survey) in enumerate(analysis.surveys.items()):
        if survey.spectrum and survey.spectrum.values.any():
            unit = measure_units(survey.roles)["joint_mean_speed" if survey.roles.joints else "hand_mean_speed"]
            axes.semilogy(
                survey.spectrum.frequencies, survey.spectrum.values, f"C{number}", label=f"{name}, in ({unit})²/Hz"
            )
    if not axes.lines:
        return None
    axes.set(title="Mean spectrum of the arm's velocity (Welch)", xlabel="Hz", ylabel="power density")
    axes.yaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.margins(x=0)
    axes.legend()
    return figure


def workspace_figure(analysis: Analysis) -> Figure | None:
    """The datasets that share the first one's dimensions, pooled."""
    surveys = [each for each in analysis.surveys.values() if len(each.workspace) and each.workspace.shape[1] > 1]
    if not surveys or (channel := surveys[0].workspace_channel) is None:
        return None
    points = np.concatenate([each.workspace for each in surveys if each.workspace_channel == channel])
    low, high = np.quantile(points, [0.0005, 0.9995], axis=0)
    low, high = low - 0.03 * (high - low) - 1e-6, high + 0.03 * (high - low) + 1e-6
    views = [(0, 1), (0, 2), (1, 2)][: 3 if points.shape[1] == 3 else 1]
    figure, is_pose = Figure((10.6, 3.6)), channel == surveys[0].roles.pose
    labels = [label + f" ({unit})" * bool(unit) for label, unit in zip(channel.labels, channel.units, strict=True)]
    for axes, (across, up) in zip(figure.subplots(1, len(views), squeeze=False)[0], views, strict=True):
        extent = [(low[across], high[across]), (low[up], high[up])]
        counts = np.histogram2d(points[:, across], points[:, up], 40 if len(points) < 100_000 else 80, extent)[0]
        aspect = "equal" if is_pose else "auto"
        axes.imshow(
            counts.T, origin="lower", extent=np.ravel(extent), norm=LogNorm(1, max(counts.max(), 2)), aspect=aspect
        )
        axes.set(xlabel=labels[across], ylabel=labels[up], title=f"{np.mean(counts > 0):.0%} of cells visited")
    figure.suptitle(f"Workspace coverage of {channel.key}; brighter cells hold more frames", x=0.01, ha="left")
    return figure


def _bin_count(values: int) -> int:
    return int(np.clip(2 * np.sqrt(values), 10, 50))
