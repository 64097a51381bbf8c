from collections import Counter

from tests.orchestrator.coordination.scripted import Sweep, resolved_sweep
from wattsweep.cli.views.points import show_survey
from wattsweep.coordination.recorder import open_recorder
from wattsweep.plans.plan import make_plan
from wattsweep.updates import Progress
from wattsweep_analysis.survey import survey_fleet
from wattsweep_core.point import Status
from wattsweep_core.store.manifest import RunState


def test_gpus_of_one_model_share_the_points(tmp_path):
    sweep = Sweep(tmp_path)
    sweep.assert_each_point_once(12)
    assert sweep.share() == {0: 3, 1: 3, 2: 3, 3: 3}
    assert sweep.run.manifest.state is RunState.COMPLETE
    last = [update for update in sweep.updates if isinstance(update, Progress)][-1]
    assert last.done == last.total == 16


def test_each_gpu_measures_its_own_default_before_a_workloads_first_point(tmp_path):
    sweep = Sweep(tmp_path, workloads="gemm,stream,fft", duration_s=lambda gpu: 1 + gpu)
    sweep.assert_each_point_once(36)
    first = {}
    for gpu, trial in sweep.trials():
        first.setdefault((gpu, trial.workload.name), trial)
    assert len(first) > 4
    assert all(trial.is_default for trial in first.values())


def test_the_default_is_measured_again_in_a_long_sweep(tmp_path):
    sweep = Sweep(tmp_path, simulate="a100", core="600:max:13", duration_s=lambda gpu: 60)
    places = [place for place, (_, trial) in enumerate(sweep.trials()) if trial.is_default]
    assert places == [0, 7, 14]


def test_mixed_models_each_get_the_whole_grid_in_their_own_clocks(tmp_path):
    sweep = Sweep(tmp_path, simulate="a100x2,h100x3,t4", core="600:max:6")
    sweep.assert_each_point_once(18)
    for gpu in sweep.run.manifest.gpus:
        clocks_mhz = {p.core_mhz for p in sweep.rows() if p.gpu_model == gpu.model}
        assert len(clocks_mhz) == 6
        assert max(clocks_mhz) == gpu.core_clocks_mhz()[-1]


def test_idle_gpus_take_work_from_a_slow_one(tmp_path):
    sweep = Sweep(tmp_path, core="600:max:40", duration_s=lambda gpu: 6.0 if gpu == 0 else 1.0)
    sweep.assert_each_point_once(40)
    assert sweep.share()[0] <= 3
    assert sweep.engine.now_s <= 24  # its own share would have taken it 66 s


def test_an_idle_gpu_takes_the_last_point_of_a_peer_whose_workload_it_has_measured(tmp_path):
    """Each workload has two GPUs. The longest queue would need a default, and so gains nothing."""
    speeds = {"duration_s": lambda gpu: (2.0, 2.0, 1.0, 3.0)[gpu]}
    sweep = Sweep(tmp_path, workloads="gemm,stream", core="600:max:4", **speeds)
    sweep.assert_each_point_once(8)
    assert sweep.share() == {0: 2, 1: 2, 2: 3, 3: 1}


def test_more_gpus_than_points_measure_no_needless_default(tmp_path):
    sweep = Sweep(tmp_path, simulate="a100x8", core="900,1200")
    sweep.assert_each_point_once(2)
    assert len(sweep.trials()) == 4


def test_a_workload_that_does_not_fit_is_skipped_and_the_rest_goes_on(tmp_path):
    def fate(gpu, request):
        if hasattr(request, "workload") and request.workload.name == "fft":
            return {"status": Status.SKIPPED, "reason": "Too large."}
        return None

    sweep = Sweep(tmp_path, workloads="gemm,fft", fate=fate)
    sweep.assert_each_point_once(24)
    assert Counter((p.workload, p.reason) for p in sweep.rows(Status.SKIPPED)) == {
        ("fft", "Too large."): 12
    }
    assert sweep.run.manifest.state is RunState.COMPLETE


def test_each_gpu_measures_everything_and_the_odd_ones_are_named(tmp_path, capsys):
    def fate(gpu, request):
        healthy = {"time_s": 1 + 0.002 * gpu, "power_w": 290 + 4.0 * gpu}
        return healthy | {2: {"time_s": 1.1}, 5: {"power_w": 380.0}}.get(gpu, {})

    def duration_s(gpu):
        return 1 + gpu

    options = {"simulate": "a100x6,t4x2", "core": "900,1200", "each_gpu": True}
    sweep = Sweep(tmp_path, fate=fate, duration_s=duration_s, **options)
    assert sweep.share() == dict.fromkeys(range(8), 2)
    survey = survey_fleet(sweep.run.points)
    assert survey.gpus_compared == 6  # two of a model cannot say which is the odd one
    assert [(o.gpu_uuid, o.figure, o.points_affected) for o in survey.outliers] == [
        ("SIM-a100-0005", "power_w", 3),
        ("SIM-a100-0002", "time_s", 3),
    ]
    show_survey(survey)
    assert "up to 9% slower than the median" in capsys.readouterr().out


def test_a_healthy_fleet_has_no_outlier(tmp_path):
    def fate(gpu, request):
        return {"time_s": 1 + 0.004 * (gpu % 3), "power_w": 285.0 + 10 * gpu}

    sweep = Sweep(tmp_path, core="900", each_gpu=True, fate=fate)
    assert survey_fleet(sweep.run.points).outliers == ()


def test_two_runs_that_begin_in_the_same_second_get_a_folder_each(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = (open_recorder("sweep", None, None, always_stored=True) for _ in range(2))
    second.folder = first.folder
    resolved = resolved_sweep(make_plan({"simulate": "t4", "workloads": "gemm"}), first)
    for recorder in (first, second):
        recorder.begin(resolved)
        recorder.finish(reached_the_end=True)
    assert len(list(tmp_path.glob("runs/*/manifest.json"))) == 2
