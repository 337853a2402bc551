"""Renders a template into one file, with its styles and scripts inside and a policy that allows only those."""

import base64
import functools
import hashlib
from collections.abc import Sequence
from datetime import datetime, timezone
from importlib import resources

import jinja2
from markupsafe import Markup

from proctor._model.statistics import show_interval, show_rate
from proctor._model.text import plural, shorten, show_duration
from proctor._model.units import show_size
from proctor._report.html.marks import MARKS
from proctor._report.text import escape_controls


def render(template: str, *, styles: Sequence[str], scripts: Sequence[str] = (), **context: object) -> bytes:
    """The scripts become one module, in the order given, so each may use what the earlier ones declare."""
    style = _joined("styles", ["base.css", *styles])
    script = _joined("scripts", ["theme.js", *scripts])
    policy = (
        f"default-src 'none'; script-src '{_digest(script)}'; style-src '{_digest(style)}'; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    page = _environment().get_template(template)
    text = page.render(context, style=Markup(style), script=Markup(script), policy=Markup(policy))
    return text.encode("utf-8", "backslashreplace")


def _joined(folder: str, names: Sequence[str]) -> str:
    files = resources.files(__package__) / folder
    return "\n".join((files / name).read_text(encoding="utf-8") for name in names)


def _digest(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def _show_date(epoch: float) -> str:
    try:
        return datetime.fromtimestamp(epoch, timezone.utc).strftime("%Y-%m-%d %H:%M:%S UTC")
    except (OverflowError, OSError, ValueError):
        return "an unknown time"


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: escape_controls(value) if type(value) is str else value,
    )
    environment.filters.update(
        date=_show_date,
        duration=show_duration,
        interval=show_interval,
        number="{:,}".format,
        plural=plural,
        rate=show_rate,
        shorten=shorten,
        size=show_size,
    )
    environment.globals.update(marks=MARKS)
    return environment
