"""What the episode table alone shows: odd lengths, and missing or junk instructions."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
from droid_data import Dataset
from droid_data.commands.text import plural

from droid_analytics.findings import Finding

_SHORT_SECONDS = 1.0
_LONG_DEVIATIONS = 4.0
_FEW_EPISODES = 30
_IMBALANCE = 10
_JUNK = re.compile(
    r"[\W\d_]*(n/?a|none|null|nan|nothing|no (action|task|instruction|motion|movement)s?|not? ?(applicable|action)"
    r"|unknown|todo|tbd|test(ing)?|task|default|dummy|placeholder|asdf|[a-z]|)[\W\d_]*",
    re.IGNORECASE,
)


def check_lengths(dataset: Dataset, rows: np.ndarray) -> Iterator[Finding]:
    index, lengths = dataset.episodes.index[rows], dataset.episodes.length[rows]
    if not len(rows):
        return
    logs, usual = np.log(np.maximum(lengths, 1)), float(np.median(lengths)) / dataset.fps
    spread = max(1.4826 * float(np.median(np.abs(logs - np.median(logs)))), 0.2)
    odd = (np.abs(logs - np.median(logs)) > _LONG_DEVIATIONS * spread) & (len(rows) >= 5)
    short = lengths < _SHORT_SECONDS * dataset.fps
    for at in ((short | odd) & (lengths > 0)).nonzero()[0]:
        episode, length = int(index[at]), int(lengths[at])
        reason = f"it lasts {length / dataset.fps:.1f} s ({plural(length, 'frame')}); the median is {usual:.1f} s"
        if short[at]:
            yield Finding("warning", "short_episode", reason, episode, (0, length))
        else:
            yield Finding("info", "unusual_length", reason, episode, (0, length))
    if dataset.num_episodes < _FEW_EPISODES:
        reason = f"it has {plural(dataset.num_episodes, 'episode')}; policies seldom learn from under {_FEW_EPISODES}"
        yield Finding("info", "few_episodes", reason)


def instructions(dataset: Dataset) -> list[list[str]]:
    """Every paraphrase of every task, for each row of the episode table."""
    split = dataset.profile.paraphrases
    # DROID's empty annotation, " |  | ", also turns up in cuts that lost DROID's profile.
    return [[each for task in tasks for each in split(task) if each.strip(" |")] for tasks in dataset.episodes.tasks]


def check_instructions(dataset: Dataset, rows: np.ndarray) -> Iterator[Finding]:
    texts, table = instructions(dataset), dataset.episodes
    for row in rows.tolist():
        episode, frames = int(table.index[row]), (0, int(table.length[row]))
        junk = [text for text in texts[row] if len(text) < 40 and _JUNK.fullmatch(text)]
        if not texts[row]:
            yield Finding("warning", "missing_instruction", "it has no instruction", episode, frames)
        elif junk:
            reason = f"{junk[0]!r} is no instruction" + (len(junk) < len(texts[row])) * ", though other wordings are"
            yield Finding("warning", "junk_instruction", reason, episode, frames)
    counts = Counter(texts[row][0] for row in rows.tolist() if texts[row]).most_common()
    # Where nearly every episode has its own wording, counting wordings says nothing about tasks.
    if 1 < len(counts) <= len(rows) / 5 and counts[0][1] >= _IMBALANCE * counts[-1][1]:
        (common, most), (rare, least) = counts[0], counts[-1]
        yield Finding("info", "task_imbalance", f"{common!r:.60} has {most:,} episodes and {rare!r:.60} has {least:,}")
