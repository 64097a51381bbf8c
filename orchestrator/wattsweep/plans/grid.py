"""The settings that a plan's axes stand for on one GPU."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import product

from wattsweep.plans.axes import AxisValues, Offer, axis_values, out_of_range
from wattsweep.plans.plan import Plan
from wattsweep.plans.site_locks import Lock, above_lock_notes, under_lock
from wattsweep_core.errors import InputError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.setting import AS_FOUND, Knob, Setting

MOST_POINTS = 5_000_000


@dataclass(frozen=True)
class Grid:
    default: Setting
    settings: tuple[Setting, ...]  # without the default
    notes: tuple[str, ...] = field(default=(), compare=False)


def check_size(points: int) -> None:
    if points > MOST_POINTS:
        raise InputError(
            f"The plan has {points:,} points, and the limit is {MOST_POINTS:,}.",
            "Use fewer values on an axis, or let `wattsweep tune` search.",
        )


def gpu_grid(plan: Plan, gpu: GpuInfo) -> Grid:
    notes: list[str] = []
    mem_offer = _clock_offer(Knob.MEM, gpu.mem_clocks_mhz, gpu.site_mem_lock_mhz, gpu)
    mems = _resolve(plan.mem, mem_offer, notes)
    limits_w = _power_limits_w(plan, gpu, notes)
    clock_pairs: list[tuple[int | None, int | None]] = []
    for mem in mems:
        mem_mhz = None if mem is None else int(mem)
        widest = _clock_offer(Knob.CORE, gpu.core_clocks_mhz(), gpu.site_core_lock_mhz, gpu)
        cores = _resolve(plan.core, widest, notes)
        # Memory that is left alone runs as fast as the site's lock lets it.
        running_mem_mhz = mem_mhz or int(mem_offer.top or 0)
        offered_mhz = gpu.core_clocks_mhz(running_mem_mhz)
        if plan.core is not None and offered_mhz != widest.values:
            narrow = _clock_offer(Knob.CORE, offered_mhz, gpu.site_core_lock_mhz, gpu)
            found = axis_values(plan.core, narrow)
            cores = list(found.values)
            notes += _snap_notes(found, narrow)
            if found.outside:
                notes.append(
                    f"At {running_mem_mhz} MHz memory, {gpu.model} offers {narrow.range_text} for "
                    "the core; clocks beyond that are left out."
                )
        clock_pairs += [(None if core is None else int(core), mem_mhz) for core in cores]
    check_size(len(clock_pairs) * len(limits_w))
    settings = [Setting(*pair, limit_w) for pair, limit_w in product(clock_pairs, limits_w)]
    if not settings:
        raise InputError(
            f"{gpu.model} supports none of these settings. {' '.join(notes)}".strip(),
            "`wattsweep doctor` lists its clocks.",
        )
    notes += above_lock_notes(settings, gpu)
    return Grid(AS_FOUND, tuple(s for s in settings if s != AS_FOUND), tuple(dict.fromkeys(notes)))


def _clock_offer(knob: Knob, clocks_mhz: Sequence[int], lock_mhz: Lock, gpu: GpuInfo) -> Offer:
    top_mhz = max(under_lock(clocks_mhz, lock_mhz), default=None)
    return Offer(knob, clocks_mhz, gpu.model, top=top_mhz)


def table_grid(
    plan: Plan, everything: Collection[Setting], own: Collection[Setting], default: Setting
) -> Grid:
    """One workload of a replayed table. A knob without an axis stays where its default is."""
    notes: list[str] = []
    wanted: dict[Knob, Sequence[float | None]] = {}
    for knob in Knob if plan.has_axes else ():
        offer = Offer(knob, sorted({v for s in everything if (v := s.get(knob))}), "the table")
        text = plan.axis(knob)
        wanted[knob] = [default.get(knob)] if text is None else _resolve(text, offer, notes)
    settings = [s for s in own if all(s.get(knob) in values for knob, values in wanted.items())]
    if wanted and len(settings) < len(list(product(*wanted.values()))):
        notes.append("Settings that the table lacks for a workload are left out.")
    chosen = () if plan.observe else sorted(set(settings) - {default}, key=lambda s: s.height)
    return Grid(default, tuple(chosen), tuple(notes))


def _resolve(text: str | None, offer: Offer, notes: list[str]) -> list[float | None]:
    if text is None:
        return [None]
    knob = offer.knob
    if not any(offer.values):  # an unknown memory clock is 0
        raise InputError(
            f"There is no {knob.noun} to choose from in {offer.owner}.", f"Drop {knob.flag}."
        )
    found = axis_values(text, offer)
    if found.outside:
        raise out_of_range(found.outside[0], offer)
    if not found.values:
        raise InputError(
            f"{knob.flag} {text} holds no {knob.noun} of {offer.owner}.", "Widen the range."
        )
    notes += _snap_notes(found, offer)
    return list(found.values)


def _snap_notes(found: AxisValues, offer: Offer) -> list[str]:
    knob = offer.knob
    return [
        f"{knob.flag} {asked:g} snaps to {used:g} {knob.unit}, the nearest in {offer.owner}."
        for asked, used in found.snapped
    ]


def _power_limits_w(plan: Plan, gpu: GpuInfo, notes: list[str]) -> list[float | None]:
    ceiling_w = None if plan.raise_power_limit else gpu.found_power_limit_w
    offer = Offer(Knob.POWER, gpu.power_limit_range_w or (), gpu.model, True, ceiling_w)
    limits_w = _resolve(plan.power, offer, notes)
    if ceiling_w is not None and (highest_w := max(w or 0.0 for w in limits_w)) > ceiling_w:
        raise InputError(
            f"--power {highest_w:g} is above the {ceiling_w:g} W that {gpu.label} is limited to.",
            "The site may rely on that limit. Stay below it, or pass --raise-power-limit.",
        )
    return [None if limit_w is None else float(limit_w) for limit_w in limits_w]
