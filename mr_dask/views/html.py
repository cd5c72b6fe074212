"""The one way to HTML: a template that escapes everything it is given."""

import functools
from typing import Any

import jinja2

from mr_dask.core.sizes import format_size
from mr_dask.views.wording import counted, format_seconds, printable


def render(template: str, **values: Any) -> str:
    return printable(_environment().get_template(f"{template}.html.jinja").render(values))


def _percent(part: float, whole: float = 1) -> str:
    """A CSS length."""
    return f"{100 * part / whole if whole else 0:.3f}%"


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mr_dask.views"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        counted=counted,
        number="{:,}".format,
        percent=_percent,
        seconds=format_seconds,
        size=format_size,
    )
    return environment
