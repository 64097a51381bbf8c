"""What can follow -w."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, overload

from wattsweep_core.errors import InputError
from wattsweep_core.specs import KernelSpec
from wattsweep_core.work import Work
from wattsweep_workloads import catalogue, registry
from wattsweep_workloads.hardware import TYPICAL


@dataclass(frozen=True)
class ParameterInfo:
    name: str
    summary: str
    accepted: str
    value: str | int  # as given, or else the default


@dataclass(frozen=True)
class WorkloadInfo:
    """Sizes, `work` (of one iteration) and `memory_bytes` are as stated for an A100 of 40 GB."""

    name: str
    kind: str
    summary: str
    parameters: tuple[ParameterInfo, ...]
    work: Work
    memory_bytes: int


@dataclass(frozen=True)
class SuiteInfo:
    name: str
    summary: str
    workloads: tuple[str, ...]


@dataclass(frozen=True)
class Catalogue:
    workloads: tuple[WorkloadInfo, ...]
    suites: tuple[SuiteInfo, ...] = ()
    broken_plug_ins: tuple[str, ...] = ()  # why each could not be loaded


@overload
def list_workloads(
    names: str | Sequence[str] = (), *, source: Literal[False] = False
) -> Catalogue: ...
@overload
def list_workloads(names: str | Sequence[str] = (), *, source: Literal[True]) -> str: ...
def list_workloads(names: str | Sequence[str] = (), *, source: bool = False) -> Catalogue | str:
    """Describe every workload and suite, or only those in `names`, written as after -w.

    With `source`, return the CUDA source of the one workload that is named. It needs no GPU, and
    runs no code from a user's file.
    """
    if source:
        return workload_source(names if isinstance(names, str) else ",".join(names))
    if names:
        specs = catalogue.resolve([names] if isinstance(names, str) else names)
        return Catalogue(tuple(_describe(spec) for spec in specs))
    workloads, broken = [], []
    for name in [*registry.built_in(), *registry.plug_ins()]:
        try:
            workloads.append(_describe(KernelSpec(name)))
        except InputError as error:
            broken.append(str(error))
    suites = (
        SuiteInfo(name, suite.summary, tuple(spec.name for spec in catalogue.resolve([name])))
        for name, suite in registry.suites().items()
    )
    return Catalogue(tuple(workloads), tuple(suites), tuple(broken))


def workload_source(name: str) -> str:
    """The CUDA source of one workload, complete in itself. Needs no GPU."""
    if not name:
        raise InputError("--source needs a workload.", "Try `wattsweep workloads stream --source`.")
    first, *others = catalogue.resolve([name])
    if others:
        raise InputError(
            f"{name} is {len(others) + 1} workloads, each with its own source.",
            f"Name one, such as {first.name}.",
        )
    return catalogue.source_of(first)


def _describe(spec: KernelSpec) -> WorkloadInfo:
    workload = catalogue.instantiate(spec, TYPICAL)
    parameters = tuple(
        ParameterInfo(key, p.summary, p.accepted, getattr(workload, key))
        for key, p in workload.parameters().items()
    )
    if spec.file_text is not None:
        kind, summary = "file", "Your own workload."
    else:
        kinds = (c.kind for c in registry.COLLECTIONS if type(workload) in c.workloads)
        kind, summary = next(kinds, "plug-in"), (workload.__doc__ or "").strip().partition("\n")[0]
    return WorkloadInfo(
        spec.name, kind, summary, parameters, workload.work(), workload.memory_bytes()
    )
