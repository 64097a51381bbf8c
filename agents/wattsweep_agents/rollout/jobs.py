"""The start and the end of a job on this node, whichever scheduler it is from."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace

from wattsweep_agents.backends import hardware
from wattsweep_agents.guard.holds import apply_lasting, revert_lasting
from wattsweep_agents.guard.journal import boot_id
from wattsweep_agents.guard.lasting import list_lasting
from wattsweep_agents.guard.site_file import site_config_path
from wattsweep_agents.rollout.policy import OPT_OUT, Draw, Job, draw_profile
from wattsweep_agents.rollout.records import JobRecord, list_records, write_record
from wattsweep_core.errors import InputError, WattsweepError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.ledger import Assigned, LedgerRow, Outcome
from wattsweep_core.setting import Setting
from wattsweep_core.text import printable, shortened

SLURM_HOLDER, POD_HOLDER = "slurm job ", "pod "
_LONGEST_TEXT = 300

# Hears of each problem. None is raised, since the job runs whatever happens here.
OnProblem = Callable[[str], None]


@contextmanager
def reporting(on_problem: OnProblem) -> Iterator[None]:
    try:
        yield
    except (WattsweepError, OSError) as error:
        on_problem(printable(str(error)))


def start_job(
    job: Job, uuids: Sequence[str], node: str, on_problem: OnProblem
) -> tuple[LedgerRow, ...]:
    """Applies the job's profile, if it draws one, to GPUs that it has whole and alone."""
    readers = [hardware.open_reader(uuid) for uuid in uuids]
    gpus = [reader.info for reader in readers]
    try:
        draw, note = draw_profile(site_config_path(), job), None
        settings = [draw and draw.profile.setting_for(gpu) for gpu in gpus]
    except InputError as error:
        draw, note, settings = None, str(error), [None] * len(gpus)
        on_problem(printable(f"{job.holder} runs at the default. {error}"))
    rows = tuple(
        _row(job, gpu, node, draw, setting, note)
        for gpu, setting in zip(gpus, settings, strict=True)
    )
    counters_j = tuple(reader.energy_j() for reader in readers)
    # First, so that a job that cannot be recorded gets no profile either.
    write_record(record := JobRecord(job.holder, boot_id(), _uptime_s(), rows, counters_j))
    wanted = [(gpu, setting) for gpu, setting in zip(gpus, settings, strict=True) if setting]
    if not (draw and draw.gets_profile and wanted):
        return rows
    results = apply_lasting(wanted, job.holder, profile=draw.profile.name)
    errors = {result.gpu_uuid: result.error for result in results}
    for cause in filter(None, errors.values()):
        on_problem(f"{job.holder} did not get {draw.profile.name}. {cause}")
    rows = tuple(
        replace(row, applied=not errors[row.gpu_uuid], note=clean(errors[row.gpu_uuid]))
        if row.gpu_uuid in errors
        else row
        for row in rows
    )
    write_record(replace(record, rows=rows))
    return rows


def _row(
    job: Job, gpu: GpuInfo, node: str, draw: Draw | None, setting: Setting | None, note: str | None
) -> LedgerRow:
    texts = {key: clean(text) for key, text in asdict(job).items()}
    del texts["holder"], texts["asked"]
    row = LedgerRow(
        **texts,  # type: ignore[arg-type]
        node=node,
        gpu_uuid=gpu.uuid,
        gpu_model=gpu.model,
        start_time=time.time(),
        note="Opted out." if job.asked == OPT_OUT else clean(note),
    )
    if draw is None:
        return row
    if setting is None:
        return replace(row, note=f"Profile {draw.profile.name} has no section for this GPU.")
    assigned = Assigned.PROFILE if draw.gets_profile else Assigned.DEFAULT
    drawn = replace(row, profile=draw.profile.name, chance=draw.chance, assigned=assigned)
    return replace(drawn, **asdict(setting))


def clean(text: str | None) -> str | None:
    """A user's text may hold bytes that are not UTF-8, which Parquet refuses."""
    return shortened(printable(text), _LONGEST_TEXT) if text else None


def end_job(holder: str, on_problem: OnProblem, *, patience_s: float = 0) -> list[JobRecord]:
    """Stops the job's accounts and puts its GPUs back. Its records then await `finalise`."""
    ended = []
    with reporting(on_problem):
        for record in list_records():
            if record.holder == holder and not record.has_ended:
                ended.append(_measured(record))
                write_record(ended[-1])
    revert_job(holder, on_problem, patience_s)
    return ended


def revert_job(holder: str, on_problem: OnProblem, patience_s: float = 0) -> None:
    """It needs patience while a run inside the job is still giving its GPU up."""
    deadline_s = time.monotonic() + patience_s
    while errors := [result.error for result in revert_lasting(holder) if result.error]:
        if time.monotonic() >= deadline_s:
            break
        time.sleep(1)
    for error in errors:
        on_problem(f"The profile of {holder} is still in force. {error}")


def finalise(record: JobRecord, outcome: Outcome, job_name: str | None = None) -> JobRecord:
    rows = tuple(
        replace(row, outcome=outcome, job_name=row.job_name or clean(job_name))
        for row in record.rows
    )
    write_record(record := replace(record, rows=rows, has_ended=True, is_final=True))
    return record


def end_earlier_jobs(uuids: Collection[str], on_problem: OnProblem) -> None:
    """For GPUs that have a new owner. A job that is still on them had no epilog, or a failed one.

    Nobody knows when such a job ended, so its rows have no time and no energy.
    """
    for holder in {holder for holder, uuid in job_holds() if uuid in uuids}:
        revert_job(holder, on_problem)
    for record in list_records():
        is_replaced = any(row.gpu_uuid in uuids for row in record.rows)
        if not record.is_final and (is_replaced or record.boot_id != boot_id()):
            finalise(record, Outcome.UNKNOWN)


def job_holds() -> list[tuple[str, str]]:
    """Each job that has a lasting setting, with that GPU's UUID."""
    return [
        (hold.holder, lasting.gpu_uuid)
        for lasting in list_lasting()
        for hold in lasting.in_this_boot().holds
        if hold.holder.startswith((SLURM_HOLDER, POD_HOLDER))
    ]


def _measured(record: JobRecord) -> JobRecord:
    if record.boot_id != boot_id():
        return replace(record, has_ended=True)
    time_s = _uptime_s() - record.started_s
    rows = tuple(
        replace(row, time_s=time_s, energy_j=_energy_since_j(row.gpu_uuid, first_j))
        for row, first_j in zip(record.rows, record.counters_j, strict=True)
    )
    return replace(record, rows=rows, has_ended=True)


def _energy_since_j(uuid: str, first_j: float | None) -> float | None:
    """None without a counter, or if it has gone back, as when the driver is loaded anew."""
    with suppress(WattsweepError):
        last_j = hardware.open_reader(uuid).energy_j()
        if first_j is not None and last_j is not None and last_j >= first_j:
            return last_j - first_j
    return None


def _uptime_s() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)
