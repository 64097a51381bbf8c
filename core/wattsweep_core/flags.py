"""Reasons to doubt a point, each with the next step."""

from enum import StrEnum


class Flag(StrEnum):
    NOT_APPLIED = "not_applied"
    CLOCK_NOT_HELD = "clock_not_held"
    MEM_CLOCK_NOT_HELD = "mem_clock_not_held"
    POWER_CAPPED = "power_capped"
    THERMAL = "thermal"
    DRIFTING = "drifting"
    SENSORS_DISAGREE = "sensors_disagree"
    OTHER_TENANT = "other_tenant"
    SHARED = "shared"
    UNUSED = "unused"
    IMPRECISE = "imprecise"
    INTEGRATED = "integrated"
    NO_POWER_SENSOR = "no_power_sensor"
    SETTING_LAPSED = "setting_lapsed"
    SENSOR_GAP = "sensor_gap"
    IDLE_GPU = "idle_gpu"
    JOB_UNSTEADY = "job_unsteady"

    @property
    def meaning(self) -> str:
        return _TEXTS[self][0]

    @property
    def next_step(self) -> str:
        return _TEXTS[self][1]


# The point does not show what its setting does, so it stays out of fits and recommendations.
DISQUALIFYING = frozenset({Flag.NOT_APPLIED, Flag.OTHER_TENANT, Flag.SETTING_LAPSED})

_TEXTS = {
    Flag.NOT_APPLIED: (
        "The driver accepted the setting, but the GPU did not follow it.",
        "Run `wattsweep doctor`, and look for another program that sets clocks, such as Slurm.",
    ),
    Flag.CLOCK_NOT_HELD: (
        "The GPU ran below the requested core clock.",
        "Go by achieved_core_mhz, and sweep lower clocks or a higher power limit.",
    ),
    Flag.MEM_CLOCK_NOT_HELD: (
        "The GPU's memory ran well below the requested clock.",
        "Go by achieved_mem_mhz; not every listed memory clock can be used under CUDA.",
    ),
    Flag.POWER_CAPPED: (
        "A power limit that this point did not ask for held the clock down.",
        "Sweep --power as well, or stay below this clock.",
    ),
    Flag.THERMAL: (
        "The GPU slowed itself down because of heat or a hardware signal.",
        "Check its cooling and power supply, then measure again.",
    ),
    Flag.DRIFTING: (
        "Power or speed was still changing.",
        "Use --preset publication, which waits for a steady temperature.",
    ),
    Flag.SENSORS_DISAGREE: (
        "The energy counter and integrated power disagree; the counter was used.",
        "Compare counter_power_w with integrated_power_w, and check against an external meter.",
    ),
    Flag.OTHER_TENANT: (
        "Another process used the GPU.",
        "Measure again when the GPU is free; `wattsweep doctor` names the process.",
    ),
    Flag.SHARED: (
        "Another process used the GPU, and --force kept the point. Its energy is counted too.",
        "Treat the answer as one for both programs together, or measure when the GPU is free.",
    ),
    Flag.UNUSED: (
        "The GPU ran nothing, so this is its idle power.",
        "Check that the job uses this GPU; --gpus selects the ones that it does.",
    ),
    Flag.IMPRECISE: (
        "Too little was measured for the precision that was asked.",
        "Raise --max-time (or --repeat for `measure`), or ask for less with --precision.",
    ),
    Flag.INTEGRATED: (
        "There was no usable energy counter, so power readings were integrated.",
        "Prefer long measurements: power readings can miss short bursts.",
    ),
    Flag.NO_POWER_SENSOR: (
        "The GPU reports neither energy nor power, so only time was measured.",
        "Measure on the host or the whole board; vGPU guests and MIG slices have no sensor.",
    ),
    Flag.SETTING_LAPSED: (
        "The GPU was back at its default for part of the time.",
        "The run's notes say why. If the machine is only slow, give a longer --lease.",
    ),
    Flag.IDLE_GPU: (
        "The job left this GPU idle, so it stayed at its default and is no part of the answer.",
        "Name the GPUs that the job uses with --gpus, and the others are free for other work.",
    ),
    Flag.JOB_UNSTEADY: (
        "The job's own speed or power changed during the trial, and the GPU did not heat up.",
        "Mark its phases with wattsweep.phase(), or give it a larger --max-time.",
    ),
    Flag.SENSOR_GAP: (
        "The sensors were not read for part of the time. An energy counter goes on counting, but "
        "clocks and temperature are unknown there.",
        "The run's notes say for how long. If it happens again, run `wattsweep doctor`.",
    ),
}
