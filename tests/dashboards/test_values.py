"""The numbers that the panels show, on a real Prometheus that is loaded with two hours of history.

Each node has a story of its own. The series are the exporters' own, made in virtual time.
"""

import re
import time
from collections import defaultdict

import pytest

from tests.dashboards.prometheus import BOARDS, started_prometheus
from tests.support.scraping import promtool
from wattsweep_agents.exporter.owners import owner_families
from wattsweep_agents.exporter.series import Alteration, GpuState, Sensed, gpu_families
from wattsweep_agents.owners.accounts import BoardAccounts, Look
from wattsweep_agents.owners.owner import NOBODY, Activity, Kind, Owner, Use
from wattsweep_core.gpu import GpuInfo, Source
from wattsweep_core.reading import Reading

pytestmark = pytest.mark.slow

SCRAPE_S, HOUR_S, END_S = 15, 3600, 7200  # the panels show the second hour
EPOCH_S = (time.time() // END_S - 3) * END_S
BUSY, IDLE = Activity.BUSY, Activity.IDLE
OLD, LONG, SHORT = (Owner(Kind.JOB, job, "physics", "alice") for job in ("1", "2", "3"))
HOARD = Owner(Kind.JOB, "4", "biology", "bob")
CHAT, EMBED = (Owner(Kind.POD, pod_namespace=space, pod_name="p") for space in ("chat", "embed"))

# Until when, watts, shares and activity.
RESTING = [(END_S, 70, {NOBODY: 1}, IDLE)]
JOBS = [
    (3000, 500, {OLD: 1}, BUSY),
    (4500, 400, {LONG: 1}, BUSY),
    (4802, 70, {NOBODY: 1}, IDLE),
    (4812, 600, {SHORT: 1}, BUSY),  # between two scrapes
    (5400, 70, {NOBODY: 1}, IDLE),
    (6000, 300, {HOARD: 1}, BUSY),
    (END_S, 100, {HOARD: 1}, IDLE),
]
SHARED = [(5400, 400, {CHAT: 0.75, EMBED: 0.25}, BUSY), (END_S, 80, {CHAT: 1}, IDLE)]


def at(story, time_s):
    return next(part for part in story if time_s <= part[0])


def counter_j(story, time_s, loaded_s):
    """`loaded_s` is when the driver was loaded. Before 0, the GPU drew 300 W."""
    total_j, start_s = max(-loaded_s, 0) * 300, max(loaded_s, 0)
    for until_s, power_w, *_ in story:
        total_j += power_w * max(min(until_s, time_s) - start_s, 0)
        start_s = max(start_s, until_s)
    return total_j


class History:
    def __init__(self):
        self.lines = defaultdict(list)

    def add(self, name, labels, value, time_s):
        pairs = ",".join(f'{key}="{text}"' for key, text in labels.items() if text)
        self.lines[f"{name}{{{pairs}}}"].append(f"{value} {EPOCH_S + time_s}")

    def export(self, instance, gpu, story, span_s=(0, END_S), *, owners=False, loaded_s=-1e6):
        board = BoardAccounts()
        for time_s in range(span_s[0], span_s[1] + 1):
            _, power_w, shares, activity = at(story, time_s)
            sensed = Sensed(Reading(power_w), counter_j(story, time_s, loaded_s))
            if owners:
                use = Use(shares, activity)
                board.add(
                    Look(time_s + span_s[0] / 1e4, sensed.energy_counter_j, sensed.reading, use)
                )
            if (time_s - span_s[0]) % SCRAPE_S == 0 or time_s == span_s[1]:
                families = gpu_families([GpuState(gpu, sensed, Alteration())])
                families += owner_families([gpu], {gpu.uuid: board}, time_s, EPOCH_S)
                for sample in (sample for family in families for sample in family.samples):
                    labels = {**sample.labels, "job": "wattsweep", "instance": instance}
                    self.add(sample.name, labels, sample.value, time_s)

    def govern(self, instance, power_w, started_s, state, is_met):
        labels = {"node": "g", "source": "nvml", "server": "127.0.0.1:8000", "instance": instance}
        for time_s in range(0, END_S + 1, SCRAPE_S):
            age_s = time_s - started_s if time_s >= started_s else time_s
            target = {"target": "ttft:p99=1s"}
            for name, more, value in (
                ("energy_joules_total", {}, power_w * age_s),
                ("requests_total", {}, 2 * age_s),
                ("work_total", {}, 500 * age_s),
                *(("state", {"state": each}, int(each == state)) for each in ("saving", "stale")),
                ("state_seconds_total", {"state": state}, age_s),
                ("target_met", target, int(is_met)),
                *((f"{kind}_seconds", target, 1) for kind in ("latency", "latency_limit")),
                ("default_latency_seconds", target, 0.5),
                *((f"saving{end}_ratio", {}, 0.2) for end in ("", "_low", "_high")),
                ("requested_core_clock_hertz", {}, 9e8),
                ("requested_power_limit_watts", {}, 300),
                ("waiting_requests", {}, 0),
            ):
                self.add(f"wattsweep_govern_{name}", labels | more, value, time_s)

    def text(self):
        rows = (f"{series} {row}" for series, rows in sorted(self.lines.items()) for row in rows)
        return "\n".join([*rows, "# EOF\n"])


def gpu(node, name, index=0, source=Source.NVML):
    return GpuInfo(f"GPU-{name:0<8}-1234", index, "H100", node, source)


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    past = History()
    # The agent's pod has the second GPU, and calls it 0. A run knows the node by another name.
    past.export("monitor", gpu("twice", "a", 0), RESTING)
    past.export("monitor", gpu("twice", "b", 1), RESTING)
    past.export("agent", gpu("twice", "b", 0), RESTING, (7, END_S))
    past.export("run", gpu("twice.example", "b", 0), RESTING, (5003, END_S))
    # For two minutes there is no pod, and the new one has another host name.
    past.export("old", gpu("replaced-1", "c"), RESTING, (0, 5340))
    past.export("new", gpu("replaced-2", "c"), RESTING, (5460, END_S))
    past.export("monitor", gpu("rebooted", "d"), RESTING, (0, 5400))
    past.export("monitor", gpu("rebooted", "d"), RESTING, (5415, END_S), loaded_s=5400)
    for node in ("sim-1", "sim-2"):
        past.export(node, gpu(node, "same", source=Source.SIMULATED), RESTING)
    # The monitor restarts in the middle of a job, at the same address.
    past.export("slurm", gpu("slurm", "e"), JOBS, (0, 4200), owners=True)
    past.export("slurm", gpu("slurm", "e"), JOBS, (4201, END_S), owners=True)
    past.export("kube", gpu("kube", "f"), SHARED, owners=True)
    for instance, start_s in (("one", 0), ("two", 8)):
        past.export(instance, gpu("doubled", "g"), SHARED, (start_s, END_S), owners=True)
    past.govern("first", 300, 0, "saving", True)
    past.govern("second", 500, 5400, "stale", False)

    folder = tmp_path_factory.mktemp("history")
    (folder / "history.txt").write_text(past.text())
    promtool("tsdb", "create-blocks-from", "openmetrics", folder / "history.txt", folder / "data")
    with started_prometheus(folder, {}) as server:
        yield server


def shown(prometheus, board, title, node, **variables):
    """Each value of the panel, by its legend."""
    (panel,) = (panel for panel in BOARDS[board]["panels"] if panel["title"] == title)
    times = {"__range": "3600s", "__interval": "15s", "__rate_interval": "60s"}
    chosen = {"node": node, "gpu": ".*", "governor": ".*", **times, **variables}
    found = [
        (re.sub(r"\{\{(\w+)\}\}", lambda m, own=labels: own[m[1]], target["legendFormat"]), value)
        for target in panel["targets"]
        for labels, value in prometheus.series(target, chosen, EPOCH_S + END_S)
    ]
    assert len(dict(found)) == len(found), "two lines have one legend"
    return dict(found)


def kwh(joules):
    if isinstance(joules, dict):
        return {f"{name} (nvml)": kwh(own)["nvml"] for name, own in joules.items()}
    return {"nvml": pytest.approx(joules / 3.6e6, rel=0.01)}


@pytest.mark.parametrize("node", ["twice", "twice.*"])
def test_a_gpu_with_two_indices_or_node_names_counts_once(prometheus, node):
    assert shown(prometheus, "fleet", "GPUs", node) == {"nvml": 2}
    assert shown(prometheus, "fleet", "Power", node) == {"nvml": 140}
    assert shown(prometheus, "fleet", "Energy in this time range", node) == kwh(140 * HOUR_S)


def test_such_a_gpu_has_one_line_and_one_value(prometheus):
    assert shown(prometheus, "fleet", "Power by node", "twice") == {"twice (nvml)": 140}
    assert shown(prometheus, "sweep", "Power", "twice") == {
        "twice GPU-a0000000 (nvml)": 70,
        "twice GPU-b0000000 (nvml)": 70,
    }
    assert shown(
        prometheus, "gpu", "Energy in this time range", "twice", gpu=gpu("", "b").uuid
    ) == kwh(70 * HOUR_S)


@pytest.mark.parametrize("node", ["replaced.*", "rebooted"])
def test_energy_is_whole_across_a_new_pod_and_a_reset_counter(prometheus, node):
    assert shown(prometheus, "fleet", "Energy in this time range", node) == kwh(70 * HOUR_S)


def test_simulated_gpus_of_two_nodes_are_two(prometheus):
    assert shown(prometheus, "fleet", "Power", "sim.*|twice") == {"simulated": 140, "nvml": 140}


def test_energy_by_job(prometheus):
    def panel(title):
        return shown(prometheus, "owners", title, "slurm")

    jobs_j = {"2 alice": 400 * 900, "4 bob": 300 * 600 + 100 * 1200, "3 alice": 600 * 10}
    assert list(panel("Energy by job").items()) == list(kwh(jobs_j).items())
    assert panel("Allocated but idle, by job") == kwh({"4 bob": 100 * 1200})
    assert panel("Energy by user") == kwh({"alice": 366_000, "bob": 300_000})
    assert panel("Energy by account") == kwh({"physics": 366_000, "biology": 300_000})
    assert panel("Allocated") == kwh(666_000)
    assert panel("Of that, idle") == kwh(120_000)
    assert panel("Unallocated") == kwh(70 * 890)
    assert panel("Energy in this time range") == kwh(666_000 + 70 * 890)
    assert panel("Owner unknown") == panel("Energy by namespace") == {}
    assert panel("GPUs allocated but idle now") == {"nvml": 1}
    assert panel("Power by job") == {"4 (nvml)": 100}


@pytest.mark.parametrize("node", ["kube", "doubled"])
def test_a_shared_gpu_counts_once_even_with_two_monitors(prometheus, node):
    def panel(title):
        return shown(prometheus, "owners", title, node)

    assert panel("Energy by namespace") == kwh({"chat": 380 * 1800, "embed": 100 * 1800})
    assert panel("Energy by pod") == kwh({"chat/p": 380 * 1800, "embed/p": 100 * 1800})
    assert panel("Allocated but idle, by namespace") == kwh({"chat": 80 * 1800})
    assert panel("Allocated but idle, by pod") == kwh({"chat/p": 80 * 1800})
    assert panel("Allocated") == kwh(480 * 1800)
    assert panel("Power by namespace") == {"chat (nvml)": 80}


def test_two_governed_servers_of_which_one_restarted(prometheus):
    def panel(title):
        return shown(prometheus, "govern", title, "g")

    assert panel("Servers") == {"nvml": 2}
    assert panel("Targets missed") == panel("Stale or at fault") == {"nvml": 1}
    assert panel("Energy in this time range") == kwh(800 * HOUR_S)
    assert panel("Per request") == {"nvml": pytest.approx(200, rel=0.01)}
    assert panel("Per token") == {"nvml": pytest.approx(0.8, rel=0.01)}
    assert panel("Energy per token") == pytest.approx({"first (nvml)": 0.6, "second (nvml)": 1})
    assert panel("Servers by state") == pytest.approx({"saving (nvml)": 1, "stale (nvml)": 1})
    for each in BOARDS["govern"]["panels"]:
        assert len(panel(each["title"])) >= len(each["targets"])
