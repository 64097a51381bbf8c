"""Two pods that run under the same user id are different owners."""

import pytest

from tests.support.standin import StandIn
from wattsweep_agents.backends import hardware
from wattsweep_agents.daemon import ownership
from wattsweep_agents.daemon.peer import Peer
from wattsweep_core.errors import GpuBusyError

PODS = ("0f3c1e9a-5b7d-4c21-9e0a-6d2b8f4a1c33", "7a1d4b20-93ce-4f6b-8a55-0c9e2d7b6f18")


def by_cgroupfs(pod, container):
    return f"4:memory:/kubepods/burstable/pod{pod}/{container}\n"


def by_systemd(pod, container):
    return f"0::/../../kubepods-pod{pod.replace('-', '_')}.slice/cri-containerd-{container}.scope\n"


@pytest.mark.parametrize("cgroup", [by_cgroupfs, by_systemd])
def test_a_sidecar_may_set_its_pods_gpu_and_another_pod_may_not(tmp_path, monkeypatch, cgroup):
    server, sidecar, stranger = 4_000_001, 4_000_002, 4_000_003
    for pid, pod in ((server, PODS[0]), (sidecar, PODS[0]), (stranger, PODS[1])):
        (folder := tmp_path / str(pid)).mkdir()
        (folder / "status").write_text("Name:\tpython\nUid:\t1000\t1000\t1000\t1000\n")
        (folder / "cgroup").write_text(cgroup(pod, pid))
    monkeypatch.setattr(ownership, "_PROC", tmp_path)
    with StandIn(tmp_path / "nvml").activate() as gpus:
        gpus.add_process(server)
        gpu, rule = hardware.open_reader(gpus.uuids[0]), ownership.ByProcesses()
        rule.require(Peer(sidecar, 1000, 1000), gpu, fresh=True)
        with pytest.raises(GpuBusyError, match="in use by another pod"):
            rule.require(Peer(stranger, 1000, 1000), gpu, fresh=True)
