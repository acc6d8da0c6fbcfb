"""A table of episodes' scores, beside what the shortcuts make of them."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from droid_data import Part

from droid_policy.sources import trained_episodes
from droid_policy.success.outcomes import Facts, outcome_of

if TYPE_CHECKING:
    from droid_policy.success.classifier import Classifier

SCORES_VERSION = 1


def score_table(
    classifier: "Classifier", parts: Sequence[Part], on_episode: Callable[[], None] = lambda: None
) -> pa.Table:
    """One row an episode; docs/policies.md describes the columns."""
    tables = [_score_part(classifier, part, on_episode) for part in parts]
    return pa.concat_tables(tables).replace_schema_metadata({"version": str(SCORES_VERSION)})


def _score_part(classifier: "Classifier", part: Part, on_episode: Callable[[], None]) -> pa.Table:
    dataset, table = part.dataset, part.dataset.episodes
    rows = np.unique(table.rows_of(part.episodes))
    episodes = table.index[rows[table.length[rows] > 0]].tolist()
    facts, scores = Facts.of([Part(dataset, episodes=episodes)]), []
    for score in classifier.score_dataset(dataset, episodes):
        scores.append(score)
        on_episode()
    shortcuts = classifier.shortcuts.log_odds(facts)
    return pa.table(
        {
            "source": pa.array([dataset.source] * len(episodes), pa.string()),
            "episode_index": pa.array(episodes, pa.int64()),
            "score": pa.array(scores, pa.float64()),
            "succeeded": pa.array([outcome_of(dataset)] * len(episodes), pa.bool_()),
            "trained_on": np.isin(episodes, trained_episodes(classifier.sources, dataset)),
            "group": pa.array(facts.group.tolist(), pa.string()),
            **{f"score_from_{name}": 1 / (1 + np.exp(-odds)) for name, odds in shortcuts.items()},
        }
    )
