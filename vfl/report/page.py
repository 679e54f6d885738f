"""report.html: one file that needs no network and runs no script."""

from typing import Any

import jinja2

from vfl.report import wording

# Escaping is on, so users' names appear as text.
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("vfl.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    size=wording.size,
    duration=wording.duration,
    metric=wording.metric,
    figure=wording.figure,
    number=wording.number,
    fixed=wording.fixed,
    signed=wording.signed,
    percent=wording.percent,
    counted=wording.counted,
    idle_hosts=wording.idle_hosts,
)


def compile_ahead(template: str) -> None:
    """With those that every page has."""
    for name in (template, "run.html", "base.html", "bars.html", "prose.html", "exposure.html"):
        _TEMPLATES.get_template(name)


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(**values)
