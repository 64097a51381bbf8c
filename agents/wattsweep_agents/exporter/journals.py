"""What this node's journals say that wattsweep has done to its real GPUs."""

from collections.abc import Mapping, Sequence

from wattsweep_agents.exporter.series import Alteration
from wattsweep_agents.guard import ClaimState, list_claims
from wattsweep_agents.guard.knobs import Change, Control
from wattsweep_core.errors import WattsweepError
from wattsweep_core.setting import Setting


def read_alterations() -> dict[str, Alteration] | None:
    """By UUID. None if the folder cannot be read."""
    try:
        claims = list_claims()
    except WattsweepError:
        return None
    return {
        claim.gpu_uuid: Alteration(_requested(claim.changes), claim.needs_restore)
        for claim in claims
        if claim.state is not ClaimState.REBOOTED
    }


def alteration_of(uuid: str, alterations: Mapping[str, Alteration] | None) -> Alteration | None:
    """A GPU without a journal is as it was found."""
    return None if alterations is None else alterations.get(uuid, Alteration())


def _requested(changes: Sequence[Change]) -> Setting:
    values = {change.control: change.requested for change in changes}
    core_mhz, mem_mhz = values.get(Control.APPLICATION_CLOCKS, (0, 0))
    # A lock overrides the application clock.
    core_mhz = values.get(Control.CORE_LOCK, (core_mhz,))[-1]
    mem_mhz = values.get(Control.MEM_LOCK, (mem_mhz,))[-1]
    (limit_w,) = values.get(Control.POWER_LIMIT, (None,))
    return Setting(int(core_mhz) or None, int(mem_mhz) or None, limit_w)
