import io
import json
from dataclasses import replace

import pytest

from tests.support.cli import run_cli, run_json
from tests.support.measured import measured
from tests.support.report_runs import served
from wattsweep.api.recommend import emitted, recommend
from wattsweep.cli.console import InertConsole
from wattsweep.cli.views import recommendations as view
from wattsweep_analysis import recommendation
from wattsweep_analysis.goal import Goal, Limit
from wattsweep_analysis.recommendation.result import PhaseShare, Verdict
from wattsweep_core.errors import InputError
from wattsweep_core.flags import Flag
from wattsweep_core.gpu import Source
from wattsweep_core.plain import to_plain
from wattsweep_core.point import Status
from wattsweep_core.schema import points_to_batch
from wattsweep_core.setting import Setting
from wattsweep_core.store.manifest import Manifest, RunState
from wattsweep_core.store.reader import open_run
from wattsweep_core.store.writer import RunWriter


def valley(workload="job", **fields):
    rows = [(None, 1.0, 400), (1300, 1.04, 330), (1100, 1.15, 260), (900, 1.4, 200)]
    return [measured(*row, workload=workload, within=0.005, **fields) for row in rows]


def stored(folder, points, plan=None, state=RunState.COMPLETE):
    writer = RunWriter(folder / "run", Manifest("tune", plan or {}))
    writer.append_points(points_to_batch(points))
    writer.finish(state)
    return writer.folder


def test_a_tune_run_brings_its_goal_and_flags_replace_parts_of_it(tmp_path):
    run = stored(tmp_path, valley(), {"goal": to_plain(Goal(max_slowdown=0.05, host_watts=10))})
    assert recommend(run).recommendations[0].core_mhz == 1300
    relaxed = recommend(open_run(run), max_slowdown="20%")
    assert (relaxed.recommendations[0].core_mhz, relaxed.goal.host_watts) == (1100, 10)


def test_an_unfinished_run_says_so(tmp_path):
    assert "not complete" in recommend(stored(tmp_path, valley(), state=RunState.PARTIAL)).notes[0]


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        ("fft,stream", ["fft", "stream"]),
        (["gemm:n=1,k=2"], ["gemm:n=1,k=2"]),
        ("fft,gemm:n=1,k=2", ["fft", "gemm:n=1,k=2"]),
        ("echo a,b", ["echo a,b"]),
    ],
)
def test_workloads_are_chosen_by_name(tmp_path, typed, names):
    points = [p for name in ("fft", "stream", "gemm:n=1,k=2", "echo a,b") for p in valley(name)]
    result = recommend(stored(tmp_path, points), workloads=typed)
    assert [answer.workload for answer in result.recommendations] == names


