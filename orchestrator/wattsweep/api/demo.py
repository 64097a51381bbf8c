"""A first look, for which no GPU is needed."""

import tempfile
from pathlib import Path
from typing import Unpack

from wattsweep.api.report import report
from wattsweep.api.sweep import sweep
from wattsweep.plans.options import with_keywords
from wattsweep.plans.plan import (
    DemoOptions,
    PathLike,
    plan_for,
)
from wattsweep.updates import OnUpdate
from wattsweep_core.account import as_invoking_user
from wattsweep_core.store.reader import Run


@with_keywords
def demo(
    *,
    out: PathLike | None = None,
    on_update: OnUpdate | None = None,
    **options: Unpack[DemoOptions],
) -> Run:
    """Sweep a compute-bound and a memory-bound kernel over four simulated A100s.

    The run's folder gets a report.html too. Without `out`, it is a new temporary folder.
    """
    engine = plan_for("demo", options).engine
    if out is None:
        with as_invoking_user():
            out = Path(tempfile.mkdtemp(prefix="wattsweep-demo-"), "run")
    run = sweep(
        workloads="gemm,stream",
        core="600:max:19",
        simulate="a100x4",
        seed=1,
        engine=engine,
        out=out,
        on_update=on_update,
    )
    report(run)
    return run
