"""An open-loop report as tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from droid_analytics.report.policy_plots import METHODS
from droid_data.commands.text import printable
from rich import box
from rich.console import Console
from rich.table import Column, Table

_SHOWN_STEPS = 8


def show_report(report: Mapping[str, Any]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    for source in report["sources"]:
        seen = source["episodes_seen_in_training"]
        console.print(
            f"{printable(source['source'])}: {source['episodes']:,} episodes, {source['frames']:,} frames; "
            + (f"the policy was trained on {seen:,} of these episodes" if seen else "none seen in training"),
            soft_wrap=True,
        )
        console.print(_dimensions(source, report["m"]))
        for group in source["units"] if source["whole_chunks"] else ():
            console.print(_steps(source, group))
        if source["whole_chunks"]:
            console.print(_shuffled(source))
    console.print(f"Plots and report.json are in {report['out']}", soft_wrap=True)


def _dimensions(source: Mapping[str, Any], m: float) -> Table:
    methods = source["actions"]
    table = _table(
        f"MSE (R²) of the action at each frame; ensembling with m = {m}", [METHODS[each] for each in methods]
    )
    for at, dimension in enumerate(source["dimensions"]):
        cells = [f"{_number(each['mse'][at])} ({_number(each['r2'][at], '.2f')})" for each in methods.values()]
        table.add_row(_with_unit(dimension["label"], dimension["unit"]), *cells)
    return table


def _steps(source: Mapping[str, Any], group: str) -> Table:
    horizon, methods = source["horizon"], {method: each[group] for method, each in source["chunks"].items()}
    title = f"RMS distance in {source['whole_chunks']:,} whole chunks: {_with_unit(group, source['units'][group])}"
    table = _table(title, [METHODS[each] for each in methods])
    for step in sorted({round(at * (horizon - 1) / (_SHOWN_STEPS - 1)) for at in range(_SHOWN_STEPS)}):
        table.add_row(f"step {step}", *(_number(each["by_step"][step]) for each in methods.values()))
    table.add_row("all steps", *(_number(each["rms"]) for each in methods.values()), style="bold")
    if still := methods["hold_still"]["rms"]:
        table.add_row("over holding still", *(f"{each['rms'] / still:.2f}" for each in methods.values()), style="bold")
    return table


def _shuffled(source: Mapping[str, Any]) -> Table:
    table = _table("RMS distance with this input shuffled; no rise means it is ignored", list(source["shuffled"]))
    for group, unit in source["units"].items():
        table.add_row(_with_unit(group, unit), *(_number(each[group]["rms"]) for each in source["shuffled"].values()))
    return table


def _table(title: str, headers: Sequence[str]) -> Table:
    columns = [Column(overflow="fold"), *(Column(header, justify="right", overflow="fold") for header in headers)]
    style: dict[str, Any] = {"box": box.SIMPLE_HEAD, "show_edge": False, "pad_edge": False, "collapse_padding": True}
    return Table(
        *columns, title=f"\n{title}", title_justify="left", title_style="bold", min_width=min(len(title), 80), **style
    )


def _number(value: float | None, form: str = ".3g") -> str:
    return "-" if value is None else format(value, form)


def _with_unit(label: str, unit: str) -> str:
    return printable(f"{label} ({unit})" if unit else label)
