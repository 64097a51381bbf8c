"""The report as one HTML file that needs nothing else."""

import base64
import dataclasses
import hashlib
import json
import zlib
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from wattsweep_analysis.report.chart import SERIES_COLOURS, Column, Floats, Frame
from wattsweep_analysis.report.content import Content
from wattsweep_core.version import VERSION

# Stands in every page and figure, so that a new report may replace them and nothing else.
GENERATOR = "made-by-wattsweep-report"

_SCRIPTS = ("data.js", "axes.js", "marks.js", "chart.js", "tables.js", "page.js")


def render_page(content: Content) -> bytes:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["pack"] = pack
    script = '"use strict";\n' + "".join(map(_asset, _SCRIPTS))
    colours = "".join(f"--series-{i}:{colour};" for i, colour in enumerate(SERIES_COLOURS))
    page = environment.from_string(_asset("page.html.jinja")).render(
        report=content,
        generator=GENERATOR,
        version=VERSION,
        style=Markup(f":root{{{colours}}}\n{_asset('page.css')}"),
        script=Markup(script),
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    # A file's name may hold bytes that are not text.
    return page.encode(errors="replace")


def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text(encoding="utf-8")


_DIGITS = 4


def pack(value: object) -> str:
    """Base64 has no character that could end the element that holds it.

    A frame is stored once, and stands as its position wherever it is used.
    """
    frames: dict[Frame, int] = {}

    def plain(item: Any) -> Any:
        if isinstance(item, Frame):
            return frames.setdefault(item, len(frames))
        if isinstance(item, Column):
            return _column(item)
        return list(item) if isinstance(item, range) else _fields(item)

    def dumps(item: object) -> str:
        return json.dumps(item, default=plain, separators=(",", ":"))

    body = dumps(value)
    document = f'{{"body":{body},"frames":{dumps([_fields(frame) for frame in frames])}}}'
    return base64.b64encode(zlib.compress(document.encode())).decode()


def _fields(item: Any) -> dict[str, Any]:
    return {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}


def _column(column: Column) -> dict[str, Any]:
    """Whole multiples of a power of ten are short, and bounds as distances from them shorter.

    The upper bound lies `skew` further off than the lower, which is mostly 0.
    """
    sizes = abs(column.values[np.isfinite(column.values) & (column.values != 0)])
    exponent = int(np.floor(np.log10(np.median(sizes)))) + 1 - _DIGITS if len(sizes) else 0
    if column.unit == "%":
        exponent = -3
    elif column.low is None and (sizes == sizes.round()).all():
        exponent = 0

    def steps(values: Floats) -> Floats:
        return np.round(values / 10.0**exponent)

    packed = {"label": column.label, "unit": column.unit, "exponent": exponent}
    packed["values"] = _whole(steps(column.values))
    if column.low is not None and column.high is not None:
        packed["below"] = _whole(steps(column.values - column.low))
        packed["skew"] = _whole(steps(column.high + column.low - 2 * column.values))
    return packed


def _whole(values: Floats) -> list[int | None]:
    known = abs(values) < 2**53
    whole: list[int | None] = np.where(known, values, 0).astype(np.int64).tolist()
    for position in np.flatnonzero(~known):
        whole[position] = None
    return whole