def test_a_mistyped_workload_gets_a_suggestion(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'stream'"):
        recommend(stored(tmp_path, valley("stream")), workloads="straem")


def test_a_years_figures_may_be_text(tmp_path):
    run = stored(tmp_path, valley())
    typed = recommend(run, price="0.2", co2="300", pue="1.5", gpu_count="8")
    assert typed.yearly == recommend(run, price=0.2, co2=300, pue=1.5, gpu_count=8).yearly
    for wrong in ({"price": "$0.2"}, {"pue": [1]}, {"gpu_count": 2.5}, {"co2": True}):
        with pytest.raises(InputError, match="cannot be"):
            recommend(run, **wrong)


def test_a_run_keeps_the_measured_host_in_its_goal_until_a_flag_replaces_it(tmp_path):
    goal = Goal(host_watts=150, host_is_measured=True)
    run = stored(tmp_path, valley(host_power_w=200.0), {"goal": to_plain(goal)})
    assert recommend(run).goal == recommend(run, host_watts="auto+150").goal == goal
    assert recommend(run, host_watts=50).goal == Goal(host_watts=50)
    assert recommend(run, host_watts="auto").goal == Goal(host_is_measured=True)


def shown(monkeypatch, points, **goal):
    return on_screen(monkeypatch, recommendation.recommend(points, Goal(**goal)))


def on_screen(monkeypatch, result):
    screen = InertConsole(file=io.StringIO(), width=80, markup=False)
    monkeypatch.setattr(view, "console", lambda: screen)
    view.show_recommendations(result)
    text = screen.file.getvalue()
    assert max(map(len, text.splitlines())) <= 80
    return text


@pytest.mark.parametrize("source", Source)
@pytest.mark.parametrize("count", [1, 3, 200])
@pytest.mark.slow
def test_the_summary_fits_80_columns_and_names_its_source(monkeypatch, source, count):
    names = [f"[bold]{'a-long-name-' * 5}{number}" for number in range(count)]
    text = shown(monkeypatch, [p for name in names for p in valley(name, source=source)])
    assert text.count("30.0% ±0.5") == count
    assert "┌" in text
    assert ("measured on a GPU" if source is Source.NVML else source.name) in text.splitlines()[-1]


@pytest.mark.parametrize(
    ("points", "words"),
    [
        ([], "nothing to recommend"),
        ([measured(None, 1, 400)], "keep the default"),
        ([measured(clock, 1, 400) for clock in (600, 900, 1200)], "keep the default"),
        ([measured(None, None, None, status=Status.FAILED)], "1 failed"),
        (
            [measured(None, 2, 100, status=Status.FAILED, reason="Exit 3.")],
            "2 s and 200 J: Exit 3.",
        ),
        ([*valley(), measured(None, 1, None, workload="blind")], "blind: There is no power"),
        (valley(flags=(Flag.THERMAL,)), "cooling"),
        ([*valley(), measured(600, 1, 400, flags=(Flag.NOT_APPLIED,))], "doctor"),
        ([*valley(gpu_model="NVIDIA A100"), *valley(gpu_model="NVIDIA H100")], "job        H100"),
    ],
)
def test_the_summary_explains_awkward_data(monkeypatch, points, words):
    assert words in shown(monkeypatch, points)


@pytest.mark.parametrize("count", [1, 2, 6])
def test_escape_codes_in_names_do_not_reach_the_terminal(monkeypatch, count):
    name = "a\x1b[2J\x1b]0;title\x07\x9b1m\u202e"
    points = [p for n in range(count) for p in valley(f"{name}{n}", gpu_model=name, per=name)]
    assert shown(monkeypatch, points).replace("\n", "").isprintable()


@pytest.mark.parametrize("count", [1, 2])
def test_the_nodes_saving_stands_beside_the_gpus(monkeypatch, count):
    points = [p for n in range(count) for p in valley(str(n), host_power_w=400.0, host_scope="cpu")]
    text = shown(monkeypatch, points)
    assert all(words in text for words in ("30.0%", "-5.0%", "raises the node's"))
    counted = shown(monkeypatch, points, host_is_measured=True)
    assert all(words in counted for words in ("5.1%", "alone", "25.2%"))


@pytest.mark.parametrize("count", [1, 2])
def test_a_server_shows_its_latency_and_no_slowdown(monkeypatch, count):
    points = [point for n in range(count) for point in served(workload=str(n))]
    text = shown(monkeypatch, points, other_limits=(Limit("ttft_p99_s", 1.0),))
    assert "900 ms" in text
    assert "slowdown" not in text


def everywhere(monkeypatch, count, **fields):
    """One answer's text in the terminal and in each script."""
    result = recommendation.recommend([p for n in range(count) for p in valley(str(n))], Goal())
    answers = [replace(answer, **fields) for answer in result.recommendations]
    result = recommendation.summarise(answers, result.curves, result.goal)
    texts = [on_screen(monkeypatch, result), *(emitted(result, f) for f in ("slurm", "nvidia-smi"))]
    return [" ".join(text.split()) for text in texts]


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("confirmed", [False, True])
def test_an_unconfirmed_answer_says_so_everywhere(monkeypatch, count, confirmed):
    for text in everywhere(monkeypatch, count, confirmed=confirmed, covers="90 steps"):
        assert ("unconfirmed" in text.lower()) != confirmed
        assert "The answer covers 90 steps." in text


@pytest.mark.parametrize("count", [1, 2])
def test_an_inconclusive_answer_gives_its_budget_and_no_command(monkeypatch, count):
    unsure = {"verdict": Verdict.INCONCLUSIVE, "core_mhz": None, "energy_saving": None}
    for text in everywhere(monkeypatch, count, **unsure, slowdown=None, needed_budget_s=1450):
        assert "inconclusive" in text
        assert "--budget 25m" in text
        assert "--gpu-freq" not in text
        assert "--lock" not in text


def test_the_split_by_phase_is_shown_and_a_script_admits_what_it_cannot_apply(monkeypatch):
    shares = {"time_share": 0.2, "energy_share": 0.1, "slowdown": None, "energy_saving": None}
    phases = (PhaseShare(name="eval", **shares, own_setting=Setting(1300)),)
    screen, *scripts = everywhere(monkeypatch, 1, phases=phases)
    assert "eval 20.0% 10.0% not seen core 1300 MHz" in screen
    assert all("during the phase eval" in script for script in scripts)


@pytest.mark.slow
def test_an_impossible_table_is_answered_in_part(tmp_path):
    table = tmp_path / "window.csv"
    table.write_text("core_mhz,time_s,power_w\n300,4,50\n900,4,150\n1800,4,300\n")
    assert "fixed measuring window" in " ".join(
        run_cli("recommend", table, expect=3).stdout.split()
    )


@pytest.mark.slow
def test_the_command_prints_one_json_document(tmp_path):
    run = stored(tmp_path, valley())
    document = run_json("recommend", run, "--max-slowdown", "5%", "--gpu-count", 8)
    expected = {"core_mhz": 1300, "mem_mhz": None, "energy_saving": 0.142, "slowdown": 0.04}
    assert {name: document["recommendations"][0][name] for name in expected} == pytest.approx(
        expected
    )
    assert document["yearly"]["assumptions"]["gpu_count"] == 8


@pytest.mark.slow
def test_what_is_emitted_can_be_piped(tmp_path):
    run = stored(tmp_path, valley())
    done = run_cli("recommend", run, "--emit", "slurm")
    commands = [line for line in done.stdout.splitlines() if line and not line.startswith("#")]
    assert commands == ["wattsweep run --core 900 -- COMMAND"]
    assert "--host-watts" in done.stderr
    brief = json.loads(run_cli("recommend", run, "--emit", "json").stdout)
    assert brief["recommendations"][0]["core_mhz"] == 900


@pytest.mark.slow
def test_a_table_without_power_is_wrong_input(tmp_path):
    table = tmp_path / "times.csv"
    table.write_text("workload,core_mhz,time_s\na,900,2\na,1200,1.6\n")
    assert "no power" in run_cli("recommend", table, expect=2).stderr
