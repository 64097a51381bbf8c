"""One node of a cluster, as its `agent` command set it up and as a coordinator finds it."""

import hashlib
import json
import os
import pwd
from dataclasses import asdict, dataclass, replace

from wattsweep_agents.backends import hardware
from wattsweep_agents.backends.real import JobSite
from wattsweep_agents.backends.visibility import Allocation, visible_gpus
from wattsweep_agents.guard import recover_all
from wattsweep_agents.guard.site import SiteSurvey, survey_site
from wattsweep_core.account import Account
from wattsweep_core.errors import InputError, WattsweepError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.version import VERSION

SETTINGS_VARIABLE = "WATTSWEEP_NODE"
RESOURCE_PREFIX = "wattsweep:"

# All that a command inherits from the agent.
_INHERITED = ("PATH", "LD_LIBRARY_PATH", "LANG", "LC_ALL", "TZ", "TMPDIR", "HOME", "USER")
_NO_SITE_CONFIG = SiteSurvey(())


def node_resource(name: str) -> str:
    """The Ray resource that pins an actor to the node, also after the node has rejoined."""
    return RESOURCE_PREFIX + hashlib.sha256(name.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class NodeSettings:
    name: str
    run_as: str | None
    workdir: str | None
    allocation: Allocation  # Ray rewrites CUDA_VISIBLE_DEVICES in its workers

    def to_text(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_environment(cls) -> "NodeSettings":
        values = json.loads(os.environ[SETTINGS_VARIABLE])
        return cls(**values | {"allocation": Allocation(**values["allocation"])})

    def job_site(self) -> JobSite:
        account = None if self.run_as is None else _account(self.run_as)
        home = account.home if account else os.path.expanduser("~")
        workdir = self.workdir or (home if os.path.isdir(home) else "/")
        if not os.path.isdir(workdir):
            raise InputError(f"--workdir {workdir} is not a folder.", "Create it, or name another.")
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        return JobSite(self.name, os.geteuid() == 0, account, workdir, env)


def _account(user: str) -> Account:
    try:
        entry = pwd.getpwuid(int(user)) if user.isdecimal() else pwd.getpwnam(user)
        account = Account(entry.pw_name, entry.pw_uid, entry.pw_gid, entry.pw_dir)
    except (KeyError, OverflowError):
        if not (user.isdecimal() and int(user) < 2**31):
            raise InputError(f"There is no user {user!r} here.", "Correct --run-as.") from None
        account = Account(user, int(user), int(user), "/tmp")  # as containers often have it
    if account.uid == 0 or os.geteuid() not in (0, account.uid):
        raise InputError(
            f"The agent cannot run jobs as {user}.",
            "--run-as names an unprivileged user, and needs an agent that is root.",
        )
    return account


@dataclass(frozen=True)
class NodeReport:
    site: JobSite
    gpus: tuple[GpuInfo, ...]
    notes: tuple[str, ...]
    version: str = VERSION
    site_config: SiteSurvey = _NO_SITE_CONFIG
    address: str = ""  # at which the other nodes reach it


def survey_this_node(recover: bool, settings: NodeSettings | None = None) -> NodeReport:
    """Runs in a Ray worker. With `recover`, left-over changes are undone before the inventory."""
    settings = settings or NodeSettings.from_environment()
    notes = [recovery.message for recovery in recover_all()] if recover else []
    site_config = _NO_SITE_CONFIG
    try:
        site_config = survey_site([replace(gpu, node=settings.name) for gpu in hardware.discover()])
        gpus = visible_gpus(site_config.gpus, settings.allocation.variables)
    except WattsweepError as error:
        gpus = []
        notes.append(f"{settings.name} offers no GPU. {error}")
    if not settings.allocation.is_known:
        notes += settings.allocation.notes(gpus)
    return NodeReport(settings.job_site(), tuple(gpus), tuple(notes), site_config=site_config)
