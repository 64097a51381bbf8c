"""Recommendations as text to paste into a shell, a Slurm script or a site config."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from wattsweep_analysis.curves import Curve
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.recommendation import wording
from wattsweep_analysis.recommendation.result import (
    PROVENANCE,
    Recommendation,
    Recommendations,
    Verdict,
)
from wattsweep_core.errors import InputError
from wattsweep_core.gpu import Source
from wattsweep_core.plain import to_plain
from wattsweep_core.setting import Knob
from wattsweep_core.text import printable

_BRIEF_FIELDS = (
    *("workload", "gpu_model", *Knob, "energy_saving", "slowdown", "verdict", "source"),
    *("reason", "confirmed", "covers", "needed_budget_s", "phases", "latencies_s", "notes"),
    *("gpu_energy_saving", "node_energy_saving"),
)


def nvidia_smi_script(result: Recommendations) -> str:
    return _script(result, _nvidia_smi_lines)


def slurm_script(result: Recommendations) -> str:
    return _script(result, _slurm_lines)


def profile_toml(result: Recommendations, name: str | None = None) -> str:
    """Sections to append to site.toml. Without `name`, each profile is named after its workload."""
    headers = set()

    def lines_for(answer: Recommendation, curve: Curve) -> Iterator[str]:
        words = re.findall(r"[A-Za-z0-9]+", answer.workload)
        model = json.dumps(printable(answer.gpu_model or "MODEL"), ensure_ascii=False)
        header = f"[profiles.{name or '-'.join(words)[:64] or 'tuned'}.{model}]"
        if header in headers:
            raise InputError(
                f"Several recommendations would be {header}, which holds one setting.",
                "Choose one workload with -w.",
            )
        headers.add(header)
        setting = curve.to_apply(answer.setting)
        lines = [header, *(f"{knob} = {setting.get(knob):g}" for knob in setting.knobs)]
        if answer.source is Source.SIMULATED:
            yield _comment("It is commented out, since it says nothing about a real GPU.")
            yield from map(_comment, lines)
            return
        if not answer.gpu_model:
            yield _comment("Replace MODEL with a word of the GPU's name, such as H100.")
        yield from lines

    return "\n" + _script(result, lines_for)  # the file may lack its last line end


def settings_document(result: Recommendations) -> dict[str, Any]:
    """The settings alone, for a script to read."""
    return {
        "recommendations": [
            {str(name): to_plain(getattr(answer, name)) for name in _BRIEF_FIELDS}
            for answer in result.recommendations
        ],
        "provenance": result.provenance,
        "yearly": to_plain(result.yearly),
    }


def _comment(text: str) -> str:
    """Names come from files, and a line break in one must not become a command."""
    return "# " + printable(text)


def _script(
    result: Recommendations, lines_for: Callable[[Recommendation, Curve], Iterator[str]]
) -> str:
    blocks = []
    if len(result.recommendations) > 1:
        blocks.append([_comment("A GPU holds one setting at a time: paste one block (see -w).")])
    for answer, curve in zip(result.recommendations, result.curves, strict=True):
        block = [_comment(line) for line in _summary(answer, result.goal)]
        if not answer.source.is_measured:
            block.append(_comment(f"The data is {PROVENANCE[answer.source]}."))
        block += [_comment(f"{caution.flag}: {caution.meaning}") for caution in answer.flags]
        if answer.verdict is Verdict.CHANGE:
            block += lines_for(answer, curve)
        blocks.append(block)
    if result.yearly and result.yearly.energy_kwh:
        assumed = f"Assumed: {result.yearly.assumptions}."
        blocks.append([_comment(f"{result.yearly}."), _comment(assumed)])
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"


def _summary(answer: Recommendation, goal: Goal) -> Iterator[str]:
    name = answer.workload + (f" on {answer.gpu_model}" if answer.gpu_model else "")
    if answer.verdict is Verdict.CHANGE:
        time = "" if answer.slowdown is None else f", time {answer.slowdown:+z.1%}"
        yield f"{name}: saves {answer.energy_saving:.1%} of energy{time}, against {answer.default}."
        if answer.node_energy_saving is not None:
            yield (
                f"The GPUs save {answer.gpu_energy_saving:.1%}, and the node "
                f"{answer.node_energy_saving:.1%} ({wording.host_of(answer)})."
            )
    else:
        why = "inconclusive, so " if answer.verdict is Verdict.INCONCLUSIVE else ""
        yield f"{name}: {why}change nothing. {wording.full_reason(answer)}"
    yield from (f"{latency.name}: {latency}." for latency in wording.latencies_of(answer, goal))
    for phase in answer.phases:
        if phase.own_setting is not None and answer.verdict is Verdict.CHANGE:
            yield (
                f"The figures assume {phase.own_setting} during the phase {phase.name}, "
                "which only `wattsweep run --from RUN` can apply."
            )
    if answer.is_unconfirmed:
        yield wording.UNCONFIRMED
    yield from wording.caveats_of(answer)


def _nvidia_smi_lines(answer: Recommendation, curve: Curve) -> Iterator[str]:
    command = "sudo nvidia-smi"
    plain_uuids = all(uuid.replace("-", "").isalnum() for uuid in curve.gpu_uuids)
    if answer.source.is_measured and curve.gpu_uuids and plain_uuids and len(curve.nodes) <= 1:
        command += f" -i {','.join(curve.gpu_uuids)}"
    else:
        yield _comment("This sets every GPU of the node; add -i INDEX to choose.")
    setting, undo = curve.to_apply(answer.setting), []
    for knob, name in ((Knob.CORE, "gpu"), (Knob.MEM, "memory")):
        if clock_mhz := setting.get(knob):
            yield f"{command} --lock-{name}-clocks={clock_mhz:g},{clock_mhz:g}"
            undo.append(f"{command} --reset-{name}-clocks")
    if limit_w := setting.power_limit_w:
        found = curve.default if answer.source.is_measured else None
        found_w = found.enforced_power_limit_w if found else None
        if found_w is None:
            yield "nvidia-smi --query-gpu=index,power.limit --format=csv"
        yield f"{command} --power-limit={limit_w:g}"
        undo.append(f"{command} --power-limit={f'{found_w:g}' if found_w else 'WATTS_SHOWN_ABOVE'}")
    if setting.core_mhz or setting.mem_mhz:
        yield _comment("A later run erases such a lock, but keeps one of `wattsweep apply`.")
    yield _comment("It outlasts the job. To undo it:")
    yield from (_comment(f"  {line}") for line in undo)


def _slurm_lines(answer: Recommendation, curve: Curve) -> Iterator[str]:
    setting = curve.to_apply(answer.setting)
    flags = " ".join(f"{knob.flag} {setting.get(knob):g}" for knob in setting.knobs)
    yield _comment("In the batch script. It sets only the job's GPUs, and puts them back. The node")
    yield _comment("must run `wattsweep daemon`, or else the line needs sudo.")
    yield f"wattsweep run {flags} -- COMMAND"
    yield _comment("For several nodes, put `srun --ntasks-per-node=1` before it.")
    yield _comment("Or have the site add `--emit profile=NAME` to its config, and submit with")
    yield _comment("--comment=wattsweep=NAME. That needs wattsweep's prolog, but no daemon.")
    if setting.power_limit_w is None:
        clocks = ",".join(
            f"{prefix}{clock_mhz:g}"
            for knob, prefix in ((Knob.CORE, ""), (Knob.MEM, "memory="))
            if (clock_mhz := setting.get(knob))
        )
        yield _comment(f"Or use `srun --gpu-freq={clocks} COMMAND`. It needs Slurm's NVML plug-in,")
        yield _comment("and Slurm 26.05 or a driver that still takes application clocks.")
