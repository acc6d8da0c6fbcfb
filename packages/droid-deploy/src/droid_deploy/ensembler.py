"""Temporal ensembling: one action a tick from the overlapping chunks that predict it."""

import math
from collections.abc import Sequence

import numpy as np

from droid_deploy.spec import wrap

DEFAULT_M = 0.1


class TemporalEnsembler:
    """Blends chunks with ACT's weights, exp(-m * i), where i = 0 is the OLDEST chunk that covers the tick.

    i counts ticks between observations, so chunks may be sparse, late or out of order. m = 0 is the plain mean,
    m < 0 favours newer chunks, and m = -inf follows the newest alone, which is plain chunk execution.

    `periods` gives a full turn for each dimension that is a wrapping angle, and 0 for the others. Dimensions listed
    in `grippers` take the weighted median: the mean of open and closed is a grip that no chunk asked for.
    """

    def __init__(self, m: float = DEFAULT_M, *, periods: Sequence[float] = (), grippers: Sequence[int] = ()) -> None:
        if math.isnan(m):
            raise ValueError("the ensembling coefficient m must be a number")
        self.m = m
        self._angles = np.flatnonzero(periods)
        self._periods = np.asarray(periods, dtype=np.float64)[self._angles]
        self._grippers = list(grippers)
        self._chunks: dict[int, np.ndarray] = {}

    def add(self, tick: int, chunk: np.ndarray) -> None:
        """Take a chunk, (horizon, action size), whose first row is for `tick`, the tick of its observation."""
        chunk = np.array(chunk, dtype=np.float64)
        if chunk.ndim != 2:
            raise ValueError(f"a chunk has the shape (horizon, action size), not {chunk.shape}")
        if not np.isfinite(chunk).all():
            raise ValueError(f"the chunk for tick {tick} holds NaN or infinity")
        self._chunks[tick] = chunk

    def action(self, tick: int) -> np.ndarray | None:
        """The action for `tick`, or None where no chunk covers it. Chunks that ended before it are forgotten."""
        self._chunks = {start: chunk for start, chunk in self._chunks.items() if start + len(chunk) > tick}
        starts = sorted(start for start in self._chunks if start <= tick)
        if not starts:
            return None
        return self._blend(np.stack([self._chunks[start][tick - start] for start in starts]), self._weights(starts))

    def reset(self) -> None:
        self._chunks = {}

    def _weights(self, starts: list[int]) -> np.ndarray:
        # Measured from the favoured end, so that no exponent is positive.
        distance = np.abs(np.array(starts) - starts[0 if self.m >= 0 else -1])
        weights = math.exp(-abs(self.m)) ** distance
        return weights / weights.sum()

    def _blend(self, votes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        action = weights @ votes
        centre = votes[weights.argmax(), self._angles]
        offsets = wrap(votes[:, self._angles] - centre, self._periods)
        action[self._angles] = wrap(centre + weights @ offsets, self._periods)
        for dimension in self._grippers:
            order = np.argsort(votes[:, dimension])
            action[dimension] = votes[order[np.searchsorted(weights[order].cumsum(), 0.5)], dimension]
        return action


def ensemble_episode(chunks: np.ndarray, ensembler: TemporalEnsembler) -> np.ndarray:
    """Replay one chunk a tick, (ticks, horizon, action size), and return the actions, (ticks, action size)."""
    ensembler.reset()
    actions = np.empty_like(chunks[:, 0])
    for tick, chunk in enumerate(chunks):
        ensembler.add(tick, chunk)
        actions[tick] = ensembler.action(tick)
    return actions
