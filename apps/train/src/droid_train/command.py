"""Open the sources, train, and report."""

import importlib
import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import droid_policy
from droid_analytics import idle_rule
from droid_data import Part, find_roots, load_keep, open_dataset
from droid_data.errors import UsageError
from droid_policy.presets import with_preset

from droid_train.cli import Arguments
from droid_train.display import Display, show_result

PLOT_NAME = "loss.png"


def run(arguments: Arguments) -> None:
    # By default OpenMP's idle threads spin for milliseconds, on cores that the video decoders need.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    with ThreadPoolExecutor(1) as importer:
        # torch and the part of it that optimisers load take seconds, and so does metadata from the Hub.
        importer.submit(importlib.import_module, "torch._dynamo")
        parts = _open_parts(arguments)
    out, config, runtime = arguments.out.expanduser(), arguments.training, arguments.runtime
    config = with_preset(config, arguments.preset) if arguments.preset else config
    with closing(Display()) as display:
        droid_policy.train(
            parts, out, config, runtime, resume=arguments.resume, on_start=display.start, on_step=display.step
        )
    if not display.started:  # under torchrun, only the first process reports
        return

    from droid_analytics.report.policy_plots import plot_losses
    from droid_policy.training.run_folder import read_metrics, summarise_metrics

    records = read_metrics(out)
    plot_losses(records, out / PLOT_NAME)
    result = {"run": str(out), **summarise_metrics(records)}
    if arguments.json:
        print(json.dumps(result))
    else:
        show_result(result, "outside --keep" if arguments.keep else "idle")


def _open_parts(arguments: Arguments) -> list[Part]:
    sources, weights = arguments.sources, arguments.weights
    if not sources:
        raise UsageError("name a SOURCE before the flags: a folder, or owner/name on the Hub")
    if arguments.training.policy == "success" or arguments.resume:  # a classifier takes every root of a source
        sources = tuple(root for source in sources for root in find_roots(source))
    if weights and len(weights) != len(sources):
        raise UsageError(f"--weights has {len(weights)} numbers for {len(sources)} sources")
    parts = []
    for source, weight in zip(sources, weights or [None] * len(sources), strict=True):
        dataset = open_dataset(source, profile=arguments.profile)
        if arguments.keep:
            parts.append(Part(dataset, weight, keep=load_keep(arguments.keep, dataset)))
        else:
            parts.append(Part(dataset, weight, keep=None if arguments.keep_idle else idle_rule(dataset)))
    return parts
