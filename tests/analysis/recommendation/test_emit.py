import pytest

from tests.support.measured import measured
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.recommendation import recommend
from wattsweep_analysis.recommendation.emit import (
    nvidia_smi_script,
    settings_document,
    slurm_script,
)
from wattsweep_core.gpu import Source


def all_knobs(**fields):
    default = measured(None, 1, 400, enforced_power_limit_w=500, **fields)
    return recommend(
        [default, measured(900, 1, 250, mem_mhz=1593, power_limit_w=300, **fields)], Goal()
    )


def commands(script):
    return [line for line in script.splitlines() if line and not line.startswith("# ")]


def test_nvidia_smi_sets_the_measured_gpu_and_says_how_to_undo_it():
    script = nvidia_smi_script(all_knobs(gpu_uuid="GPU-1a"))
    assert commands(script) == [
        "sudo nvidia-smi -i GPU-1a --lock-gpu-clocks=900,900",
        "sudo nvidia-smi -i GPU-1a --lock-memory-clocks=1593,1593",
        "sudo nvidia-smi -i GPU-1a --power-limit=300",
    ]
    for undo in ("--reset-gpu-clocks", "--reset-memory-clocks", "--power-limit=500"):
        assert f"#   sudo nvidia-smi -i GPU-1a {undo}\n" in script
    assert "not measured" not in script


def test_slurm_gets_a_line_that_sets_every_knob_and_no_flag_that_cannot():
    script = slurm_script(all_knobs())
    assert commands(script) == ["wattsweep run --core 900 --mem 1593 --power 300 -- COMMAND"]
    assert "--gpu-freq" not in script


@pytest.mark.parametrize("source", [Source.SIMULATED, Source.REPLAYED, Source.IMPORTED])
def test_data_from_elsewhere_is_marked_and_lends_no_gpu_or_limit(source):
    result = all_knobs(source=source, gpu_uuid="GPU-1a")
    for text in (nvidia_smi_script(result), slurm_script(result), str(settings_document(result))):
        assert source.name in text
        assert "GPU-1a" not in text
        assert "=500" not in text


def test_a_knob_that_the_table_never_moved_is_not_set():
    rows = [measured(1380, 1, 250, mem_mhz=877), measured(945, 1, 150, mem_mhz=877)]
    script = slurm_script(recommend(rows, Goal()))
    assert commands(script) == ["wattsweep run --core 945 -- COMMAND"]
    assert "srun --gpu-freq=945 COMMAND" in script


def test_keeping_the_default_gives_no_command():
    assert commands(nvidia_smi_script(recommend([measured(None, 1, 400)], Goal()))) == []


def test_names_from_a_file_cannot_become_commands():
    script = nvidia_smi_script(all_knobs(workload="a\necho b\recho c", gpu_uuid="x; echo d"))
    assert not any("echo" in command for command in commands(script))
