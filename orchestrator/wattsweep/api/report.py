"""A run or table as an HTML page, and as figures."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from wattsweep.api.recommend import recommend_from
from wattsweep.plans.options import with_keywords
from wattsweep.plans.plan import (
    LatencyGoalOptions,
    PathLike,
    plan_for,
)
from wattsweep_analysis.recommendation import Recommendations
from wattsweep_analysis.report import GENERATOR, Content, Subject, build_content, render_page
from wattsweep_analysis.tables import load_points
from wattsweep_core.account import as_invoking_user
from wattsweep_core.errors import InputError
from wattsweep_core.setting import Setting
from wattsweep_core.store.reader import Run
from wattsweep_core.store.writer import new_file

PAGE_NAME = "report.html"
MOST_FIGURES = 1_000  # some minutes of drawing
_FIGURE_FORMATS = ("svg", "pdf")
# A PDF names its maker near its end.
_SEARCHED_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Report:
    path: Path
    figures: tuple[Path, ...]
    headline: str
    recommendations: Recommendations


@with_keywords
def report(
    run: Run | PathLike,
    *,
    out: PathLike | None = None,
    figures: PathLike | None = None,
    format: str | None = None,
    figure_format: str | None = None,
    credit: str = "",
    workloads: Sequence[str] | str | None = None,
    baseline: Setting | str | None = None,
    raw: bool = False,
    **options: Unpack[LatencyGoalOptions],
) -> Report:
    """Write one self-contained HTML page about a Run, a run folder or a table file.

    The goal, `workloads`, `baseline` and `raw` are as for `recommend`.

    Args:
        out: the HTML file. By default, report.html in the run's folder, or NAME-report.html in the
            current folder for a table. An earlier report is replaced, but no other file.
        figures: a folder that gets each plot as a file of its own.
        format: "svg" or "pdf", for the figures. By default svg, unless the folder is named pdf.
        figure_format: another name for `format`.
        credit: who measured the data. It is shown on the page and on every figure.

    Raises:
        InputError: the data cannot be read, a file is in the way, or an argument is wrong.
    """
    figure_format = _format_of(figures, figure_format if format is None else format)
    plan, loaded, source = plan_for("report", options), load_points(run), Path(run)
    result = recommend_from(loaded, plan, baseline, workloads, raw=raw)
    usual = source / PAGE_NAME if loaded.run else f"{source.stem}-{PAGE_NAME}"
    path = Path(usual if out is None else out)
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder.", f"Give --out a file, such as {path / PAGE_NAME}.")
    refuse_to_overwrite([path], "--out")
    chosen = {answer.workload for answer in result.recommendations}
    subject = Subject(
        name=Path(os.path.abspath(source)).name,
        points=[point for point in loaded.points if point.workload in chosen],
        result=result,
        manifest=loaded.run.manifest if loaded.run else None,
        samples=loaded.sample_batches(),
        credit=credit,
    )
    content = build_content(subject)
    drawn = () if figures is None else _write_figures(content, Path(figures), figure_format)
    write_report(path, render_page(content))
    is_unconfirmed = any(answer.is_unconfirmed for answer in result.recommendations)
    title = content.headline.title + (" (unconfirmed)" if is_unconfirmed else "")
    return Report(path, drawn, f"{content.headline.subject}: {title}", result)


def _format_of(folder: PathLike | None, asked: str | None) -> str:
    if asked is not None and asked.lower() not in _FIGURE_FORMATS:
        raise InputError(f"Figures cannot be {asked!r}.", "Choose svg or pdf.")
    if folder is None and asked is not None:
        raise InputError(
            "--format is that of the figures, and none were asked for. The page is always HTML.",
            "Add --figures DIR.",
        )
    name = Path(folder or "").name.lower()
    if name.endswith((".svg", ".pdf")):
        raise InputError(
            f"--figures takes a folder, since each plot gets a file, and {folder} names a file.",
            f"Try --figures figures --format {name[-3:]}.",
        )
    # Whoever types `--figures pdf` wants no SVG.
    return (asked or (name if name in _FIGURE_FORMATS else "svg")).lower()


def _write_figures(content: Content, folder: Path, file_format: str) -> tuple[Path, ...]:
    # matplotlib takes a second to import, and the page does without it.
    from wattsweep_analysis.report.figures import charts_to_draw, draw_figure

    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise InputError(f"{folder} is not a folder.", "Give --figures a folder, new or old.")
    charts = {folder / f"{named.stem}.{file_format}": named for named in charts_to_draw(content)}
    if len(charts) > MOST_FIGURES:
        raise InputError(
            f"That would be {len(charts):,} figures, and the limit is {MOST_FIGURES:,}.",
            "Choose the workloads to draw with -w.",
        )
    refuse_to_overwrite(list(charts), "--figures")
    for path, named in charts.items():
        write_report(path, draw_figure(named, file_format, content.credit))
    return tuple(charts)


def _is_earlier_report(path: Path) -> bool:
    with as_invoking_user(), suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return GENERATOR.encode() in file.read(_SEARCHED_BYTES)
    return False


def refuse_to_overwrite(paths: Sequence[Path], flag: str) -> None:
    for path in paths:
        if os.path.lexists(path) and not _is_earlier_report(path):
            raise InputError(
                f"{path} already exists and is not from an earlier report, so it stays.",
                f"Give {flag} another name, or move that one away.",
            )


def write_report(path: Path, data: bytes) -> None:
    if _is_earlier_report(path):
        with as_invoking_user(), suppress(OSError):  # `new_file` says what is in the way
            path.unlink()
    with new_file(path) as file:
        file.write(data)
