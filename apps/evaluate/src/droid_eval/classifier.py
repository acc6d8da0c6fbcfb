"""Score episodes with a success classifier, and judge the scores where the outcomes are known."""

from typing import Any

import pyarrow.parquet as pq
from droid_analytics.classification import assess_table
from droid_analytics.report.classifier_plots import METHODS, plot_classifier
from droid_data import Part, find_roots, open_dataset
from droid_data.commands.progress import counted_progress
from droid_data.commands.text import plural
from droid_policy.sources import held_out_parts
from droid_policy.success.scores import score_table
from rich import box
from rich.console import Console
from rich.table import Column, Table

from droid_eval.cli import Arguments
from droid_eval.loading import load_classifier
from droid_eval.results import Results

SCORES, PLOT = "scores.parquet", "classifier.png"


def run(arguments: Arguments) -> None:
    classifier = load_classifier(arguments.run, arguments.device)
    roots = [root for source in arguments.data for root in find_roots(source)]
    parts = [Part(open_dataset(root, profile=arguments.profile)) for root in roots]
    parts = parts or held_out_parts(classifier.sources)
    for part in parts:
        classifier.check_dataset(part.dataset)
    results = Results(arguments, (SCORES, PLOT))
    episodes = sum(len(part.dataset.episodes.rows_of(part.episodes)) for part in parts)
    with counted_progress("scoring episodes", episodes) as advance:
        table = score_table(classifier, parts, lambda: advance(1))
    pq.write_table(table, results.folder / SCORES)
    figures = assess_table(table, arguments.seed)
    if figures["results"]:
        plot_classifier(figures["results"], results.folder / PLOT)
    results.report(figures, _show)


def _show(report: dict[str, Any]) -> None:
    known = f"{report['successes']:,} succeeded and {report['failures']:,} failed"
    print(f"Scored {plural(report['episodes'], 'episode')}. Of those that it was not trained on, {known}.")
    if report["results"]:
        headings = ("AUROC", "95% interval", "average\nprecision", "Brier", "calibration\nerror")
        table = Table("", *(Column(each, justify="right", no_wrap=True) for each in headings), box=box.SIMPLE_HEAD)
        for name, result in report["results"].items():
            interval = "{:.3f} to {:.3f}".format(*result["auroc_interval"])
            rest = (f"{result[key]:.3f}" for key in ("average_precision", "brier", "calibration_error"))
            table.add_row(METHODS[name], f"{result['auroc']:.3f}", interval, *rest)
        Console().print(table)
    else:
        print("AUROC needs some of each, from sources whose names hold 'success' and 'failure'.")
    print(f"{SCORES}{f', {PLOT}' * bool(report['results'])} and report.json are in {report['out']}")
