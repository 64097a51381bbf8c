"""Forms of Slurm's output and configuration that the Slurm of the tests does not give."""

import pytest

from wattsweep_agents.backends.hardware import Layout, MigSlice
from wattsweep_agents.owners.gres import gres_devices, held_gres
from wattsweep_core.errors import InputError
from wattsweep_core.hostlist import expand_hostlist

BOARDS = [Layout("a", 2), Layout("b", 0), Layout("c", 1)]


@pytest.mark.parametrize(
    ("text", "held"),
    [
        ("", []),
        ("gpu:0", []),
        ("gpu:a100:3(IDX:0,2-3)", [(0, 1), (2, 1), (3, 1)]),
        ("gpu(IDX:1)", [(1, 1)]),
        ("gpu:1g.10gb:1(IDX:4),nic:1(IDX:0),gpu:v100:1(IDX:7)", [(4, 1), (7, 1)]),
        ("shard:3(IDX:1)", [(1, 3)]),
        ("shard:a100:3(0/4,3/4)", [(1, 3)]),
        ("gpu:2", [(None, 1)]),
    ],
)
def test_what_a_job_holds(text, held):
    assert list(held_gres(text)) == held


@pytest.mark.parametrize(
    ("conf", "count", "boards"),
    [
        ("Name=gpu File=/dev/nvidia[0-2]", 3, "bca"),
        (
            "NodeName=g[1-2] Name=gpu File=/dev/nvidia2\nNodeName=g3 Name=gpu File=/dev/nvidia0",
            1,
            "a",
        ),
        ("AutoDetect=nvml # Name=gpu File=/dev/nvidia0", 3, "abc"),
        ("AutoDetect=nvml\nName=gpu File=/dev/nvidia[0,2]", 2, "ab"),
        ('\ufeffname = GPU \\\r\n  file="/dev/nvidia[0-2]"\r\n', 3, "bca"),
        ("Include more.conf", 3, "bca"),
        ("Include absent.conf", 3, ""),
        ("Include gres.conf", 3, ""),
        ("AutoDetect=nvml", 8, ""),  # as inside a job, which sees 3 of the 8
    ],
)
def test_slurms_numbers_follow_the_files_or_the_driver(tmp_path, conf, count, boards):
    (tmp_path / "gres.conf").write_text(conf)
    (tmp_path / "more.conf").write_text("Name=gpu File=/dev/nvidia[0-2]")
    record = f"NodeName=g1\n   Gres=gpu:h100:{count}(S:0-1)\n"
    devices = gres_devices(tmp_path / "gres.conf", "g1", record, BOARDS)
    assert "".join(device.board_uuid for device in devices) == boards


def test_mig_slices_stand_in_their_boards_place(tmp_path):
    layouts = [Layout("a", 0, (MigSlice("x", 1, 4), MigSlice("y", 2, 3))), Layout("b", 1)]
    record = " Gres=gpu:4g.40gb:1(S:0),gpu:3g.40gb:1(S:0),gpu:a100:1(S:1)"
    devices = gres_devices(tmp_path / "absent", "g1", record, layouts)
    assert devices == [("a", 4, True), ("a", 3, True), ("b", 1, False)]


def test_host_lists():
    assert expand_hostlist("g[08-10,7],r[1-2]n[1-2]:80 [::1]:9") == [
        *("g08", "g09", "g10", "g7", "r1n1:80", "r1n2:80", "r2n1:80", "r2n2:80", "[::1]:9")
    ]
    for text in ("g[9-1]", "g[1-999999999]", "g[1-999]x[1-999]"):
        with pytest.raises(InputError, match="stands for no name"):
            expand_hostlist(text)
