"""What Slurm runs on a node before and after each job."""

import os
from dataclasses import dataclass

from wattsweep_agents.rollout import slurm_job
from wattsweep_core.errors import ExitCode
from wattsweep_core.ledger import LedgerRow


@dataclass(frozen=True)
class SlurmJob:
    job_id: str
    gpus: tuple[LedgerRow, ...]  # those of this node that the job has whole
    problems: tuple[str, ...]

    @property
    def exit_code(self) -> ExitCode:
        return ExitCode.PARTIAL if self.problems else ExitCode.DONE


def prolog() -> SlurmJob:
    """Give the Slurm job in this process's variables its profile, and start its record. Needs root.

    What goes wrong is returned in `problems`, and leaves the default.

    Raises:
        InputError: the variables name no job.
    """
    job = slurm_job.job_of(os.environ)
    problems: list[str] = []
    rows = slurm_job.prolog(job, os.environ, problems.append)
    return SlurmJob(job.job_id, rows, tuple(problems))


def epilog() -> SlurmJob:
    """Undo what `prolog` did for the job, and add the job to the ledger. Needs root."""
    job = slurm_job.job_of(os.environ)
    problems: list[str] = []
    rows = slurm_job.epilog(job, problems.append)
    return SlurmJob(job.job_id, rows, tuple(problems))
