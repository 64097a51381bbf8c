"""Each option is stated once, and flags, keywords and plan keys follow from that."""

import inspect
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import wattsweep
from tests.docs import cli_reference
from wattsweep.cli.app import build_command
from wattsweep.plans.plan import ALIASES, KEYWORDS, OPTIONS, Plan, make_plan, plan_for
from wattsweep.plans.resolve import resolve_plan
from wattsweep.plans.stored import store_plan
from wattsweep.updates import ignore_update
from wattsweep_agents.guard import DEFAULT_LEASE_S
from wattsweep_core.interpreter import package_roots

ROOT = Path(__file__).parents[2]
COMMANDS = cli_reference.commands(build_command())
FUNCTIONS = {
    "agent": "serve_agent",
    "daemon": "serve_daemon",
    "import": "import_table",
    "model evaluate": "evaluate_model",
    "model fit": "fit_model",
    "workloads": "list_workloads",
}
EXCEPTIONS = {"--json": None, "--from": "from_run", "--once": None}
QUICK = {"simulate": "a100", "workloads": "gemm", "preset": "quick", "engine": "inline", "seed": 1}


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_is_a_keyword_of_the_same_name(name):
    keywords = inspect.signature(getattr(wattsweep, FUNCTIONS.get(name, name))).parameters
    for parameter in COMMANDS[name].params:
        flag = max(parameter.opts, key=len)
        keyword = EXCEPTIONS.get(flag, flag.removeprefix("--").replace("-", "_"))
        assert keyword is None or keyword in keywords, flag
        assert parameter.help.endswith("."), flag
    assert ("command" in keywords) == COMMANDS[name].allow_extra_args


def test_the_manual_names_the_exceptions():
    manual = (ROOT / "docs/python.md").read_text()
    assert all(f"| `{flag}` |" in manual for flag in EXCEPTIONS)


def test_the_keyword_classes_and_the_plan_have_the_same_options():
    typed = {ALIASES.get(key, key) for own in KEYWORDS.values() for key in own.__annotations__}
    assert typed == set(OPTIONS)
    assert all(needed in OPTIONS for own in OPTIONS.values() for needed in own.needs)
    assert Plan().lease == DEFAULT_LEASE_S


def test_a_keyword_and_its_alias_mean_the_same_and_cannot_both_be_given():
    assert make_plan({"max_power_w": "0.3kW"}) == make_plan({"max_power": 300})
    with pytest.raises(wattsweep.InputError, match="two names"):
        make_plan({"max_power_w": 300, "max_power": 200})


def test_keywords_that_once_were_only_flags(tmp_path):
    planned = wattsweep.sweep(**QUICK, core="900,1200", dry_run=True, out=tmp_path / "no")
    assert {point.core_mhz for point in planned.points} == {None, 900, 1200}
    assert not (tmp_path / "no").exists()
    table = tmp_path / "table.csv"
    table.write_text("workload,core_mhz,runtime,power_w\na,900,11,150\na,1312,10,240\n")
    run = wattsweep.import_table(table, out=tmp_path / "run", column="time_ms=runtime").run
    assert "900" in wattsweep.recommend(run, emit="nvidia-smi")
    one, ten = (wattsweep.recommend(run, gpu_count=n, busy="50%").yearly for n in (1, 10))
    assert ten.energy_kwh == pytest.approx(10 * one.energy_kwh)
    assert one.energy_kwh == pytest.approx((240 - 150 * 1.1) * 8760 / 2 / 1000)
    assert wattsweep.list_workloads("stream", source=True) == wattsweep.workload_source("stream")
    wattsweep.predict(ROOT / "tests/fixtures/models/median.model", run, out=tmp_path / "rows.json")
    assert json.loads((tmp_path / "rows.json").read_text())[0]["source"] == "predicted"
    with pytest.raises(wattsweep.InputError, match="through its metrics page"):
        wattsweep.tune(attach=True, out=tmp_path / "tuned")


def test_an_option_that_tune_does_not_use_is_named_and_not_recorded(tmp_path):
    options = {**QUICK, "engine": None, "max_points": 2, "budget": "1h", "out": tmp_path / "run"}
    with pytest.warns(UserWarning, match="--address has no effect without a command"):
        manifest = wattsweep.tune(**options, address="127.0.0.1:1").run.manifest
    assert any("address" in note for note in manifest.notes)
    plan = manifest.plan
    assert (plan["address"], plan["max_points"], plan["budget_s"]) == (None, 2, 3600)


@pytest.mark.parametrize(
    ("command", "key", "value"),
    [
        ("measure", "max_slowdown", "5%"),
        ("measure", "force", True),
        ("run", "each_gpu", True),
        ("sweep", "budget", "1m"),
        ("sweep", "realtime", True),
        ("sweep", "timeout", "1m"),
        ("tune", "workdir", "."),
        ("sweep", "env", "A=1"),
        ("sweep", "token_file", "token"),
        ("resume", "core", 900),
        ("recommend", "seed", 1),
    ],
)
def test_any_option_without_effect_is_named_and_left_out(command, key, value):
    notes = []
    with pytest.warns(UserWarning, match=key.replace("_", ".")):
        assert plan_for(command, {key: value}, notes.append) == Plan()
    assert len(notes) == 1


def test_an_option_that_keeps_real_gpus_unchanged_is_never_left_out():
    with pytest.raises(wattsweep.InputError, match="`tune` has no option observe"):
        plan_for("tune", {"observe": True})


@pytest.mark.slow
def test_a_new_option_of_sweep_needs_only_its_statement(tmp_path):
    """The code that uses it is the second file."""
    copy = shutil.copytree(ROOT / "orchestrator/wattsweep", tmp_path / "source/wattsweep")
    source = (copy / "plans/plan.py").read_text()
    for anchor, line in (
        (
            "    profile: bool = ",
            '    pause: float = METER.option(parse_duration_s, "1s", "Rest.", 0.0)',
        ),
        ("    profile: bool | None", "    pause: str | float | None"),
    ):
        assert source.count(anchor) == 1
        source = source.replace(anchor, f"{line}\n{anchor}")
    (copy / "plans/plan.py").write_text(source)
    (tmp_path / "plan.yaml").write_text("pause: 3m")
    script = f"""
import sys
sys.path[:0] = {[str(copy.parent), *package_roots()]!r}
import wattsweep
from wattsweep.cli.app import build_command
quick = {QUICK | {"core": 900}!r}
flags = [f"--{{key}}={{value}}" for key, value in quick.items()]
build_command()(["sweep", *flags, "--pause=1m", "--out=flag"], standalone_mode=False)
wattsweep.sweep(**quick, pause="2m", out="keyword")
wattsweep.sweep("plan.yaml", **quick, out="file")
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    runs = [wattsweep.open_run(tmp_path / name) for name in ("flag", "keyword", "file")]
    assert [run.manifest.plan["pause"] for run in runs] == [60, 120, 180]


def test_a_login_in_a_servers_address_is_not_stored():
    url = "http://me:secret@127.0.0.1:8000/metrics?key=secret"
    resolved = resolve_plan(make_plan({**QUICK, "metric_url": url}), ignore_update, group_size=1)
    assert store_plan(resolved)["metric_url"] == "http://127.0.0.1:8000/metrics"
