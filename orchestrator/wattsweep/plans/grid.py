"""The settings that a plan's axes stand for on one GPU."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import product

from wattsweep.plans.plan import Plan
from wattsweep.plans.site_locks import Lock, above_lock_notes, under_lock
from wattsweep_core.errors import InputError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.quantities import parse_clock_mhz, parse_power_w
from wattsweep_core.setting import DEFAULT, Knob, Setting

_POWER_STEP_W = 25
_MOST_IN_A_RANGE = 10_000


@dataclass(frozen=True)
class Offer:
    """The values that a knob can take: those listed, or with `continuous` any between them."""

    knob: Knob
    values: Sequence[float]  # ascending
    owner: str  # who offers them, for messages
    continuous: bool = False
    top: float | None = None  # what `max` means, if not the last value

    def nearest(self, value: float) -> float:
        if self.continuous:
            return round(value, 3)
        return min(self.values, key=lambda offered: (abs(offered - value), offered))

    def covers(self, value: float) -> bool:
        return self.values[0] <= value <= self.values[-1]

    @property
    def range_text(self) -> str:
        low, high = self.values[0], self.values[-1]
        return f"{'only' if low == high else f'{low:g} to'} {high:g} {self.knob.unit}"


@dataclass
class AxisValues:
    values: list[float] = field(default_factory=list)
    snapped: list[tuple[float, float]] = field(default_factory=list)  # (asked for, used)
    outside: list[float] = field(default_factory=list)  # asked for, and beyond the offer


def axis_values(text: str, offer: Offer) -> AxisValues:
    """Entries are joined by commas: a value, min, max, all, LOW:HIGH or LOW:HIGH:COUNT."""
    _refuse_thousands(text, offer.knob)
    result = AxisValues()
    for entry in re.split(r"[,;]", text):
        parts = ["min", "max"] if entry.strip().lower() == "all" else entry.split(":")
        if len(parts) > 3:
            raise _malformed(entry, offer.knob)
        ends = [_value(part, offer) for part in parts[:2]]
        result.outside += [end for end in ends if not offer.covers(end)]
        if len(parts) > 1:
            result.values += _range(entry, ends, parts[2:], offer)
        elif offer.covers(ends[0]):
            result.values.append(used := offer.nearest(ends[0]))
            if abs(used - ends[0]) > 1e-6:
                result.snapped.append((ends[0], used))
    result.values = sorted(set(result.values))
    return result


def out_of_range(value: float, offer: Offer) -> InputError:
    knob = offer.knob
    return InputError(
        f"{knob.flag} {value:g} is out of range: {offer.owner} offers {offer.range_text}.",
        f"Choose a {knob.noun} in that range, or write min or max.",
    )


def _value(text: str, offer: Offer) -> float:
    word = text.strip().lower()
    if word in ("min", "max"):
        return offer.values[0] if word == "min" else offer.top or offer.values[-1]
    parse = parse_power_w if offer.knob is Knob.POWER else parse_clock_mhz
    try:
        return round(parse(text, offer.knob.flag), 6)
    except InputError:
        raise _malformed(text, offer.knob) from None


def _range(entry: str, ends: list[float], count_text: list[str], offer: Offer) -> list[float]:
    low, high = sorted(ends)
    if not count_text:
        if not offer.continuous:
            return [value for value in offer.values if low <= value <= high]
        low, high = max(low, offer.values[0]), min(high, offer.values[-1])
        return [*range(round(low), round(high), _POWER_STEP_W), high]
    if not re.fullmatch(r"\s*0*[1-9][0-9]{0,8}\s*", count_text[0]):
        raise _malformed(entry, offer.knob)
    count = int(count_text[0])
    if count > _MOST_IN_A_RANGE:
        raise InputError(
            f"{offer.knob.flag} {entry.strip()} asks for {count} values.",
            f"The last part of a range is a count, of at most {_MOST_IN_A_RANGE}.",
        )
    # With one value the top of the range is the more useful end.
    shares = [1 - step / max(count - 1, 1) for step in range(count)]
    if offer.continuous:
        return [min(max(round(low + share * (high - low)), low), high) for share in shares]
    inside = [value for value in offer.values if low <= value <= high]
    return [inside[round(share * (len(inside) - 1))] for share in shares if inside]


def _refuse_thousands(text: str, knob: Knob) -> None:
    """1,200 is far more likely one number than a request for 1 and for 200."""
    if match := re.search(r"(?<![\d.:])[1-9],\d{3}(?!\d)", text):
        raise InputError(
            f"{knob.flag} {text} is ambiguous, because commas separate values.",
            f"Write {match[0].replace(',', '')} without a comma.",
        )


def _malformed(entry: str, knob: Knob) -> InputError:
    example = "300,400 or 200:max:6" if knob is Knob.POWER else "900,1200 or 600:max:12"
    return InputError(
        f"{knob.flag} cannot be {entry.strip()!r}.",
        f"Write values or LOW:HIGH:COUNT, like {example}; min, max and all work too.",
    )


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
    return Grid(DEFAULT, tuple(s for s in settings if s != DEFAULT), tuple(dict.fromkeys(notes)))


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
