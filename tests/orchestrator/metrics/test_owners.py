"""The owners' series and `top`, with a stand-in kubelet or with plain processes."""

import getpass
import os
import re
import tempfile
from pathlib import Path

import pytest

from tests.support.cli import run_cli, run_json
from tests.support.pod_resources import PodResources
from tests.support.scraping import Scrape, free_address, promtool
from tests.support.standin import StandIn
from tests.support.waiting import wait_until
from wattsweep.api.monitor import monitor
from wattsweep.api.top import top
from wattsweep_agents.owners import accountant
from wattsweep_core.errors import InputError, WattsweepError

DOCS = Path(__file__).parents[3] / "docs" / "metrics.md"


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    monkeypatch.setattr(accountant, "PERIOD_S", 0.1)
    with StandIn(tmp_path / "nvml", gpus=3, minor_shift=1).activate() as stand_in:
        yield stand_in


@pytest.fixture
def kubelet():
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,  # a socket's path must be short
        PodResources(Path(folder, "kubelet.sock")) as server,
    ):
        yield server


def watching(kubelet, **options):
    return monitor(listen="0", kubelet_socket=kubelet.socket, **options)


def shares(url):
    return {
        (int(s.labels["index"]), s.labels["pod_name"] or s.labels["kind"]): round(s.value, 3)
        for s in Scrape(url).samples
        if s.name == "wattsweep_gpu_owner_share_ratio"
    }


def address(page):
    return page.url.split("/")[2]


def test_owners_are_off_by_default_and_change_no_other_series(gpus, kubelet):
    kubelet.add("team/train", gpus.uuids[0])
    with monitor(listen="0") as plain, watching(kubelet) as full:
        before, after = Scrape(plain.url), Scrape(full.url)
    assert "owner" not in before.text
    assert [(s.name, s.labels) for s in after.samples if "owner" not in s.name] == [
        (s.name, s.labels) for s in before.samples
    ]
    assert after.value("gpu_owner_info", pod_namespace="team", pod_name="train", index="0") == 1
    assert promtool("check", "metrics", stdin=after.text) == ""
    assert after.names() <= set(re.findall(r"`wattsweep_(\w+)", DOCS.read_text()))


def test_each_way_to_name_a_device_and_to_share_a_board(gpus, kubelet):
    gpus.set(gpu=2, mig=True)
    kubelet.add("a/gke", "nvidia1")
    kubelet.add("a/one", f"{gpus.uuids[1]}::0", resource="nvidia.com/gpu.shared")
    kubelet.add("b/three", *(f"{gpus.uuids[1]}::{n}" for n in (1, 2, 3)))
    kubelet.add("a/small", gpus.slice_uuid(2, 1), resource="nvidia.com/mig-1g.10gb")
    kubelet.add("b/large", gpus.slice_uuid(2, 4), resource="nvidia.com/mig-4g.40gb")
    with watching(kubelet) as page:
        wait_until(lambda: Scrape(page.url).value("node_owners_known"))
        assert shares(page.url) == {
            (0, "gke"): 1,
            (1, "one"): 0.25,
            (1, "three"): 0.75,
            (2, "small"): 0.2,
            (2, "large"): 0.8,
        }
        assert sum(Scrape(page.url).values("gpu_owner_power_watts")) == pytest.approx(3 * 70)


@pytest.mark.parametrize(("minor_shift", "owner"), [(0, "dra"), (1, "unknown")])
def test_a_dra_device_is_placed_only_where_its_number_has_one_meaning(
    gpus, kubelet, minor_shift, owner
):
    gpus.set(minor_shift=minor_shift)
    kubelet.add("a/dra", "gpu-1", resource="gpu.nvidia.com")
    with watching(kubelet) as page:
        wait_until(lambda: shares(page.url).get((1, owner)) == 1)


def test_energy_is_split_into_idle_and_busy_and_outlasts_its_pod(gpus, kubelet):
    kubelet.add("team/train", gpus.uuids[0])
    with watching(kubelet) as page:

        def energy_j(**labels):
            return Scrape(page.url).value("gpu_owner_energy_joules_total", index="0", **labels) or 0

        wait_until(lambda: energy_j(pod_name="train", activity="idle") > 10)
        assert energy_j(activity="busy") == 0
        gpus.add_process(4242, loading=True)
        wait_until(lambda: energy_j(pod_name="train", activity="busy") > 100)
        kubelet.remove("team/train")
        wait_until(lambda: energy_j(kind="unallocated", activity="busy") > 100)
        assert Scrape(page.url).values("gpu_owner_info", pod_name="train") == []
        assert energy_j(pod_name="train", activity="busy") > 100


