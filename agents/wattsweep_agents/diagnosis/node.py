"""Whether this process may change GPUs, and has what it needs to put them back."""

import os
import shlex
import shutil
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from wattsweep_agents.backends.hardware import is_missing_driver
from wattsweep_agents.diagnosis.finding import Finding, Severity, from_error, ok, warning
from wattsweep_agents.guard import Claim, ClaimState
from wattsweep_agents.guard.site import survey_site, unmatched_sections
from wattsweep_agents.guard.trust import resolve_trusted
from wattsweep_core.account import SYSTEM_PATH
from wattsweep_core.errors import DriverError, WattsweepError
from wattsweep_core.gpu import GpuInfo

_CAP_SYS_ADMIN = 1 << 21
_STILL_WORKS = "`measure`, `monitor` and `sweep --observe` need no root."
_DRIVER_FOR_A_POD = (
    "The container runtime gave this pod no driver. Under NVIDIA's GPU Operator, set the chart's "
    "gpuOperator to cdi; or in the Operator's NRI mode to nri, and list this namespace in its "
    "toolkit's NRI_MANAGEMENT_CDI_DEVICE_NAMESPACES. Elsewhere, set runtimeClassName to the "
    "class of NVIDIA's runtime. Check also that this node has a GPU, and that its driver is up."
)


def check_privilege(uid: int, process_dir: Path = Path("/proc/self")) -> Finding:
    """Only calling a setter would prove it, so this goes by what the driver asks for."""
    if _in_user_namespace(process_dir):
        detail = "This is a rootless container, whose privileges the driver does not accept."
        fix = "Run on the host, or in a container that root starts with CAP_SYS_ADMIN."
    elif uid != 0:
        detail = "Not root, so clocks and power limits cannot be changed."
        fix = (
            "Ask the administrator for `wattsweep daemon`, or put sudo before `sweep`, `tune`, "
            "`run` and `govern`."
        )
    elif not _capabilities(process_dir) & _CAP_SYS_ADMIN:
        detail = "Root, but without CAP_SYS_ADMIN, so clocks and power limits cannot be changed."
        fix = "Start the container with `--cap-add SYS_ADMIN`, or add it to the pod's capabilities."
    else:
        return ok("privilege", "root with CAP_SYS_ADMIN")
    return warning("privilege", detail, f"{fix} {_STILL_WORKS}")


def check_sudo_path() -> list[Finding]:
    """sudo searches the system's folders alone, so it does not see a virtual environment."""
    search_path = os.pathsep.join(SYSTEM_PATH)
    ours = Path(sysconfig.get_path("scripts"), "wattsweep")
    if not (shutil.which("sudo", path=search_path) and ours.exists()):
        return []
    link = f"sudo ln -sf {shlex.quote(str(ours))} /usr/local/bin/"
    if (found := shutil.which("wattsweep", path=search_path)) is None:
        return [warning("sudo", "`sudo wattsweep` would not be found.", f"Run `{link}`.")]
    if not ours.samefile(found):
        detail = f"`sudo wattsweep` runs another installation, {os.path.realpath(found)}."
        return [warning("sudo", detail, f"For this one, write `sudo {shlex.quote(str(ours))}`.")]
    return [ok("sudo", f"finds this installation as {found}")]


def check_site_sections(gpus: Sequence[GpuInfo]) -> list[Finding]:
    """`gpus` are all of the node's. Each one's own checks report a config that is faulty."""
    unmatched = unmatched_sections([survey_site(gpus)])
    return [warning("site config", *unmatched)] if unmatched else []


@contextmanager
def advice_for_pods() -> Iterator[None]:
    """In Kubernetes, a missing driver is a matter of the pod's spec."""
    try:
        yield
    except DriverError as error:
        if is_missing_driver(error) and "KUBERNETES_SERVICE_HOST" in os.environ:
            raise DriverError(error.cause, _DRIVER_FOR_A_POD) from None
        raise


def check_state_dir(folder: Path) -> Finding:
    """Creates nothing: for a folder that does not exist yet, its nearest parent answers."""
    check = "state directory"
    elsewhere = "point WATTSWEEP_STATE_DIR at a lasting folder that only you can write."
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    try:
        with suppress(FileNotFoundError):
            resolve_trusted(folder)
    except WattsweepError as error:
        return from_error(check, error)
    except OSError as error:
        detail = f"{folder} cannot be used: {error.strerror}."
        return warning(check, detail, f"Use sudo, or {elsewhere}")
    if not nearest.is_dir():
        detail = f"{nearest} is not a folder."
        return Finding(check, Severity.PROBLEM, detail, f"Remove it, or {elsewhere}")
    if not os.access(nearest, os.W_OK | os.X_OK, effective_ids=True):
        detail = f"{folder} cannot be written, and no GPU is changed without a journal."
        first = "Use sudo" if os.geteuid() else "Mount it writable"
        return warning(check, detail, f"{first}, or {elsewhere}")
    return ok(check, str(folder) if nearest == folder else f"{folder} (made on first use)")


def check_journal(claim: Claim | None) -> Finding:
    if claim is None:
        return ok("journal", "nothing is left changed")
    if claim.state is ClaimState.HELD:
        return warning("journal", claim.message, "Wait for that run, or choose another GPU.")
    if claim.state is ClaimState.REBOOTED:
        return ok("journal", claim.message)
    detail = claim.message
    if claim.state is ClaimState.LEFT_CHANGED:
        detail = f"{claim.gpu_label} was left changed: {', '.join(map(str, claim.changes))}."
    return Finding("journal", Severity.PROBLEM, detail, "Run `sudo wattsweep restore`.")


def _in_user_namespace(process_dir: Path) -> bool:
    with suppress(OSError):
        return (process_dir / "uid_map").read_text().split() != ["0", "0", str(2**32 - 1)]
    return False


def _capabilities(process_dir: Path) -> int:
    with suppress(OSError):
        for line in (process_dir / "status").read_bytes().splitlines():
            if line.startswith(b"CapEff:"):
                return int(line.split()[1], 16)
    return 0
