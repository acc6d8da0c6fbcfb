"""Rows as a table and as JSON."""

import dataclasses
import os
import platform
from collections.abc import Mapping, Sequence
from typing import Any

from rich.table import Column, Table
from rich.text import Text

from droid_bench.rows import Row
from droid_bench.scale import Scale

REPORT_VERSION = 1
_VERDICTS = {True: Text("met", "green"), False: Text("MISSED", "bold red"), None: Text()}


def as_json(results: Mapping[str, Sequence[Row]], failures: Mapping[str, str], scale: Scale) -> dict[str, Any]:
    return {
        "version": REPORT_VERSION,
        "scale": scale.name,
        "machine": {"platform": platform.platform(), "cores": os.cpu_count()},
        "rows": [
            {"case": case, **dataclasses.asdict(row), "ratio": row.ratio, "met": row.met if scale.is_full else None}
            for case, rows in results.items()
            for row in rows
        ],
        "failures": dict(failures),
    }


def as_table(results: Mapping[str, Sequence[Row]], scale: Scale) -> Table:
    figures = (Column(name, justify="right") for name in ("ours", "beside", "ratio", "target"))
    caption = "Hub figures come from a loopback stand-in." + ("" if scale.is_full else " Targets are for --scale full.")
    table = Table("measure", *figures, "", title=f"{scale.name} scale, {os.cpu_count()} cores", caption=caption)
    for case, rows in results.items():
        table.add_row(Text(case, "bold"))
        for row in rows:
            table.add_row(
                Text.assemble(row.name, (f"\n{row.note}" if row.note else "", "dim")),
                Text(f"{_number(row.ours)} {row.unit}".strip()),
                Text() if row.peer is None else Text.assemble(_number(row.peer), (f" {row.versus}", "dim")),
                "" if row.ratio is None else f"{_number(row.ratio)}x",
                _target(row),
                _VERDICTS[row.met if scale.is_full else None],
            )
        table.add_section()
    return table


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _target(row: Row) -> str:
    bounds = [] if row.target is None else [f"{'≤' if row.lower_is_better else '≥'} {_number(row.target)}"]
    return ", ".join(bounds + ([] if row.target_ratio is None else [f"{row.target_ratio:g}x"]))
