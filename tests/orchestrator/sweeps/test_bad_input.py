"""Each mistake gets its cause and its fix, before a GPU is touched or a folder made."""

import pytest

from tests.support.cli import run_cli, run_json
from tests.support.fake_cupy import fake_cupy_env

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("-w gemn", ["gemn", "gemm"]),
        ("--core 900,2500 -- true", ["2500", "345 to 1980"]),
        ("--power 600 -- true", ["500 W", "--raise-power-limit"]),
        ("--core 900 --gpus 3 -- true", ["3", "0"]),
        ("--core 900 -- no-such-program", ["no-such-program", "PATH"]),
        ("--core 900 --out . -- true", ["already exists", "new name"]),
        ("--core 900 --out . --dry-run -- true", ["already exists", "new name"]),
        ("--core 900 --out /proc/run -- true", ["cannot be created", "write to"]),
        ("--core 900 --simulate a100 -- true", ["real GPU", "-w"]),
        ("python train.py", ["-- CMD"]),
    ],
)
def test_a_mistake_in_the_arguments(stand_in, tmp_path, arguments, words):
    gpus = stand_in(power_limit_w=500)
    message = run_cli("sweep", *arguments.split(), cwd=tmp_path, expect=2).stderr
    assert all(word in message for word in words), message
    assert len(message.splitlines()) == 2
    assert gpus.setter_calls() == []
    assert [path.name for path in tmp_path.iterdir()] == ["nvml"]


def test_each_failure_to_start_nvml_has_its_own_remedy_and_nothing_is_simulated(stand_in, tmp_path):
    gpus, errors = stand_in(), []
    for code in (9, 12, 18):
        gpus.heal()
        gpus.fail("nvmlInit", code)
        errors.append(run_json("sweep", "-w", "gemm", cwd=tmp_path, expect=1)["error"])
    assert len({error["cause"] for error in errors}) == len({error["fix"] for error in errors}) == 3
    assert not (tmp_path / "runs").exists()


def test_a_mig_slice_is_explained_and_its_board_left_alone(stand_in, sweep):
    gpus = stand_in(mig=True)
    env = {"CUDA_VISIBLE_DEVICES": "MIG-4f1c2d3e-0000-5000-8000-123456789abc"}
    done = sweep("--core", "900", "--", "true", env=env, expect=2)
    assert "MIG" in done.stderr
    assert (gpus.setter_calls(), done.points) == ([], None)


def test_a_missing_nvrtc_is_found_before_any_clock_changes(stand_in, sweep):
    gpus = stand_in()
    done = sweep("--core", "900", "-w", "stream", env=fake_cupy_env(fault="no-nvrtc"), expect=1)
    assert "NVRTC" in done.stderr
    assert (gpus.setter_calls(), done.points) == ([], None)


def test_a_gpu_in_use_is_not_changed(stand_in, sweep):
    gpus = stand_in()
    gpus.add_process(4_000_000, loading=True)
    message = sweep("--core", "900", "--", "true", expect=1).stderr
    assert "4000000" in message
    assert "--force" in message
    assert gpus.setter_calls() == []
