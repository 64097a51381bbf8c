"""Finds slips in the site config for `doctor`. A prolog only logs them, and leaves the default."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from wattsweep_agents.diagnosis.finding import Finding, ok, warning
from wattsweep_agents.guard.access import read_access
from wattsweep_agents.guard.profiles import SiteProfile, read_profile
from wattsweep_agents.guard.site_file import read_table, site_config_path
from wattsweep_agents.rollout.ledger import read_ledger_config
from wattsweep_agents.rollout.policy import Job, draw_profile
from wattsweep_core.errors import WattsweepError
from wattsweep_core.gpu import GpuInfo


def check_site_tables(gpus: Sequence[GpuInfo]) -> list[Finding]:
    """Reads each table as the daemon and the prolog would, and says what each profile sets here."""
    path = site_config_path()
    findings = []

    @contextmanager
    def noting() -> Iterator[None]:
        try:
            yield
        except WattsweepError as error:
            findings.append(warning("site config", error.cause, error.fix))

    try:
        read_table(path, "baseline")
    except WattsweepError:
        return []  # each GPU's own checks tell of a file that cannot be read at all
    for read in (partial(read_access, path), read_ledger_config):
        with noting():
            read()
    names: list[str] = []
    with noting():
        names += read_table(path, "profiles")
    for name in names:
        with noting():
            findings.append(ok("profile", _described(read_profile(path, name), gpus)))
    with noting():
        for job in _a_job_of_each_kind(read_table(path, "jobs"), names):
            with noting():
                draw_profile(path, job)
    return list(dict.fromkeys(findings))


def _described(profile: SiteProfile, gpus: Sequence[GpuInfo]) -> str:
    settings = ((gpu.model, profile.setting_for(gpu)) for gpu in gpus)
    parts = (f"{'no section' if own is None else own} for {model}" for model, own in settings)
    return f"{profile.name} has {'; '.join(dict.fromkeys(parts))}"


def _a_job_of_each_kind(table: dict[str, object], profiles: Sequence[str]) -> list[Job]:
    def named_in(key: str) -> list[str]:
        part = table.get(key)
        return [*part, ""] if isinstance(part, dict) else [""]

    job = partial(Job, holder="doctor", scheduler="", job_id="")
    return [
        *(job(partition=name) for name in named_in("partitions")),
        *(job(namespace=name) for name in named_in("namespaces")),
        *(job(asked=name) for name in profiles),
    ]
