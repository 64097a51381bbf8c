"""Charges one board's energy to its owners, so that every joule is charged exactly once."""

from collections.abc import Mapping
from typing import NamedTuple

from wattsweep_agents.owners.owner import UNKNOWN, Activity, Owner, Use
from wattsweep_core.reading import Reading

LONGEST_GAP_S = 10.0  # between two looks; in a longer one, anybody may have come and gone
KEPT_S = 600.0  # after an owner's last charge, so that scrapes see its final figure


class Look(NamedTuple):
    time_s: float
    counter_j: float | None
    reading: Reading
    use: Use

    @property
    def power_w(self) -> float | None:
        return self.reading.power_w or self.reading.average_power_w


class Account(NamedTuple):
    opened_s: float
    charged_s: float
    energy_j: float


class BoardAccounts:
    def __init__(self) -> None:
        self.latest: Look | None = None
        # Replaced and never changed, so that another thread may read it.
        self.accounts: Mapping[tuple[Owner, Activity], Account] = {}

    def add(self, look: Look) -> None:
        before = self.latest or look
        is_gap = look.time_s - before.time_s > LONGEST_GAP_S
        if look.counter_j is None and before.counter_j is not None and not is_gap:
            return  # one failed read: the next difference covers this time too
        self.latest = look
        if (energy_j := _energy_j(before, look, is_gap)) is None:
            return
        if not is_gap:
            earlier_j = _before_the_change_j(before, look, energy_j)
            charges = [(before.use, earlier_j), (look.use, energy_j - earlier_j)]
        else:
            # The same job or pod at both ends has had the board all along.
            is_same = before.use.shares == look.use.shares and all(
                owner.slurm_job or owner.pod_name for owner in look.use.shares
            )
            shares = look.use.shares if is_same else {UNKNOWN: 1.0}
            charges = [(Use(shares, Activity.UNKNOWN), energy_j)]
        now_s = look.time_s
        accounts = {key: a for key, a in self.accounts.items() if a.charged_s > now_s - KEPT_S}
        for use, charge_j in charges:
            for owner, share in use.shares.items():
                old = accounts.get((owner, use.activity), Account(now_s, now_s, 0.0))
                total_j = old.energy_j + share * charge_j
                accounts[owner, use.activity] = Account(old.opened_s, now_s, total_j)
        # An owner who is still here keeps its accounts, however long it has been busy or idle.
        for key, account in self.accounts.items():
            if key[0] in look.use.shares:
                accounts[key] = accounts.get(key, account)._replace(charged_s=now_s)
        self.accounts = accounts


def _energy_j(before: Look, after: Look, is_gap: bool) -> float | None:
    """By the counter, unless it is missing or has been reset."""
    first_j, last_j = before.counter_j, after.counter_j
    if first_j is not None and last_j is not None and last_j >= first_j:
        return last_j - first_j
    if is_gap or before.power_w is None or after.power_w is None:
        return None
    return (before.power_w + after.power_w) / 2 * (after.time_s - before.time_s)


def _before_the_change_j(before: Look, after: Look, energy_j: float) -> float:
    """If power stepped once between two looks, the energy tells when."""
    first_w, last_w = before.power_w, after.power_w
    if first_w is None or last_w is None or abs(first_w - last_w) < 0.1 * last_w:
        return energy_j / 2
    span_s = after.time_s - before.time_s
    first_s = min(max((energy_j - last_w * span_s) / (first_w - last_w), 0), span_s)
    first_j, last_j = first_w * first_s, last_w * (span_s - first_s)
    return energy_j * first_j / (first_j + last_j) if first_j else 0.0
