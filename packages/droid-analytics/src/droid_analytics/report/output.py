"""What every page needs: a template, and figures in one style."""

import base64
import io
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
_TEMPLATES.filters["format_as"] = lambda value, spec: "" if value is None or value != value else format(value, spec)
_STYLE: Any = {
    "text.parse_math": False,  # names come from datasets, and may hold dollar signs
    "figure.constrained_layout.use": True,
    "figure.dpi": 110,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.linewidth": 1.2,
}


def render(template: str, path: Path, **values: Any) -> None:
    path.write_text(_TEMPLATES.get_template(template).render(values), encoding="utf-8", errors="replace")


def plot_style() -> AbstractContextManager[None]:
    return matplotlib.rc_context(_STYLE)


def data_url(figure: Figure) -> str:
    figure.savefig(buffer := io.BytesIO(), format="png")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
