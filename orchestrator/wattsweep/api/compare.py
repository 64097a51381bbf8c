"""What changed between two runs. Apart from `recommend`, which must work without SciPy."""

from collections.abc import Sequence

from wattsweep.plans.plan import PathLike
from wattsweep_analysis.comparison import Comparison, Criteria, Side, compare_runs
from wattsweep_analysis.tables import load_points
from wattsweep_core.quantities import parse_fraction
from wattsweep_core.store.reader import Run


def compare(
    a: Run | PathLike,
    b: Run | PathLike,
    *,
    threshold: float | str = Criteria.threshold,
    fail_on: Sequence[str] | str = Criteria.fail_on,
    noise: float | str | None = None,
) -> Comparison:
    """Say whether `b` takes more energy or time than `a`, by more than the noise.

    Each is a Run, a run folder or a table file.

    Args:
        threshold: changes smaller than this are ignored, however certain; as 0.02 or "2%".
        fail_on: which increases make `b` worse: "energy", "time" or both.
        noise: the margin of error to assume for rows without a confidence interval, such as "3%".

    Raises:
        InputError: the data cannot be read or has nothing in common, or an argument is wrong.
    """
    figures = fail_on.split(",") if isinstance(fail_on, str) else fail_on
    criteria = Criteria(
        threshold=parse_fraction(threshold, "--threshold"),
        fail_on=tuple(figure.strip().lower() for figure in figures),
        noise=None if noise is None else parse_fraction(noise, "--noise"),
    )
    return compare_runs(_side(a), _side(b), criteria)


def _side(source: Run | PathLike) -> Side:
    loaded = load_points(source)
    return Side(loaded.points, loaded.run.manifest if loaded.run else None, loaded.notes)
