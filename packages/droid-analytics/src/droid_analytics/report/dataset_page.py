"""An analysis as a page that works offline, a table of measures, and keep-ranges."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from droid_data import save_keep
from droid_data.commands.folders import claim_folder

from droid_analytics.analysis import Analysis
from droid_analytics.checks.episodes import instructions
from droid_analytics.measures import MEASURES, measure_units
from droid_analytics.report import dataset_plots
from droid_analytics.report.output import data_url, plot_style, render
from droid_analytics.roles import dimension_labels

ANALYSIS_FILES = ("index.html", "episodes.parquet", "keep.json")
_TITLES = MEASURES | {"score": "Suspicion score"}
_RANKED = (
    "score",
    "length",
    "idle_share",
    "hand_path",
    "spectral_arc_length",
    "rms_jerk",
    "lag_seconds",
    "grasps",
)
_TOP_TASKS, _TOP_LABS, _TASK_CHARACTERS, _REASONS = 15, 30, 160, 4


def write_analysis(analysis: Analysis, folder: str | Path, *, overwrite: bool = False) -> Path:
    """Write ANALYSIS_FILES, and return the page's path."""
    folder = claim_folder(Path(folder), ANALYSIS_FILES, overwrite)
    page, table, keep = (folder / name for name in ANALYSIS_FILES)
    pq.write_table(analysis.table, table, compression="zstd")
    save_keep(keep, analysis.keep)
    with plot_style():
        plots = {
            "Episode lengths": dataset_plots.lengths_figure(analysis),
            "Idle share": dataset_plots.idle_figure(analysis),
            "Mean spectra": dataset_plots.spectra_figure(analysis),
            "Workspace coverage": dataset_plots.workspace_figure(analysis),
        }
        images = {title: data_url(figure) for title, figure in plots.items() if figure}
    tasks = _first_instructions(analysis)
    labs = Counter(filter(None, analysis.table["lab"].to_pylist()))
    render(
        "dataset.html",
        page,
        summary=analysis.summary(),
        surveys=analysis.surveys,
        images=images,
        titles=_TITLES,
        labs=labs.most_common(_TOP_LABS),
        tasks=Counter(task or "(no instruction)" for task in tasks).most_common(_TOP_TASKS),
        distinct_tasks=len(set(filter(None, tasks))),
        statistics=_statistics(analysis),
        ranking=_ranking(analysis, tasks),
    )
    return page


def _first_instructions(analysis: Analysis) -> list[str]:
    firsts = []
    for survey in analysis.surveys.values():
        texts = instructions(survey.dataset)
        firsts += [texts[row][0][:_TASK_CHARACTERS] if texts[row] else "" for row in survey.rows.tolist()]
    return firsts


def _ranking(analysis: Analysis, tasks: list[str]) -> list[dict[str, Any]]:
    """The sortable table, column by column; the page draws only the rows in view."""
    table, each_units = analysis.table, [measure_units(survey.roles).items() for survey in analysis.surveys.values()]
    units = dict(set(each_units[0]).intersection(*each_units))

    def numbers(name: str) -> list[float | None]:
        values = analysis.column(name).astype(np.float64)
        return [
            None if each != each else int(each) if each.is_integer() else float(f"{each:.3g}")
            for each in values.tolist()
        ]

    columns = [{"title": "Dataset", "values": table["dataset"].to_pylist()}] if len(analysis.surveys) > 1 else []
    columns.append({"title": "Episode", "values": table["episode_index"].to_pylist(), "numeric": True})
    for name in (each for each in _RANKED if table[each].null_count < table.num_rows):
        title = _TITLES[name] + (f" ({units[name]})" if name in units else "")
        columns.append({"title": title, "values": numbers(name), "numeric": True, "sorted": name == "score"})
    reasons = ["\n".join(each[:_REASONS]) for each in table["reasons"].to_pylist()]
    columns.append({"title": "Reasons", "values": reasons, "wide": True})
    if table["lab"].null_count < table.num_rows:
        columns.append({"title": "Lab", "values": table["lab"].to_pylist()})
    return [*columns, {"title": "Task", "values": tasks, "wide": True}]


def _statistics(analysis: Analysis) -> dict[str, list[tuple[str, str, list[float]]]]:
    tables: dict[str, list[tuple[str, str, list[float]]]] = {}
    for name, survey in analysis.surveys.items():
        tables[name] = []
        for key, each in survey.statistics.items():
            figures = np.stack([each.mean, each.std, each.min, *each.quantiles([0.01, 0.5, 0.99]), each.max], axis=1)
            labels = dimension_labels(survey.dataset, key)
            tables[name] += [(key, label, row) for label, row in zip(labels, figures.tolist(), strict=True)]
    return tables
