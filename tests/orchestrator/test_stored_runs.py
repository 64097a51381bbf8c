"""A run keeps its goal, opens the same way everywhere, and says what is wrong with it."""

import json
import shutil
import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wattsweep
from tests.support.cli import cli_argv, run_json
from tests.support.standin import StandIn
from wattsweep import InputError

FIXTURES = Path(__file__).parents[1] / "fixtures"
PLAN = {"simulate": "a100", "workloads": "gemm", "core": "600:max:8", "preset": "quick", "seed": 1}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """A sweep with a goal, and a copy of its folder from when it had three points."""
    folder = tmp_path_factory.mktemp("runs")

    def copy_midway(update):
        if isinstance(update, wattsweep.Progress) and update.done == 3:
            shutil.copytree(folder / "whole", folder / "midway", dirs_exist_ok=True)

    wattsweep.sweep(
        **PLAN, engine="inline", max_slowdown="5%", out=folder / "whole", on_update=copy_midway
    )
    return folder


@pytest.fixture
def whole(originals, tmp_path):
    return shutil.copytree(originals / "whole", tmp_path / "whole")


@pytest.fixture
def midway(originals, tmp_path):
    return shutil.copytree(originals / "midway", tmp_path / "midway")


def edit_manifest(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


def rewrite(path, change):
    pq.write_table(change(pq.read_table(path)), path)


def best(result):
    return result.recommendations[0].setting


def test_every_later_command_uses_the_goal_of_the_sweep(whole, midway):
    answer = wattsweep.recommend(whole)
    assert answer.goal.max_slowdown == 0.05
    assert best(answer) != best(wattsweep.recommend(whole, max_slowdown="500%"))
    assert best(wattsweep.report(whole).recommendations) == best(answer)
    assert wattsweep.study(whole).rows[0].recommendation.setting == best(answer)
    assert wattsweep.recommend(wattsweep.resume(midway)).goal == answer.goal
    goal = wattsweep.recommend(whole, max_power=300).goal
    assert (goal.max_slowdown, goal.max_power_w) == (0.05, 300)


@pytest.mark.slow
def test_the_goal_of_the_flags_reaches_recommend_and_run(tmp_path):
    flags = [f"--{key}={value}" for key, value in PLAN.items()]
    swept = run_json(
        "sweep", *flags, "--engine=inline", "--max-slowdown=5%", "--out", tmp_path / "a"
    )
    assert run_json("recommend", tmp_path / "a")["recommendations"] == swept["recommendations"]
    gpus = StandIn(tmp_path / "nvml")
    with gpus.activate():
        done = wattsweep.run("true", from_run=tmp_path / "a", force=True, out=tmp_path / "b")
    assert done.points[0].core_mhz == swept["recommendations"][0]["core_mhz"]
    assert done.run.manifest.plan["goal"]["max_slowdown"] == 0.05


def test_the_goal_is_inside_the_digest(midway):
    edit_manifest(midway, lambda manifest: manifest["plan"]["goal"].update(max_slowdown=0.5))
    with pytest.raises(InputError, match="has been changed"):
        wattsweep.resume(midway)


def test_a_goal_of_over_100_percent_survives_a_resume(tmp_path):
    run = wattsweep.sweep(
        **PLAN | {"core": 900}, engine="inline", max_slowdown="150%", out=tmp_path / "run"
    )
    assert wattsweep.recommend(wattsweep.resume(run)).goal.max_slowdown == 1.5


def test_runs_of_the_first_release_have_their_goal_beside_the_digest_or_none(tmp_path):
    folder = shutil.copytree(FIXTURES / "runs/format-1/killed", tmp_path / "run")
    assert wattsweep.resume(folder).manifest.is_complete
    assert wattsweep.recommend(folder).goal.max_slowdown is None
    goal = {"objective": "edp", "max_slowdown": 0.1, "max_power_w": None, "host_watts": None}
    edit_manifest(folder, lambda manifest: manifest["plan"].update(goal=goal))
    assert str(wattsweep.recommend(folder).goal) == "least EDP within 10% slowdown"


@pytest.mark.parametrize("manifest_is_stale", [False, True])
def test_a_stale_stream_does_not_hide_the_finished_points(whole, midway, manifest_is_stale):
    expected = wattsweep.open_run(whole)
    assert len(wattsweep.open_run(midway).points) < len(expected.points)
    for name in ("points.parquet", "samples.parquet", "manifest.json"):
        if name != "manifest.json" or not manifest_is_stale:
            shutil.copy(whole / name, midway)
    run = wattsweep.open_run(midway)
    assert (run.points, len(run.samples)) == (expected.points, len(expected.samples))


def test_a_stale_parquet_file_does_not_hide_a_resumed_stream(whole, midway):
    expected = wattsweep.open_run(midway).points
    pq.write_table(pq.read_table(whole / "points.parquet")[:1], midway / "points.parquet")
    assert wattsweep.open_run(midway).points == expected


def test_a_stale_stream_beside_a_cut_parquet_file_is_used_with_a_note(whole, midway):
    shutil.copy(midway / "points.arrows", whole)
    (whole / "points.parquet").write_bytes(b"PAR1")
    assert "may lack the later points" in wattsweep.export(whole).notes[0]


@pytest.mark.parametrize(
    "damage",
    [
        Path.unlink,
        lambda path: path.write_bytes(path.read_bytes()[:500]),
        lambda path: rewrite(path, lambda table: table.drop_columns("elapsed_s")),
    ],
    ids=["deleted", "cut", "column"],
)
def test_the_points_outlive_the_samples(whole, damage):
    before = wattsweep.open_run(whole).points
    damage(whole / "samples.parquet")
    assert "samples cannot be read" in wattsweep.report(whole).path.read_text()
    with pytest.raises(InputError, match=r"samples of .* cannot be read"):
        wattsweep.export(whole, samples=True)
    edit_manifest(whole, lambda manifest: manifest.update(state="partial"))
    run = wattsweep.resume(whole)
    assert (run.points, run.manifest.is_complete) == (before, True)
    assert any("samples cannot be read" in note for note in run.manifest.notes)


@pytest.mark.parametrize("column", ["workload", "source", "core_mhz", "status", "is_default"])
def test_points_without_a_column_that_says_what_they_are_are_refused(whole, column):
    rewrite(whole / "points.parquet", lambda table: table.drop_columns(column))
    with pytest.raises(InputError, match=f"lost the columns {column}"):
        wattsweep.recommend(whole)


def test_points_with_an_unknown_value_are_refused(whole):
    def spoil(table):
        return table.drop_columns("source").append_column("source", pa.array(["x"] * len(table)))

    rewrite(whole / "points.parquet", spoil)
    with pytest.raises(InputError, match="'x' is not a valid Source"):
        wattsweep.recommend(whole)


def test_a_lost_figure_is_unknown_and_the_run_can_still_be_resumed(whole):
    rewrite(whole / "points.parquet", lambda table: table.drop_columns("power_w_low")[:4])
    assert "lost the columns power_w_low" in wattsweep.recommend(whole).notes[0]
    edit_manifest(whole, lambda manifest: manifest.update(state="partial"))
    assert len({point.setting for point in wattsweep.resume(whole).points}) == 9


@pytest.mark.parametrize("column", ["time_s", "flags", "gpu_model"])
def test_a_run_is_not_resumed_over_the_loss_of_a_column_that_answers_rest_on(whole, column):
    rewrite(whole / "points.parquet", lambda table: table.drop_columns(column)[:4])
    edit_manifest(whole, lambda manifest: manifest.update(state="partial"))
    with pytest.raises(InputError, match=f"lost the columns {column}"):
        wattsweep.resume(whole)


@pytest.mark.parametrize(("kind", "is_named"), [("sweep", True), ("tune", True), ("run", False)])
def test_resume_is_named_for_every_unfinished_run_that_it_takes(midway, kind, is_named):
    edit_manifest(midway, lambda manifest: manifest.update(kind=kind))
    assert ("wattsweep resume" in wattsweep.open_run(midway).warnings[0]) == is_named


def test_an_edited_goal_is_used_with_a_note(whole):
    assert not wattsweep.open_run(whole).warnings
    edit_manifest(whole, lambda manifest: manifest["plan"]["goal"].update(max_slowdown=0.5))
    result = wattsweep.recommend(whole)
    assert result.goal.max_slowdown == 0.5
    assert "has been edited" in result.notes[0]


def test_a_lost_goal_is_named(whole):
    edit_manifest(whole, lambda manifest: manifest["plan"].update(goal=None))
    assert "lost its goal" in wattsweep.recommend(whole).notes[0]


@pytest.mark.parametrize("key", ["plan", "gpus", "versions", "notes"])
def test_a_null_in_the_manifest_is_named_and_the_points_are_used(whole, key):
    edit_manifest(whole, lambda manifest: manifest.update({key: None}))
    assert f"lost its {key}" in wattsweep.report(whole).recommendations.notes[0]
    assert wattsweep.compare(whole, whole).exit_code != 1
    if key in ("plan", "gpus"):
        with pytest.raises(InputError, match=f"lost its {key}"):
            wattsweep.resume(whole)


@pytest.mark.slow
@pytest.mark.parametrize("words", ["recommend RUN", "recommend RUN --json", "export RUN", "--help"])
def test_a_full_output_device_is_named(whole, words):
    with open("/dev/full", "w") as full:
        argv = cli_argv(*(whole if word == "RUN" else word for word in words.split()))
        done = subprocess.run(argv, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 2), done.stderr
    assert "No space left on device" in done.stderr


def test_a_run_is_taken_wherever_its_folder_is(whole, midway):
    run = wattsweep.open_run(whole)
    assert wattsweep.export(run).table == wattsweep.export(whole).table
    assert wattsweep.export(run, samples=True).table == run.samples
    assert wattsweep.resume(wattsweep.open_run(midway)).manifest.is_complete
    model = FIXTURES / "models/median.model"
    assert wattsweep.predict(model, run).rows() == wattsweep.predict(model, whole).rows()
    assert len(wattsweep.dry_run(replay=run).points) == 9


def test_a_model_is_scored_on_a_run(tmp_path):
    plan = PLAN | {"workloads": "gemm,stream,fft", "core": "900,1200"}
    run = wattsweep.sweep(**plan, engine="inline", out=tmp_path / "run")
    assert wattsweep.evaluate_model("median", run) == wattsweep.evaluate_model("median", run.path)


@pytest.mark.parametrize("state", ["running", "partial"])
def test_an_unfinished_run_is_exported_with_a_note(midway, state):
    edit_manifest(midway, lambda manifest: manifest.update(state=state))
    (note,) = wattsweep.export(midway).notes
    assert "not complete" in note
