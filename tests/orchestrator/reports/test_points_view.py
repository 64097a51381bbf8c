"""The table that `measure` ends with."""

import io

import pytest
from rich.console import Console

from tests.support.measured import measured
from wattsweep.cli.views.points import show_issues, show_points, show_survey
from wattsweep_analysis.survey import survey_fleet
from wattsweep_core.flags import Flag
from wattsweep_core.point import Phase, Status


def lines_of(points, width=80):
    out = Console(file=io.StringIO(), width=width, markup=False)
    show_points(out, points)
    return out.file.getvalue().splitlines()


def row(**fields):
    usual = {"gpu_uuid": "GPU-12345678-abcd", "per": "iteration", "achieved_core_mhz": 1410.0}
    return measured(None, 0.1234, 324.1, within=0.004, **usual | fields)


@pytest.mark.parametrize(
    ("work", "header", "cell"),
    [
        ({"work_operations": 4e12, "work_bytes": 1e9}, "GFLOP/J", "100"),
        ({"work_operations": 1e9, "work_bytes": 8e10}, "GB/J", "2"),
        ({"work_operations": 4e12, "work_items": 80.0, "work_item": "image"}, "images/J", "2"),
        ({}, "MHz", "1410"),
    ],
)
def test_work_per_joule_is_shown_where_the_work_is_stated(work, header, cell):
    _, headers, _, cells = lines_of([row(**work)])
    assert (headers.split()[-1], cells.split()[-1]) == (header, cell)


def test_a_jobs_total_stands_under_its_own_columns():
    job = [row(trial_id="job", gpu_uuid=gpu, work_operations=4e12) for gpu in "ab"]
    total = next(line for line in lines_of([*job, row(workload="other")], 160) if "all" in line)
    assert total.split() == ["job", "all", "648.2", "W", "79.99", "J", "100"]


def test_a_narrow_terminal_gets_a_table_for_each_workload():
    points = [row(workload="a" * 40, work_operations=4e12), row(workload="b", work_bytes=8e10)]
    assert [line.split()[-2:] for line in lines_of(points, 160)[3:]] == [
        ["100", "GFLOP"],
        ["2", "GB"],
    ]
    narrow = [line for line in lines_of(points) if line.startswith("GPU-")]
    assert [line.split()[-1] for line in narrow] == ["100", "2"]


def test_pauses_and_holds_are_no_rows_of_the_table():
    assert lines_of([row(), row(job_phase="eval"), row(phase=Phase.HOLD)]) == lines_of([row()])


def test_an_idle_gpu_is_named_and_left_out_of_the_sum():
    idle = row(trial_id="1", gpu_uuid="GPU-c", flags=(Flag.UNUSED, Flag.IDLE_GPU))
    points = [row(trial_id="1", gpu_uuid="GPU-a"), row(trial_id="1", gpu_uuid="GPU-b"), idle]
    *_, last_gpu, total = lines_of(points)
    assert last_gpu.startswith("GPU-c idle")
    assert "648.2 W" in total
    out = Console(file=io.StringIO())
    show_issues(out, points)
    assert out.file.getvalue().count("flagged") == 1


def test_a_failed_job_still_shows_its_time_and_energy():
    assert {"failed", "123.4", "39.99"} <= set(lines_of([row(status=Status.FAILED)])[-1].split())


def test_the_host_is_given_with_what_its_sensors_cover():
    last = lines_of([row(host_power_w=100.0, host_scope="cpu")])[-1]
    assert last == "Host (CPUs only): 100 W and 12.34 J more."


def test_a_survey_never_says_none_of_gpus_that_it_could_not_judge(capsys):
    pair = [measured(None, time_s, 300, gpu_uuid=f"GPU-{time_s}") for time_s in (1.0, 1.6)]
    show_survey(survey_fleet(pair))
    text = capsys.readouterr().out
    assert "none" not in text
    assert "GPU-1.6: up to 60% slower than its only peer." in text
