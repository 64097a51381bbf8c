"""What Slurm's prolog and epilog do. They run as root, with the job in their variables."""

import re
import secrets
from collections.abc import Mapping

from wattsweep_agents.backends import hardware
from wattsweep_agents.owners.slurm import Slurm, ask_slurm
from wattsweep_agents.rollout import jobs
from wattsweep_agents.rollout.jobs import OnProblem, reporting
from wattsweep_agents.rollout.ledger import write_ended_jobs
from wattsweep_agents.rollout.policy import Job
from wattsweep_core.errors import InputError
from wattsweep_core.ledger import LedgerRow, Outcome

_ASKED = re.compile(r"(?:^|[\s,;])wattsweep=([^\s,;]+)")
_PATIENCE_S = 15.0  # the daemon ends the lease of a job that is over within about 10 s


def job_of(variables: Mapping[str, str]) -> Job:
    job_id = variables.get("SLURM_JOB_ID", "")
    if not (job_id.isdecimal() and variables.get("SLURMD_NODENAME")):
        raise InputError(
            "SLURM_JOB_ID and SLURMD_NODENAME do not name a job on a node.",
            "Slurm runs this command, through examples/slurm/profiles.sh.",
        )
    asked = _ASKED.findall(variables.get("SLURM_JOB_COMMENT", ""))
    return Job(
        holder=jobs.SLURM_HOLDER + job_id,
        scheduler="slurm",
        job_id=variables.get("SLURM_HET_JOB_ID") or job_id,  # its parts are one job
        asked=asked[-1] if asked else None,
        cluster=variables.get("SLURM_CLUSTER_NAME"),
        user_name=variables.get("SLURM_JOB_USER"),
        account=variables.get("SLURM_JOB_ACCOUNT"),
        partition=variables.get("SLURM_JOB_PARTITION"),
    )


def prolog(job: Job, variables: Mapping[str, str], on_problem: OnProblem) -> tuple[LedgerRow, ...]:
    node = variables["SLURMD_NODENAME"]
    if not (indices := set(map(int, re.findall(r"\d+", variables.get("SLURM_JOB_GPUS", ""))))):
        return ()
    with reporting(on_problem):
        layouts = [hardware.read_layout(gpu.uuid) for gpu in hardware.discover()]
        is_whole = Slurm(node).boards_of_job(_own_id(job), indices, layouts)
        with reporting(on_problem):
            jobs.end_earlier_jobs(is_whole, on_problem)
        if uuids := [uuid for uuid in is_whole if is_whole[uuid]]:
            return jobs.start_job(job, uuids, node, on_problem)
    return ()


def epilog(job: Job, on_problem: OnProblem) -> tuple[LedgerRow, ...]:
    rows: tuple[LedgerRow, ...] = ()
    with reporting(on_problem):
        for record in jobs.end_job(job.holder, on_problem, patience_s=_PATIENCE_S):
            outcome, name = Outcome.UNKNOWN, None
            with reporting(on_problem):
                outcome, name = _ending(_own_id(job))
            rows += jobs.finalise(record, outcome, name).rows
        write_ended_jobs()
    return rows


def _own_id(job: Job) -> str:
    """Each part of a heterogeneous job has its own."""
    return job.holder.removeprefix(jobs.SLURM_HOLDER)


def _ending(job_id: str) -> tuple[Outcome, str | None]:
    """The outcome and the name. The job's state is no help, since by now it is COMPLETING."""
    mark = secrets.token_hex(8).translate(str.maketrans("0123456789", "ghijklmnop"))
    fields = ("JobID", "exit_code", "Reason", "RestartCnt", "BatchFlag", "Name")
    form = ",".join(f"{field}:{mark}" for field in fields)
    listing = ask_slurm("squeue", "--noheader", f"--jobs={job_id}", "--states=all", "-O", form)
    for line in listing.split(f"{mark}\n")[:-1]:  # an array's id brings all its tasks
        own_id, exit_code, reason, restarts, is_batch, name = line.split(mark)
        if own_id != job_id:
            continue
        if reason == "TimeLimit":
            return Outcome.TIMEOUT, name
        if restarts != "0":
            return Outcome.PARTIAL, name
        if exit_code not in ("0", "0:0") or reason != "None":
            return Outcome.FAILED, name
        return Outcome.INTERACTIVE if is_batch == "0" else Outcome.COMPLETED, name
    return Outcome.UNKNOWN, None
