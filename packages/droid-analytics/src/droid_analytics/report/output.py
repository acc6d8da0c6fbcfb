"""What every page needs: a folder to go in, a template, and figures in one style."""

import base64
import io
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from droid_data.errors import UsageError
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


def claim_folder(folder: Path, patterns: Iterable[str], overwrite: bool) -> Path:
    """Make the folder. Files in it that match `patterns` are an error, unless they may be overwritten."""
    folder = folder.expanduser()
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file; name a folder to write into")
    if not overwrite and (taken := [path.name for pattern in patterns for path in folder.glob(pattern)]):
        raise UsageError(f"{folder} already holds {taken[0]}; name another folder, or pass --overwrite")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def render(template: str, path: Path, **values: Any) -> None:
    path.write_text(_TEMPLATES.get_template(template).render(values), encoding="utf-8", errors="replace")


def plot_style() -> AbstractContextManager[None]:
    return matplotlib.rc_context(_STYLE)


def data_url(figure: Figure) -> str:
    figure.savefig(buffer := io.BytesIO(), format="png")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