def test_while_the_kubelet_is_away_owners_are_unknown_and_not_unallocated(gpus, kubelet):
    kubelet.add("team/train", gpus.uuids[0])
    problems = []
    with watching(kubelet, on_problem=problems.append) as page:
        kubelet.__exit__()
        wait_until(lambda: {owner for _, owner in shares(page.url)} == {"unknown"})
        assert Scrape(page.url).value("node_owners_known") == 0
        assert "Some owners" in top(nodes=address(page)).problems[0]
        kubelet.__enter__()
        wait_until(lambda: (0, "train") in shares(page.url))
    assert str(kubelet.socket) in problems[0]


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["lost", "hung"])
def test_a_gpu_that_fails_does_not_stop_the_others_accounts(gpus, kubelet, fault, monkeypatch):
    monkeypatch.setattr(accountant, "_WAIT_S", 1.0)
    monkeypatch.setattr("wattsweep_agents.exporter.node.ANSWER_LIMIT_S", 1.0)
    with watching(kubelet) as page:

        def energy_j():
            return sum(Scrape(page.url).values("gpu_owner_energy_joules_total", index="1"))

        if fault == "lost":
            gpus.set(gpu=0, lost=True)
        else:
            gpus.hang("nvmlDeviceGetTotalEnergyConsumption", gpu=0)
        first_j = energy_j()
        wait_until(lambda: energy_j() > first_j + 100)
        gpus.heal()


def test_without_a_scheduler_a_process_stands_for_its_user(gpus):
    gpus.add_process(os.getpid(), loading=True)
    gpus.add_process(2**22 + 1, gpu=1)  # no process has this id, as the host's in a container
    rows = {row.name: row for row in top(owners="process", by="user", interval=0.3).rows}
    assert {name: row.gpu_uuids for name, row in rows.items()} == {
        getpass.getuser(): gpus.uuids[:1],
        "(unknown)": gpus.uuids[1:2],
        "(unallocated)": gpus.uuids[2:],
    }


def test_a_gpu_on_several_pages_counts_once_and_simulated_ones_stay_apart(gpus, kubelet):
    kubelet.add("team/train", *gpus.uuids[:2])
    with (
        monitor(listen="0", name="other") as plain,
        watching(kubelet) as full,
        watching(kubelet) as twin,
        monitor(listen="0", simulate="a100x2", name="s1") as first,
        monitor(listen="0", simulate="a100x2", name="s2") as second,
    ):
        wait_until(lambda: (0, "train") in shares(full.url))
        usage = top(by="namespace", nodes=list(map(address, (plain, full, twin, first, second))))
    assert {(row.name, row.source): row.gpus for row in usage.rows} == {
        ("team", "nvml"): 2,
        ("(unallocated)", "nvml"): 1,
        ("(unknown)", "simulated"): 4,
    }
    assert sum(row.power_w for row in usage.rows if row.source == "nvml") == pytest.approx(210)
    assert usage.problems == (
        "No owners are served for s1, s2. Start `monitor` there with --owners auto.",
    )


def test_updates_come_until_the_caller_has_enough(gpus, kubelet):
    def on_update(usage):
        kubelet.add("team/late", gpus.uuids[0])
        return any(row.name == "pod team/late" and row.energy_j for row in usage.rows)

    usage = top(kubelet_socket=kubelet.socket, interval=0.05, on_update=on_update)
    assert sorted(row.gpus for row in usage.rows) == [1, 2]


@pytest.mark.slow
def test_the_command_names_the_nodes_that_it_could_not_read(gpus, kubelet):
    kubelet.add("team/train\x1b[2J", gpus.uuids[0])
    with watching(kubelet) as page:
        down = free_address()
        done = run_cli("top", "--by", "pod", "--nodes", f"{address(page)},{down}", expect=3)
        assert run_json("top", "--nodes", address(page))["problems"] == []
    assert re.search(r"team/train \[2J +1 +1 +70.0 ", done.stdout)
    assert re.search(r"Total +3 +1 +210 ", done.stdout)
    assert f"Cannot read {down}: Connection refused" in done.stderr


@pytest.mark.parametrize("key", ["nodes", "prometheus"])
def test_a_cluster_of_which_nothing_answers_is_an_error(key):
    with pytest.raises(WattsweepError, match="Connection refused"):
        top(**{key: free_address()})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"by": "jobs"}, "Did you mean 'job'"),
        ({"owners": "slrum"}, "Did you mean 'slurm'"),
        ({"owners": "slurm", "kubelet_socket": "x"}, "no use"),
        ({"kubelet_socket": "/nowhere/kubelet.sock"}, "no kubelet socket"),
        ({"nodes": ""}, "not a node's address"),
        ({"nodes": "a/b"}, "not a node's address"),
        ({"nodes": "127.0.0.1", "gpus": "0"}, "this node's own"),
        ({"nodes": "127.0.0.1", "prometheus": "127.0.0.1"}, "Give one"),
        ({"prometheus": "ftp://127.0.0.1"}, "not an http"),
        ({"interval": 0}, "zero"),
    ],
)
def test_wrong_options(gpus, options, words):
    with pytest.raises(InputError, match=words):
        top(**options)
