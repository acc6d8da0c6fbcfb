"""Action errors in dataset units. A figure with no sample behind it is None."""

from typing import Any

import numpy as np

from droid_analytics.open_loop.layout import Layout


def dimension_errors(predicted: np.ndarray, true: np.ndarray, layout: Layout) -> dict[str, list[float | None]]:
    """MSE, and R² against the mean action, for each dimension of (samples, size) actions."""
    mse = np.square(layout.difference(predicted, true)).mean(axis=0)
    variance = np.square(layout.difference(true, layout.mean(true))).mean(axis=0)
    varies = np.ptp(true, axis=0) > 0
    r2 = [float(1 - mse[at] / variance[at]) if varies[at] else None for at in range(len(mse))]
    return {"mse": mse.tolist(), "r2": r2}


def chunk_errors(predicted: np.ndarray, true: np.ndarray, layout: Layout) -> dict[str, dict[str, Any]]:
    """Each group's root-mean-square distance, over (samples, horizon, size) chunks: in all, and at each step."""
    if not len(true):
        return {group: {"rms": None, "by_step": []} for group in layout.groups}
    squares = np.square(layout.difference(predicted, true)).mean(axis=0)
    by_step = {group: squares[:, dimensions].sum(axis=1) for group, dimensions in layout.groups.items()}
    return {
        group: {"rms": float(each.mean() ** 0.5), "by_step": (each**0.5).tolist()} for group, each in by_step.items()
    }
