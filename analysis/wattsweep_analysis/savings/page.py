"""The savings as one HTML file, in the style of a run's report. It has no script."""

from importlib.resources import files

import jinja2

from wattsweep_analysis.report import GENERATOR
from wattsweep_analysis.savings import wording
from wattsweep_analysis.savings.result import Savings
from wattsweep_core.version import VERSION


def render_savings(result: Savings) -> bytes:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = files(__package__).joinpath("page.html.jinja").read_text("utf-8")
    style = files("wattsweep_analysis.report").joinpath("assets", "page.css").read_text("utf-8")
    page = environment.from_string(template).render(
        result=result, wording=wording, style=style, generator=GENERATOR, version=VERSION
    )
    return page.encode(errors="replace")  # a file's name may hold bytes that are not text
