"""Run the open-loop evaluation on each source, and write what it found."""

import functools
import math
from typing import Any

from droid_analytics.open_loop import OpenLoop, evaluate_open_loop
from droid_analytics.report.policy_plots import plot_open_loop
from droid_data import Dataset, Part
from droid_data.commands.progress import counted_progress
from droid_data.errors import UsageError
from droid_deploy import ActionSpec
from droid_deploy.ensembler import DEFAULT_M, TemporalEnsembler, ensemble_episode
from droid_policy.sources import held_out_parts, open_for_policy, trained_episodes

from droid_eval.cli import Arguments
from droid_eval.loading import load_policy
from droid_eval.results import Results
from droid_eval.tables import show_report


def run(arguments: Arguments) -> None:
    m = DEFAULT_M if arguments.m is None else arguments.m
    if math.isnan(m) or arguments.max_episodes < 1:
        raise UsageError("--m must be a number, and --max-episodes at least 1")
    policy = load_policy(arguments.run, arguments.device)
    parts = [Part(open_for_policy(policy, source, arguments.profile)) for source in arguments.data]
    parts = parts or held_out_parts(policy.sources)
    results = Results(arguments, ("*chunk-error.png", "*episode-*.png"))
    evaluations, sources = [], []
    for part in parts:
        dataset, trained_on = part.dataset, trained_episodes(policy.sources, part.dataset)
        count = min(arguments.max_episodes, len(dataset.episodes.rows_of(part.episodes)))
        episodes = dataset.sample_episodes(count, arguments.seed, part.episodes)
        seen = len(set(episodes).intersection(trained_on))
        evaluations.append(_evaluate(policy, dataset, episodes, None if seen else trained_on, m, arguments.seed))
        sources.append({"source": dataset.source, "episodes_seen_in_training": seen, **evaluations[-1].report})
    for number, evaluation in enumerate(evaluations):
        plot_open_loop(evaluation, results.folder, f"source-{number}-" * (len(evaluations) > 1))
    results.report({"m": m if math.isfinite(m) else str(m), "sources": sources}, show_report)


def _evaluate(
    policy: Any, dataset: Dataset, episodes: list[int], training: list[int] | None, m: float, seed: int
) -> OpenLoop:
    spec = ActionSpec.of(policy)
    ensembler = TemporalEnsembler(m, periods=spec.periods, grippers=spec.grippers)
    ensemble = functools.partial(ensemble_episode, ensembler=ensembler)
    frames = int(dataset.episodes.length[dataset.episodes.rows_of(episodes)].sum())
    with counted_progress("predicting frames", frames) as advance:
        return evaluate_open_loop(
            policy, dataset, episodes, ensemble=ensemble, training=training, seed=seed, on_frames=advance
        )
