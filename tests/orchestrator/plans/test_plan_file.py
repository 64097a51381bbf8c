import re
from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.docs import cli_reference
from wattsweep.plans.plan import OPTIONS, make_plan
from wattsweep.plans.plan_file import MOST_BYTES, read_plan
from wattsweep_core.errors import InputError

CLEAN = "workloads: [gemm, stream]\ncore: 600:max:12\npower: [300, 400]\npreset: quick\nseed: 3\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("plans") / "plan.yaml"

    def read(content, **overrides):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_plan(path, overrides)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "  \n\n"),
        CLEAN.replace("\n", "\t\n"),
        CLEAN.replace(": ", ":\t"),
        CLEAN.replace(": ", ":"),
        CLEAN.replace(": ", " = "),
        CLEAN.replace(": ", ":\N{NO-BREAK SPACE}"),
        CLEAN.replace(
            "quick", "\N{LEFT DOUBLE QUOTATION MARK}quick\N{RIGHT DOUBLE QUOTATION MARK}"
        ),
        CLEAN.replace("core", "Core MHz").replace("quick", "QUICK"),
        CLEAN.replace("[gemm, stream]", "\n  - gemm\n  - stream"),
        f"# mine\n---\n{CLEAN}mem:\n",
    ],
)
def test_a_plan_as_people_save_it(read, content):
    assert read(content) == read(CLEAN)


def test_yaml_does_not_reinterpret_values(read):
    plan = read("core: 600:900:12\ncommand: [echo, no, 010]\n")
    assert (plan.core, plan.command) == ("600:900:12", ("echo", "no", "010"))


def test_flags_replace_the_files_values(read):
    plan = read(CLEAN, core="900", command=["true"], seed=None)
    assert (plan.core, plan.command, plan.workloads, plan.seed) == ("900", ("true",), (), 3)


@pytest.mark.parametrize(
    ("content", "cause", "fix"),
    [
        (f"{CLEAN}worklaods: x\n", "line 6: there is no plan key 'worklaods'", "workloads"),
        (f"{CLEAN}Core: 900\n", "line 6: core is given a second time", "one of the two"),
        ("seed: 1\npreset: fast\n", "line 2: preset cannot be 'fast'", "quick"),
        ("precision: 2\n", "line 1: precision 2 is ambiguous", "2%"),
        ("workloads:\n  - gemm: {n: 1}\n", "line 2", "gemm:dtype"),
        ("core: [900\n", "not valid YAML", "key: value"),
        ("model: H100\n", "line 1: there is no plan key 'model'", "gpu_model"),
        ("max slowdown: 5\n", "line 1: max_slowdown 5 is ambiguous", "5%"),
        ("each_gpu: maybe\n", "line 1: each_gpu cannot be 'maybe'", "true or false"),
        ("seed: 1.5\n", "line 1: seed cannot be '1.5'", "whole number"),
        ("command: echo 'a\n", "line 1: command cannot be", "quotation"),
        ("", "not a plan", "key: value"),
        pytest.param("core: " + "[" * 100_000, "nothing nested", "", id="deep"),
        pytest.param("#" * (MOST_BYTES + 1), "plan.yaml", "", id="huge"),
    ],
)
def test_a_refusal_names_the_line_and_the_fix(read, content, cause, fix):
    with pytest.raises(InputError, match=re.escape(cause)) as refusal:
        read(content)
    assert fix in refusal.value.fix


PIECES = [*OPTIONS, *":-[]{},#&*!|>?'\"\n\t 1a", ": ", "\n  ", "&a ", "*a", "null", "\0"]


@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join) | st.binary(max_size=40))
def test_any_file_gives_a_plan_or_a_refusal(read, content):
    try:
        plan = read(content)
    except InputError:
        return
    assert make_plan(asdict(plan)) == plan


def test_the_manuals_table_of_keys_is_current():
    assert cli_reference.PLANS.read_text() == cli_reference.plans_page(), "run `make docs`"
