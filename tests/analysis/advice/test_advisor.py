"""One fault at a time, put into a kernel that has none."""

from dataclasses import replace

import pytest

from wattsweep_analysis.advice.advisor import advise_kernels
from wattsweep_analysis.advice.costs import Fault, Grade, textbook_costs
from wattsweep_analysis.advice.kernels import REGISTERS, WAVES, KernelCounters
from wattsweep_core.gpu import Source
from wattsweep_core.gpu_models import chip_name

SECTORS = 2**25  # 1 GiB
SOUND = {
    **{f"{path}_transactions": SECTORS for path in ("gld", "l2_read", "dram_read")},
    **{f"{path}_transactions": SECTORS for path in ("gst", "l2_write", "dram_write")},
    **dict.fromkeys(["gld_efficiency", "gst_efficiency", "warp_execution_efficiency"], 1),
    **dict.fromkeys(["shared_load_transactions", "shared_store_transactions", "inst_fp_64"], 0),
    **dict.fromkeys(["achieved_occupancy", "sm_efficiency"], 0.95),
}
FAULTS = {
    "uncoalesced-loads": {
        "gld_efficiency": 1 / 8,
        **{f"{path}_transactions": 8 * SECTORS for path in ("gld", "l2_read", "dram_read")},
    },
    "uncoalesced-stores": {
        "gst_efficiency": 1 / 8,
        **{f"{path}_transactions": 8 * SECTORS for path in ("gst", "l2_write")},
    },
    "reloads": {"gld_transactions": 64 * SECTORS, "l2_read_transactions": 64 * SECTORS},
    "bank-conflicts": {"shared_load_transactions": 2**29, "shared_ld_bank_conflict": 7 * 2**26},
    "divergence": {"inst_fp_32": 1e10, "warp_execution_efficiency": 1 / 4},
    "double-precision": {"inst_fp_64": 3e10},
    "occupancy": {"achieved_occupancy": 0.06},
    "idle-sms": {"sm_efficiency": 0.1},
}


def advise(changes, *tables, model="NVIDIA A100-SXM4-40GB", time_s=None):
    return advise_kernels([KernelCounters("k", model, 1, time_s, SOUND | changes)], tables)


def fixes(changes, *tables, **options):
    return {fix.name: fix for fix in advise(changes, *tables, **options).kernels[0].fixes}


def measured(model, **changes):
    return replace(textbook_costs(model), source=Source.NVML, **changes)


def test_a_sound_kernel_gets_no_advice():
    (kernel,) = advise({}).kernels
    assert (kernel.fixes, kernel.unchecked) == ((), {})


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_is_found_alone(name):
    found = fixes(FAULTS[name])

    assert list(found) == [name]
    fix = found[name]
    assert 0.2 < fix.time_gain < 1
    assert 1 - fix.energy_gain == pytest.approx((1 - fix.time_gain) * (1 - fix.power_gain))


@pytest.mark.parametrize(
    "changes",
    [
        {"gld_efficiency": 1 / 8, "gld_transactions_per_request": 1},
        {"achieved_occupancy": 0.06, REGISTERS: 200, WAVES: 3},
    ],
    ids=["a broadcast", "a register tile"],
)
def test_what_only_looks_like_a_fault(changes):
    assert not fixes(changes)


def test_the_order_depends_on_the_gpu():
    both = FAULTS["uncoalesced-stores"] | {"inst_fp_64": 3e9}
    assert next(iter(fixes(both, model="NVIDIA H100"))) == "uncoalesced-stores"
    assert next(iter(fixes(both, model="NVIDIA L40S"))) == "double-precision"


def test_time_power_and_energy_are_ranked_apart():
    hidden_fp64 = {"inst_fp_64": 6e9}
    rankings = advise(FAULTS["occupancy"] | hidden_fp64).kernels[0].rankings
    assert (rankings["time"], rankings["power"]) == (("occupancy",), ("double-precision",))


def test_a_gpu_that_does_not_feel_a_fault_gains_nothing_by_its_fix():
    flat = {Fault.OCCUPANCY: (Grade(6, 1, 1, 300), Grade(100, 1, 1, 300))}
    assert not fixes(FAULTS["occupancy"], measured("A100", curves=flat))


def test_time_that_no_counter_explains_is_not_promised_back():
    (kernel,) = advise(FAULTS["uncoalesced-stores"], time_s=0.04).kernels
    assert kernel.explained_share < 0.15
    assert 0 < kernel.fixes[0].time_gain < 0.2


def test_a_short_kernel_is_told_to_do_more_in_each_launch():
    tiny = {name: 100 for name in SOUND if name.endswith("_transactions") and SOUND[name]}
    assert list(fixes(tiny, time_s=5e-6)) == ["short-kernel"]


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ((), "textbook figures"),
        ((measured("H100"),), "of another GPU"),
        ((replace(measured("A100"), source=Source.SIMULATED),), "SIMULATED"),
        ((measured("A100", components={}),), "lacks the time or power of int32"),
    ],
)
def test_notes_say_what_the_advice_rests_on(tables, words):
    assert any(words in note for note in advise({}, *tables).notes)


def test_a_kernel_gets_the_table_of_its_own_gpu():
    assert advise({}, measured("H100"), measured("A100"), time_s=2e-3).notes == ()


@pytest.mark.parametrize(
    ("model", "chip"),
    [("Tesla V100S-PCIE-32GB", "V100S"), ("NVIDIA GeForce RTX 4090", "4090"), ("a100", "A100")],
)
def test_chip_names(model, chip):
    assert chip_name(model) == chip
