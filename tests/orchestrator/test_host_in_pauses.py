"""The node's saving for a job whose host rests during its checkpoints, in virtual time."""

from dataclasses import replace

import pytest

from tests.support.standin import StandIn
from tests.support.virtual_training import Board, VirtualJob, answer_and_cycle, tune, used
from wattsweep_analysis.goal import Goal

pytestmark = pytest.mark.slow

CHECKPOINT = {"name": "save", "every": 30, "idle_s": 6}
SHAPE = {"work": 0.2, "memory_share": 0.7, "pauses": [CHECKPOINT]}
DEFAULT_W, TUNED_W, PAUSE_W = 400, 300, 100


def test_a_fall_of_the_hosts_power_in_steps_is_not_credited_to_pauses(tmp_path):
    board, goal = Board(StandIn(tmp_path / "nvml")), Goal(max_slowdown=0.05)
    points = [
        replace(p, host_power_w=PAUSE_W if p.job_phase else DEFAULT_W if p.is_default else TUNED_W)
        for p in tune(VirtualJob(board, **SHAPE), goal)
    ]
    answer, _ = answer_and_cycle(points, goal)

    shape, paused_s = SHAPE | {"steps": 600}, 600 // 30 * 6
    default_s, default_j = used(board, shape)
    time_s, energy_j = used(board, shape, answer.setting)
    default_host_j = DEFAULT_W * (default_s - paused_s) + PAUSE_W * paused_s
    host_j = TUNED_W * (time_s - paused_s) + PAUSE_W * paused_s
    saving = 1 - (energy_j + host_j) / (default_j + default_host_j)
    assert answer.node_energy_saving == pytest.approx(saving, abs=0.005)
    assert answer.default_host_power_w == pytest.approx(default_host_j / default_s, rel=0.02)
    assert answer.host_power_w == pytest.approx(host_j / time_s, rel=0.02)
