import os
from pathlib import Path

import pytest

from tests.support.cli import run_cli, run_json
from wattsweep_workloads.nvrtc import compile_ptx

EXAMPLES = Path(__file__).parents[2] / "examples/workloads"


@pytest.fixture
def plug_ins(tmp_path):
    """An installed package with the example plug-in and a broken one."""
    metadata = tmp_path / "mine-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(
        "[wattsweep.workloads]\nsort = sort_plug_in:Sort\nbroken = no_such_module:Thing\n"
    )
    return {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(EXAMPLES)])}


def test_the_listing_has_workloads_suites_and_plug_ins(plug_ins):
    done = run_cli("workloads", env=plug_ins)
    for text in ("black-scholes", "(106 workloads)", "Sorts random 32-bit keys. (n)"):
        assert text in done.stdout
    assert "no_such_module" in done.stderr


@pytest.mark.slow
def test_a_plug_in_takes_parameters_and_a_broken_one_says_why(plug_ins):
    (sort,) = run_json("workloads", "sort:n=1k", env=plug_ins)["workloads"]
    assert (sort["name"], sort["kind"], sort["work"]["items"]) == ("sort:n=1024", "plug-in", 1024)
    assert "no_such_module" in run_cli("workloads", "broken", env=plug_ins, expect=2).stderr


def test_one_workload_shows_its_parameters_and_work():
    output = run_cli("workloads", "gemm:n=1000").stdout
    for text in ("fp32, fp16, fp64", " 2 G ", "12.0 MB"):
        assert text in output


@pytest.mark.slow
def test_the_source_compiles_as_it_is_printed():
    source = run_cli("workloads", "pattern:feature=float-mul,intensity=32", "--source").stdout
    assert compile_ptx(source, name="printed.cu").count("mul.rn.f32") == 32


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gem"], "Did you mean 'gemm'?"),
        (["--source"], "needs a workload"),
        (["gemm", "--source"], "no CUDA source"),
        (["pairs", "--source"], "is 6 workloads"),
    ],
)
@pytest.mark.slow
def test_wrong_input_gets_the_cause_and_the_fix(arguments, message):
    assert message in run_cli("workloads", *arguments, expect=2).stderr
