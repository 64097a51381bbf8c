"""What the daemon's checks of ownership cost Slurm's controller."""

import math
import os

import pytest

from tests.support.standin import StandIn
from wattsweep_agents.backends import hardware
from wattsweep_agents.daemon import ownership
from wattsweep_agents.daemon.peer import Peer
from wattsweep_agents.owners import slurm
from wattsweep_core.errors import NoPermissionError

pytestmark = pytest.mark.slow


def test_a_review_lists_the_jobs_only_after_a_change_and_a_claim_always(tmp_path, monkeypatch):
    asked = []

    def ask_slurm(*argv):
        asked.append(argv[0])
        return "" if argv[0] == "squeue" else "CPUAlloc=4"

    def questions(fresh):
        asked.clear()
        with pytest.raises(NoPermissionError, match="in no Slurm job"):
            owners.require(Peer(os.getpid(), 0, 0), reader, fresh=fresh)
        return asked

    monkeypatch.setattr(slurm, "ask_slurm", ask_slurm)
    monkeypatch.setattr(slurm.shutil, "which", lambda name: name)
    monkeypatch.setattr(slurm, "_LONGEST_REUSE_S", math.inf)
    monkeypatch.setattr(ownership, "_SLURM_PERIOD_S", 0.0)
    monkeypatch.setenv("SLURM_CONF", str(tmp_path))
    with StandIn(tmp_path / "nvml").activate() as gpus:
        owners = ownership.ByAllocation(hardware.discover(), "n1")
        reader = hardware.open_reader(gpus.uuids[0])
        assert "squeue" in questions(fresh=True)
        assert questions(fresh=False) == ["scontrol"]
        gpus.add_process(os.getpid())
        assert questions(fresh=False) == ["scontrol", "squeue"]
        assert "squeue" in questions(fresh=True)
