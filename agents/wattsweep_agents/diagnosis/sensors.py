"""Which sensors a GPU has, and what that means for a measurement."""

from wattsweep_agents.diagnosis.finding import Finding, Severity, ok, warning
from wattsweep_agents.sampling.probe import SensorProfile
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.reading import Reading, Throttle

_THERMAL = Throttle.SW_THERMAL | Throttle.HW_THERMAL


def check_sensors(gpu: GpuInfo, profile: SensorProfile, reading: Reading) -> list[Finding]:
    if not (profile.period_s or profile.has_instant_power or profile.has_average_power):
        detail = "Neither energy nor power can be read, so only time can be measured."
        fix = "Update the driver, or use a GPU that is not virtual."
        return [Finding("power sensor", Severity.PROBLEM, detail, fix), _slowdown(reading)]
    return [_counter(profile), _power(gpu, profile), _slowdown(reading)]


def _counter(profile: SensorProfile) -> Finding:
    if profile.period_s is None:
        return warning(
            "energy counter",
            "None that advances, or none for the GPU alone. Energy is integrated from power "
            "readings, which is less exact.",
            "Measure work that lasts several seconds.",
        )
    period_ms = profile.period_s * 1000
    return ok("energy counter", f"ticks about every {round(period_ms, -(period_ms > 50)):.0f} ms")


def _power(gpu: GpuInfo, profile: SensorProfile) -> Finding:
    offered = {"instant": profile.has_instant_power, "1 s average": profile.has_average_power}
    kinds = " and ".join(kind for kind, present in offered.items() if present)
    if not kinds:
        detail = "None, so nothing checks the energy counter."
        return warning("power sensor", detail, "Update the driver.")
    if gpu.power_scope != "gpu":
        return warning(
            "power sensor",
            "Only the whole module can be read, so power and energy include its CPU.",
            "Keep the CPU's load the same between the runs that you compare.",
        )
    return ok("power sensor", kinds)


def _slowdown(reading: Reading) -> Finding:
    check, reasons = "throttling", reading.throttle_reasons
    if reasons is None:
        detail = "The driver gives no reasons, so a slowdown shows only in the achieved clock."
        return warning(check, detail, "Update the driver.")
    if reasons & _THERMAL:
        return warning(check, "The GPU is slowed by heat now.", "Check its cooling.")
    if reasons & (Throttle.POWER_BRAKE | Throttle.HW_SLOWDOWN):
        return warning(check, "The hardware is slowing the GPU now.", "Check its power supply.")
    return ok(check, "at its power limit" if reasons & Throttle.POWER_CAP else "none")
