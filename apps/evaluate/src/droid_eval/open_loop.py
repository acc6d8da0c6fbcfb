"""Choose the episodes, run the open-loop evaluation, and write what it found."""

import functools
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from droid_analytics.open_loop import OpenLoop, evaluate_open_loop
from droid_analytics.report import claim_folder
from droid_analytics.report.policy_plots import plot_open_loop
from droid_data import Dataset, open_dataset
from droid_data.errors import UsageError
from droid_deploy.ensembler import DEFAULT_M, TemporalEnsembler, ensemble_episode
from rich.console import Console
from rich.progress import Progress

from droid_eval.cli import Arguments
from droid_eval.loading import load
from droid_eval.results import new_folder
from droid_eval.tables import show_report

if TYPE_CHECKING:
    from droid_policy import Policy

REPORT_VERSION = 1
_RESULTS = ("report.json", "*chunk-error.png", "*episode-*.png")


@dataclass(frozen=True)
class Selection:
    dataset: Dataset
    episodes: list[int]
    trained_on: list[int]
    """The dataset's episodes that the policy learnt from."""


def run(arguments: Arguments) -> None:
    m = DEFAULT_M if arguments.m is None else arguments.m
    if math.isnan(m) or arguments.max_episodes < 1 or arguments.seed < 0:
        raise UsageError("--m must be a number, --max-episodes at least 1, and --seed at least 0")
    policy = load(arguments.run, arguments.device)
    selections = list(_given_data(policy, arguments) if arguments.data else _held_out(policy))
    out = arguments.out and claim_folder(arguments.out, _RESULTS, arguments.overwrite)
    results, sources = [], []
    for selection in selections:
        dataset = selection.dataset
        episodes = dataset.sample_episodes(
            min(arguments.max_episodes, len(selection.episodes)), arguments.seed, selection.episodes
        )
        seen = len(set(episodes).intersection(selection.trained_on))
        training = None if seen else selection.trained_on
        results.append(_evaluate(policy, dataset, episodes, training, m, arguments.seed))
        sources.append({"source": dataset.source, "episodes_seen_in_training": seen, **results[-1].report})
    out = out or new_folder(arguments.run.expanduser())
    for number, result in enumerate(results):
        plot_open_loop(result, out, f"source-{number}-" * (len(results) > 1))
    report = {"version": REPORT_VERSION, "run": str(arguments.run), "m": m if math.isfinite(m) else str(m)}
    report |= {"out": str(out), "sources": sources}
    (out / "report.json").write_text(json.dumps(report, indent=1), encoding="utf-8")
    if arguments.json:
        print(json.dumps(report))
    else:
        show_report(report)


def _held_out(policy: "Policy") -> list[Selection]:
    sources = [source for source in policy.sources if source.held_out]
    if not sources:
        raise UsageError("the run held out no episode; name data to evaluate on with --data")
    return [Selection(source.open(), source.held_out, source.training) for source in sources]


def _given_data(policy: "Policy", arguments: Arguments) -> Iterator[Selection]:
    for source in arguments.data:
        dataset = open_dataset(source, profile=arguments.profile)
        policy.check_dataset(dataset)
        if dataset.profile.name == "generic" != policy.profile.name:
            dataset = open_dataset(source, profile=policy.profile)
        if not dataset.num_frames:
            raise UsageError(f"{dataset.source} has no frame to evaluate on")
        same = [each for each in policy.sources if each.fingerprint == dataset.fingerprint]
        yield Selection(dataset, dataset.episodes.index.tolist(), same[0].training if same else [])


def _evaluate(
    policy: "Policy", dataset: Dataset, episodes: list[int], training: list[int] | None, m: float, seed: int
) -> OpenLoop:
    periods = [period for output in policy.outputs for period in output.periods]
    is_gripper = [at in output.grippers for output in policy.outputs for at in range(output.size)]
    ensembler = TemporalEnsembler(m, periods=periods, grippers=[at for at, each in enumerate(is_gripper) if each])
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        frames = dataset.episodes.length[dataset.episodes.rows_of(episodes)].sum()
        advance = functools.partial(progress.advance, progress.add_task("Predicting", total=frames))
        ensemble = functools.partial(ensemble_episode, ensembler=ensembler)
        return evaluate_open_loop(
            policy, dataset, episodes, ensemble=ensemble, training=training, seed=seed, on_frames=advance
        )
