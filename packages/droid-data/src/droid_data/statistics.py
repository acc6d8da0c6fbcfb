"""Moments and quantiles of a stream of rows, in float64 and bounded memory."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

QUANTILES = {"q01": 0.01, "q10": 0.10, "q50": 0.50, "q90": 0.90, "q99": 0.99}

# Values a level holds before it is halved. The rank error has a standard deviation near 1 / _LEVEL_SIZE.
_LEVEL_SIZE = 8192
_BLOCK_ROWS = 1 << 17

Summary = dict[str, np.ndarray]


class Statistics:
    """Minimum, maximum, mean, standard deviation and quantiles of each element of rows of one shape.

    Moments are exact. Quantiles equal NumPy's up to 8,191 rows, and beyond that are off by under 0.1% in rank; an
    element costs at most 64 KB for each doubling of the rows. NaN and infinities are left out, element by element.
    """

    def __init__(self, shape: int | Sequence[int]) -> None:
        self.shape = (shape,) if isinstance(shape, int) else tuple(shape)
        self.count = 0
        size = math.prod(self.shape)
        self._finite = np.zeros(size)
        self._mean = np.zeros(size)
        self._squares = np.zeros(size)  # summed squared distance from the mean
        self._min = np.full(size, np.nan)
        self._max = np.full(size, np.nan)
        # Level h holds blocks of (elements, n) values that each stand for 2**h rows. Blocks are never edited.
        self._levels: dict[int, list[np.ndarray]] = {}
        self._held: dict[int, int] = {}
        self._coin: np.random.Generator | None = None

    @classmethod
    def of(cls, rows: ArrayLike) -> Statistics:
        """The statistics of `rows`, shaped (n, *shape)."""
        statistics = cls(np.shape(rows)[1:])
        statistics.add(rows)
        return statistics

    @classmethod
    def from_summary(cls, summary: Mapping[str, ArrayLike], count: int) -> Statistics:
        """Stand in for `count` rows of which only a summary is left.

        The moments stay exact. Quantiles are interpolated between those of the summary, with no bound on their error.
        """
        statistics = cls(np.shape(summary["mean"]))
        flat = {name: np.asarray(value, np.float64).ravel() for name, value in summary.items()}
        statistics._add_moments(count, np.float64(count), flat["mean"], flat["std"] ** 2 * count)
        statistics._min, statistics._max = flat["min"], flat["max"]
        known = {name: rank for name, rank in {"min": 0.0, **QUANTILES, "max": 1.0}.items() if name in flat}
        level = max(0, count.bit_length() - 10)
        ranks = (np.arange(count >> level) + 0.5) / (count >> level)
        knots = np.sort(np.stack([flat[name] for name in known], axis=1), axis=1)
        statistics._hold(level, np.stack([np.interp(ranks, list(known.values()), row) for row in knots]))
        return statistics

    def add(self, rows: ArrayLike) -> None:
        """Take in `rows`, shaped (n, *shape)."""
        rows = np.asarray(rows)
        rows = rows.reshape(len(rows), self._mean.size)
        for start in range(0, len(rows), _BLOCK_ROWS):
            values = np.array(rows[start : start + _BLOCK_ROWS].T, dtype=np.float64, order="C")
            usable = np.isfinite(values)
            if usable.all():
                finite, mean = np.float64(values.shape[1]), np.add.reduce(values, axis=1) / values.shape[1]
                centred = values - mean[:, None]
            else:
                values[~usable] = np.nan
                finite = usable.sum(axis=1)
                mean = np.nansum(values, axis=1) / np.maximum(finite, 1)
                centred = np.nan_to_num(values - mean[:, None])
            self._add_moments(values.shape[1], finite, mean, np.einsum("ij,ij->i", centred, centred))
            self._add_range(np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1))
            self._hold(0, values)

    def merge(self, other: Statistics) -> None:
        """Take in the rows that `other` has seen."""
        if other._mean.size != self._mean.size:
            raise ValueError(f"cannot merge statistics of shape {other.shape} into those of shape {self.shape}")
        self._add_moments(other.count, other._finite, other._mean, other._squares)
        self._add_range(other._min, other._max)
        for level, block in other._blocks():
            self._hold(level, block)

    @property
    def min(self) -> np.ndarray:
        return self._min.reshape(self.shape)

    @property
    def max(self) -> np.ndarray:
        return self._max.reshape(self.shape)

    @property
    def mean(self) -> np.ndarray:
        return np.where(self._finite > 0, self._mean, np.nan).reshape(self.shape)

    @property
    def std(self) -> np.ndarray:
        """The population standard deviation."""
        return np.sqrt(self._squares / np.where(self._finite > 0, self._finite, np.nan)).reshape(self.shape)

    def quantiles(self, ranks: Sequence[float]) -> np.ndarray:
        """The values at `ranks` between 0 and 1, shaped (len(ranks), *shape); NaN where nothing was seen."""
        blocks = self._blocks()
        found = np.full((len(ranks), self._mean.size), np.nan)
        if not blocks:
            return found.reshape(len(ranks), *self.shape)
        values = np.concatenate([block for _, block in blocks], axis=1)
        if all(level == 0 for level, _ in blocks) and (self._finite == self.count).all():
            values.sort(axis=1)
            places = np.asarray(ranks, np.float64) * (values.shape[1] - 1)
            below, above = values.take(places.astype(int), axis=1), values.take(np.ceil(places).astype(int), axis=1)
            found = (below + (above - below) * (places % 1)).T
        else:
            weights = np.concatenate([np.full(block.shape[1], 2.0**level) for level, block in blocks])
            for element, row in enumerate(values):
                order = np.argsort(row)[: np.count_nonzero(row == row)]
                if len(order):
                    ends = np.cumsum(weights[order])
                    centres = ends - (weights[order] + 1) / 2
                    found[:, element] = np.interp(np.multiply(ranks, ends[-1] - 1), centres, row[order])
        return found.reshape(len(ranks), *self.shape)

    def summary(self, *, quantiles: bool = True) -> Summary:
        """One feature's entry of `stats.json`."""
        summary = {"min": self.min, "max": self.max, "mean": self.mean, "std": self.std}
        summary["count"] = np.array([self.count])
        if quantiles:
            summary.update(zip(QUANTILES, self.quantiles(list(QUANTILES.values())), strict=True))
        return summary

    def _add_moments(self, rows: int, finite: np.ndarray | np.float64, mean: np.ndarray, squares: np.ndarray) -> None:
        total = self._finite + finite
        share = finite / np.maximum(total, 1)
        gap = mean - self._mean
        self._squares = self._squares + squares + gap * gap * self._finite * share
        self._mean = self._mean + gap * share
        self._finite = total
        self.count += rows

    def _add_range(self, low: np.ndarray, high: np.ndarray) -> None:
        self._min, self._max = np.fmin(self._min, low), np.fmax(self._max, high)

    def _blocks(self) -> list[tuple[int, np.ndarray]]:
        return [(level, block) for level, blocks in self._levels.items() for block in blocks]

    def _hold(self, level: int, block: np.ndarray) -> None:
        self._levels.setdefault(level, []).append(block)
        self._held[level] = self._held.get(level, 0) + block.shape[1]
        if self._held[level] < _LEVEL_SIZE:
            return
        values = np.concatenate(self._levels.pop(level), axis=1)
        paired = self._held.pop(level) // 2 * 2
        if paired < values.shape[1]:
            self._hold(level, values[:, paired:].copy())
        # Every second value of the sorted level moves up at twice the weight; a coin keeps the errors from adding up.
        self._coin = self._coin or np.random.default_rng(0)
        self._hold(level + 1, np.sort(values[:, :paired], axis=1)[:, self._coin.integers(2) :: 2].copy())


def pool_moments(groups: Mapping[str, np.ndarray], counts: ArrayLike) -> Summary:
    """The min, max, mean and std of several groups' rows together. Each entry has one group a row."""
    mean = np.average(groups["mean"], 0, np.asarray(counts))
    variance = np.average(groups["std"] ** 2 + (groups["mean"] - mean) ** 2, 0, np.asarray(counts))
    return {"min": groups["min"].min(0), "max": groups["max"].max(0), "mean": mean, "std": np.sqrt(variance)}
