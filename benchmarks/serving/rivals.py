"""The default, and two simple policies whose clock is picked in hindsight on the same requests."""

from functools import cache

from benchmarks.serving.cases import HOUR_S, Outcome
from tests.support.llm_server import CLOCKS_MHZ, Server, at_clock

_COARSE = 4
_READ_EVERY_S = 0.25


@cache
def one_clock(load, core_mhz, start_s=0):
    return Outcome.of(at_clock(load.table, load.traffic, core_mhz, HOUR_S, start_s))


@cache
def high_while_waiting(load, core_mhz, start_s=0):
    """Unlocked while the page's gauge shows a waiting request, and else at `core_mhz`."""
    server, asked_mhz = Server(load.table, load.traffic), None
    for read in range(int(HOUR_S / _READ_EVERY_S) + 1):
        wanted_mhz = None if server.advance(read * _READ_EVERY_S).waiting else core_mhz
        if wanted_mhz != asked_mhz:
            server.set_clock(asked_mhz := wanted_mhz)
    return Outcome.of(server.truth(start_s))


def best_saving(policy, load, targets, start_s=0):
    """Every fourth clock until the targets are twice missed, then all those around the best."""
    default = one_clock(load, None, start_s)

    def saving(position):
        outcome = policy(load, CLOCKS_MHZ[position], start_s)
        return None if outcome.missed(targets, default) else outcome.saving(default)

    savings, misses = {}, 0
    for position in range(len(CLOCKS_MHZ) - 1, -1, -_COARSE):
        if (own := saving(position)) is not None:
            savings[position] = own
        elif (misses := misses + 1) == 2:
            break
    best = max(savings, key=savings.get, default=len(CLOCKS_MHZ) - 1)
    around = range(max(best - _COARSE + 1, 0), min(best + _COARSE, len(CLOCKS_MHZ)))
    return max(0.0, *(saving(position) or 0.0 for position in around))
