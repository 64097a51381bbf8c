from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattsweep_agents.owners.accounts import KEPT_S, BoardAccounts, Look
from wattsweep_agents.owners.owner import NOBODY, UNKNOWN, Activity, Kind, Owner, Use, divide
from wattsweep_core.reading import Reading

A, B, CAROL = Owner(Kind.JOB, "1"), Owner(Kind.JOB, "2"), Owner(Kind.USER, user="carol")


def look(time_s, counter_j, power_w, owner, activity=Activity.BUSY):
    return Look(time_s, counter_j, Reading(power_w), Use({owner: 1.0}, activity))


def charged(*looks):
    board, totals = BoardAccounts(), Counter()
    for each in looks:
        board.add(each)
    for (owner, _), account in board.accounts.items():
        totals[owner] += account.energy_j
    return dict(+totals)


def test_a_change_of_owner_between_two_looks_is_placed_by_the_energy():
    # 0.75 s at 100 W, and then 0.25 s at 500 W.
    totals = charged(look(0, 1000, 100, NOBODY), look(1, 1200, 500, A))
    assert totals == pytest.approx({NOBODY: 75, A: 125})


@pytest.mark.parametrize("counters_j", [(None, None, None), (9e6, 9e6 + 300, 5), (0, None, 600)])
def test_a_counter_that_is_missing_reset_or_fails_once_loses_nothing(counters_j):
    looks = [look(time_s, counter_j, 300, A) for time_s, counter_j in enumerate(counters_j)]
    assert charged(*looks) == {A: 600}


@pytest.mark.parametrize(
    ("before", "after", "pays"),
    [(A, A, A), (A, B, UNKNOWN), (NOBODY, NOBODY, UNKNOWN), (CAROL, CAROL, UNKNOWN)],
)
def test_an_hour_without_a_look_is_charged_only_to_a_job_that_spans_it(before, after, pays):
    assert charged(look(0, 0, 70, before), look(3600, 1e6, 70, after)) == {pays: 1e6}


def test_accounts_of_past_owners_are_dropped_and_those_of_present_ones_stay():
    board = BoardAccounts()
    for time_s in range(int(3 * KEPT_S)):
        owner = A if time_s < 5 else B
        board.add(look(time_s, 100 * time_s, 100, owner, Activity(["idle", "busy"][time_s > 9])))
    assert set(board.accounts) == {(B, Activity.IDLE), (B, Activity.BUSY)}


def test_a_sharer_who_waits_pays_nothing_unless_all_wait_or_a_stranger_works():
    assert divide({A: 1, B: 3}, {A}) == {A: 1, B: 0}
    assert divide({A: 1, B: 3}, set()) == divide({A: 1, B: 3}, {CAROL}) == {A: 0.25, B: 0.75}


@given(
    st.lists(
        st.tuples(
            st.floats(0, 20),
            st.floats(0, 1e4),
            st.none() | st.floats(0, 1e3).map(round),
            st.dictionaries(st.sampled_from([A, B, CAROL]), st.integers(1, 7), min_size=1),
        ),
        min_size=1,
        max_size=25,
    )
)
def test_whatever_happens_the_owners_add_up_to_the_counter(steps):
    looks, time_s, counter_j = [], 0.0, 0.0
    for span_s, energy_j, power_w, weights in steps:
        time_s, counter_j = time_s + span_s, counter_j + energy_j
        use = Use(divide(weights, set()), Activity.BUSY)
        looks.append(Look(time_s, counter_j, Reading(power_w), use))
    total_j = counter_j - looks[0].counter_j
    assert sum(charged(*looks).values()) == pytest.approx(total_j, abs=1e-6)
