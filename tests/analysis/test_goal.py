import math

import pytest

from wattsweep_analysis.goal import Goal, Limit, Objective
from wattsweep_core.errors import InputError
from wattsweep_core.plain import to_plain


def test_a_goal_survives_a_manifest():
    goal = Goal(Objective.ED2P, 0.05, 300.0, 600.0, (Limit("temperature_c", 0.1, True),))
    assert Goal.from_plain({**to_plain(goal), "from_a_later_version": 1}) == goal


def test_typed_parts_replace_only_themselves():
    goal = Goal(Objective.EDP, 0.1, host_watts=500).with_typed(None, "5%", "0.3kW")
    assert goal == Goal(Objective.EDP, 0.05, 300.0, 500)
    assert (
        str(goal) == "least EDP within 5% slowdown and 300 W per GPU, counting 500 W for the host"
    )


@pytest.mark.parametrize(
    "wrong",
    [
        {"objective": "speed"},
        {"max_slowdown": -0.1},
        {"max_slowdown": math.nan},
        {"max_slowdown": "5%"},
        {"max_power_w": 0},
        {"host_watts": math.inf},
    ],
)
def test_a_wrong_goal_is_refused_with_a_fix(wrong):
    with pytest.raises(InputError) as caught:
        Goal(**wrong)
    assert caught.value.fix


def test_a_bare_five_is_not_taken_for_500_percent():
    with pytest.raises(InputError, match="ambiguous"):
        Goal().with_typed(max_slowdown=5)


def test_a_setting_exactly_on_the_limit_keeps_it():
    (limit,) = Goal(max_slowdown=0.15).all_limits
    assert limit.allows(1.61, 1.4)
    assert not limit.allows(1.6101, 1.4)


def test_a_limit_is_on_a_numeric_column():
    with pytest.raises(InputError, match="Did you mean 'temperature_c'"):
        Limit("temperature", 80)
