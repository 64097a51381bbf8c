"""Who uses the energy: jobs, pods and users, and what they hold without using it."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from dashboards.generator.frame import gpu_variables, new_board
from dashboards.generator.panels import bars, graph, number, origin_banner
from dashboards.generator.queries import CHOSEN_GPUS as GPUS
from dashboards.generator.queries import JOULES_PER_KWH

_ACCOUNT = (
    "uuid, source, kind, slurm_job, slurm_account, user, pod_namespace, pod_name, activity, since"
)
_ALLOCATED = 'kind=~"job|pod|user"'
_IDLE = 'activity="idle"'
_JOBS, _PODS = 'kind="job"', 'kind="pod"'
_ENERGY = "owner_energy_joules_total"
_OFF = "Start the monitors with --owners"


def _charged_j(matchers: str = "") -> str:
    """Each series rises from 0 and is never reset, so one that is new counts in full."""
    series = GPUS.series(_ENERGY, matchers)
    last = f"max by ({_ACCOUNT}) (max_over_time({series}[$__range]))"
    before = f"max by ({_ACCOUNT}) (max_over_time({series}[1h] offset $__range))"
    return f"({last} - {before} or {last})"


def _energy_kwh(by: str, *matchers: str) -> str:
    """Where two monitors keep accounts of one board, their sum is scaled down to the board's."""
    charged = f"sum by (uuid, source) ({_charged_j()})"
    excess = f"({charged} / {GPUS.energy_j()} > 1.02 or {charged} ^ 0)"
    own = f"{_charged_j(', '.join(matchers))} / on (uuid, source) group_left () {excess}"
    return f"sum by ({by}) ({own}) / {JOULES_PER_KWH}"


def _now(name: str, by: str, *matchers: str) -> str:
    """From one monitor for each board, since two may disagree for a moment."""
    monitors = f"group by (uuid, job, instance) ({GPUS.series('owner_info')})"
    series = GPUS.series(name, ", ".join(matchers))
    return f"sum by ({by}) ({series} and on (uuid, job, instance) topk by (uuid) (1, {monitors}))"


def board() -> Dashboard:
    def total(title: str, *matchers: str):
        return number(title, _energy_kwh("source", *matchers), "kwatth").no_value("None")

    def ranking(title: str, name: str, by: str, *matchers: str):
        expr = f"sort_desc(topk(15, {_energy_kwh(f'{by}, source', *matchers)} > 0))"
        return bars(title, "kwatth", f"{name} ({{{{source}}}})", expr).no_value("None")

    def power(title: str, label: str, matchers: str):
        expr = f"topk(15, {_now('owner_power_watts', f'{label}, source', matchers)})"
        return graph(title, "watt", {f"{{{{{label}}}}} ({{{{source}}}})": expr}).no_value("None")

    job = ("{{slurm_job}} {{user}}", "slurm_job, user", _JOBS)
    namespace = ("{{pod_namespace}}", "pod_namespace", _PODS)
    pod = ("{{pod_namespace}}/{{pod_name}}", "pod_namespace, pod_name", _PODS)
    idle_now = _now("owner_share_ratio", "source", _ALLOCATED, _IDLE)
    panels = [
        origin_banner(GPUS),
        number("Energy in this time range", GPUS.energy_kwh(), "kwatth"),
        total("Allocated", _ALLOCATED).no_value(f"None. {_OFF}"),
        total("Of that, idle", _ALLOCATED, _IDLE),
        total("Unallocated", 'kind="unallocated"'),
        total("Owner unknown", 'kind="unknown"'),
        number("GPUs allocated but idle now", idle_now).no_value("None"),
        ranking("Energy by job", *job),
        ranking("Allocated but idle, by job", *job, _IDLE),
        ranking("Energy by namespace", *namespace),
        ranking("Allocated but idle, by namespace", *namespace, _IDLE),
        ranking("Energy by pod", *pod),
        ranking("Allocated but idle, by pod", *pod, _IDLE),
        ranking("Energy by user", "{{user}}", "user", 'user!=""'),
        ranking("Energy by account", "{{slurm_account}}", "slurm_account", 'slurm_account!=""'),
        power("Power by job", "slurm_job", _JOBS),
        power("Power by namespace", "pod_namespace", _PODS),
    ]
    owners = new_board("owners", "jobs and pods", gpu_variables(), panels)
    return owners.time("now-24h", "now").refresh("5m")
