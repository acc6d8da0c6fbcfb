"""The page that the demo ends with. It links to the files beside it."""

from pathlib import Path

import jinja2

from droid_demo.tour import ON_DROID, Tour


def write_page(tour: Tour, out: Path) -> Path:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("droid_demo", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    plots = ["run/loss.png", "open-loop/chunk-error.png"]
    plots += [path.relative_to(out).as_posix() for path in sorted(out.glob("open-loop/episode-*.png"))[:1]]
    page = out / "index.html"
    page.write_text(
        templates.get_template("page.html").render(vars(tour), plots=plots, on_droid=ON_DROID), encoding="utf-8"
    )
    return page
