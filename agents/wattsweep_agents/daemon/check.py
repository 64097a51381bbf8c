"""What `doctor` says of a user's way through the daemon."""

from wattsweep_agents.daemon.client import require_admission
from wattsweep_agents.diagnosis.finding import Finding, ok, warning
from wattsweep_agents.guard.state_dir import daemon_socket
from wattsweep_core.errors import WattsweepError


def check_admission() -> Finding:
    try:
        require_admission()
    except WattsweepError as error:
        return warning("privilege", error.cause, error.fix)
    return ok("privilege", f"your own GPUs can be changed through the daemon at {daemon_socket()}")
