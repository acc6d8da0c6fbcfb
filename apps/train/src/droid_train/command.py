"""Open the sources, train, and report."""

import json
from contextlib import closing

import droid_policy
from droid_analytics import idle_rule
from droid_data import Part, load_keep, open_dataset
from droid_data.errors import UsageError

from droid_train.cli import Arguments
from droid_train.display import Display, show_result

PLOT_NAME = "loss.png"


def run(arguments: Arguments) -> None:
    parts, out = _open_parts(arguments), arguments.out.expanduser()
    with closing(Display()) as display:
        hooks = {"on_start": display.start, "on_step": display.step}
        droid_policy.train(parts, out, arguments.training, arguments.runtime, resume=arguments.resume, **hooks)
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
    if weights and len(weights) != len(sources):
        raise UsageError(f"--weights has {len(weights)} numbers for {len(sources)} sources")
    parts = []
    for source, weight in zip(sources, weights or [None] * len(sources), strict=True):
        dataset = open_dataset(source, profile=arguments.profile)
        if arguments.keep:
            ranges = load_keep(arguments.keep, dataset)
            parts.append(Part(dataset, weight, keep=ranges))
        else:
            parts.append(Part(dataset, weight, keep=None if arguments.keep_idle else idle_rule(dataset)))
    return parts
