"""Score episodes with a success classifier, and judge the scores where the outcomes are known."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from droid_analytics.classification import assess_scores
from droid_analytics.report.classifier_plots import METHODS, plot_classifier
from droid_data import Part, find_roots, open_dataset
from droid_data.errors import UsageError
from droid_policy import Classifier
from droid_policy.success.outcomes import SHORTCUTS
from droid_policy.success.scores import score_table
from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table

from droid_eval.cli import Arguments
from droid_eval.loading import load_classifier
from droid_eval.results import claim, new_folder

REPORT_VERSION = 1
SCORES, PLOT = "scores.parquet", "classifier.png"


def run(arguments: Arguments) -> None:
    if arguments.seed < 0:
        raise UsageError("--seed must be at least 0")
    classifier = load_classifier(arguments.run, arguments.device)
    parts = _choose_parts(classifier, arguments)
    out = arguments.out and claim(arguments.out, ("report.json", SCORES, PLOT), arguments.overwrite)
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Scoring", total=sum(len(p.dataset.episodes.rows_of(p.episodes)) for p in parts))
        table = score_table(classifier, parts, lambda: progress.advance(task))
    out = out or new_folder(arguments.run.expanduser())
    pq.write_table(table, out / SCORES)
    report = {"version": REPORT_VERSION, "run": str(arguments.run), "out": str(out), **_judge(table, arguments.seed)}
    (out / "report.json").write_text(json.dumps(report, indent=1), encoding="utf-8")
    if report["results"]:
        plot_classifier(report["results"], out / PLOT)
    if arguments.json:
        print(json.dumps(report))
    else:
        _show(report)


def _choose_parts(classifier: Classifier, arguments: Arguments) -> list[Part]:
    roots = [root for source in arguments.data for root in find_roots(source)]
    parts = [Part(open_dataset(root, profile=arguments.profile)) for root in roots]
    parts = parts or [Part(each.open(), episodes=each.held_out) for each in classifier.sources if each.held_out]
    if not parts:
        raise UsageError("the run held out no episode; name data to score with --data")
    for part in parts:
        classifier.check_dataset(part.dataset)
    return parts


def _judge(table: pa.Table, seed: int) -> dict[str, Any]:
    """Only episodes of known outcome that the classifier never saw count."""
    trained_on = table["trained_on"].to_numpy()
    fair = table.filter(~trained_on & table["succeeded"].is_valid().to_numpy())
    succeeded, results = fair["succeeded"].to_numpy().astype(bool), None
    if len(np.unique(succeeded)) == 2:
        columns = {"classifier": "score"} | {name: f"score_from_{name}" for name in SHORTCUTS}
        scores = {name: fair[column].to_numpy() for name, column in columns.items()}
        results = assess_scores(scores, succeeded, fair["group"].to_numpy(), seed)
    counts = {"episodes": len(table), "episodes_seen_in_training": int(trained_on.sum())}
    return counts | {"successes": int(succeeded.sum()), "failures": int((~succeeded).sum()), "results": results}


def _show(report: dict[str, Any]) -> None:
    known = f"{report['successes']:,} successes and {report['failures']:,} failures that it was not trained on"
    print(f"Scored {report['episodes']:,} episodes, among them {known}.")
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
