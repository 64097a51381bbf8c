"""A run or table as an HTML page, and as figures."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from wattsweep.api.new_file import new_file
from wattsweep.api.recommend import recommend
from wattsweep_analysis.goal import Objective
from wattsweep_analysis.recommendation import Recommendations
from wattsweep_analysis.report import GENERATOR, Content, Subject, build_content, render_page
from wattsweep_analysis.tables import load_points
from wattsweep_core.account import as_invoking_user
from wattsweep_core.errors import InputError
from wattsweep_core.setting import Setting
from wattsweep_core.store.log import read_batches
from wattsweep_core.store.reader import Run, open_run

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


def report(
    run: Run | str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    figures: str | os.PathLike[str] | None = None,
    figure_format: str | None = None,
    credit: str = "",
    workloads: Sequence[str] | str | None = None,
    objective: Objective | str | None = None,
    max_slowdown: float | str | None = None,
    max_power_w: float | str | None = None,
    host_watts: float | str | None = None,
    baseline: Setting | str | None = None,
) -> Report:
    """Write one self-contained HTML page about a run, a run folder or a table file.

    Args:
        out: the page. By default report.html in the run's folder, or NAME-report.html in the
            current folder for a table. An earlier report is replaced, and no other file.
        figures: a folder that gets each plot as a file of its own.
        figure_format: "svg" or "pdf". By default svg, unless the folder is named pdf.
        credit: whose data it is; stands on the page and on every figure.

    The other arguments choose workloads and say what "best" means, as for `recommend`.

    Raises:
        InputError: the data cannot be read, a file is in the way, or an argument is wrong.
    """
    figure_format = _format_of(figures, figure_format)
    source = run if isinstance(run, Run) else open_run(run) if os.path.isdir(run) else Path(run)
    result = recommend(
        source,
        objective=objective,
        max_slowdown=max_slowdown,
        max_power_w=max_power_w,
        host_watts=host_watts,
        baseline=baseline,
        workloads=workloads,
    )
    usual = source.path / PAGE_NAME if isinstance(source, Run) else f"{source.stem}-{PAGE_NAME}"
    path = Path(usual if out is None else out)
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder.", f"Give --out a file, such as {path / PAGE_NAME}.")
    _refuse_to_overwrite([path], "--out")
    content = build_content(_subject(source, result, credit))
    drawn = () if figures is None else _write_figures(content, Path(figures), figure_format)
    _write(path, render_page(content))
    return Report(path, drawn, f"{content.headline.subject}: {content.headline.title}", result)


def _format_of(folder: str | os.PathLike[str] | None, asked: str | None) -> str:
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


def _subject(source: Run | Path, result: Recommendations, credit: str) -> Subject:
    data = source if isinstance(source, Run) else load_points(source)
    chosen = {answer.workload for answer in result.recommendations}

    def samples() -> Iterator[pa.RecordBatch]:
        if isinstance(data, Run):
            yield from read_batches(data.path, "samples")
        elif data.samples is not None:
            yield from data.samples.to_batches()

    return Subject(
        name=Path(os.path.abspath(source.path if isinstance(source, Run) else source)).name,
        points=[point for point in data.points if point.workload in chosen],
        result=result,
        manifest=source.manifest if isinstance(source, Run) else None,
        samples=samples(),
        credit=credit,
    )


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
    _refuse_to_overwrite(list(charts), "--figures")
    for path, named in charts.items():
        _write(path, draw_figure(named, file_format, content.credit))
    return tuple(charts)


def _is_earlier_report(path: Path) -> bool:
    with as_invoking_user(), suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return GENERATOR.encode() in file.read(_SEARCHED_BYTES)
    return False


def _refuse_to_overwrite(paths: Sequence[Path], flag: str) -> None:
    for path in paths:
        if os.path.lexists(path) and not _is_earlier_report(path):
            raise InputError(
                f"{path} already exists and is not from an earlier report, so it stays.",
                f"Give {flag} another name, or move that one away.",
            )


def _write(path: Path, data: bytes) -> None:
    if _is_earlier_report(path):
        with as_invoking_user(), suppress(OSError):  # `new_file` says what is in the way
            path.unlink()
    with new_file(path) as file:
        file.write(data)
