"""From a user's tuning to the savings, under a real Slurm of two nodes with stand-in GPUs."""

import json
import shlex
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.support.slurm import gpu_job, slurm_cluster
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

SCRIPT = (Path(__file__).parents[2] / "examples" / "slurm" / "profiles.sh").read_text()
SITE = """
[access]
users = ["alice"]
[jobs]
holdout = 0
[jobs.partitions]
main = "eco"
[profiles.eco.all]
core_mhz = 1500
[profiles.slow.all]
core_mhz = 900
power_limit_w = 300
"""
ON_N1 = ("--nodelist=n1", "--gres=gpu:1")
OFF = "--comment=wattsweep=off"


@pytest.fixture(scope="module")
def cluster():
    files = {f"/etc/slurm/{when}.d/profiles.sh": SCRIPT for when in ("prolog", "epilog")}
    files["/etc/wattsweep/site.toml"] = SITE
    files["/usr/local/bin/logger"] = "#!/bin/sh\ncat >>/var/lib/wattsweep/syslog"
    settings = {"Prolog": "/etc/slurm/prolog.d/*", "Epilog": "/etc/slurm/epilog.d/*"}
    settings |= {"PrologFlags": "Alloc", "BatchStartTimeout": "120"}
    with slurm_cluster(gpus=2, shards=2, settings=settings, files=files) as slurm:
        yield slurm


def states(slurm):
    return [node.gpus.state(gpu) for node in slurm.nodes for gpu in (0, 1)]


def configure(slurm, text):
    slurm.login.run(f"printf %s {shlex.quote(text)} >/etc/wattsweep/site.toml", user="root")


@pytest.fixture
def slurm(cluster):
    """After each test, every GPU is as it was found and no node is drained."""
    found = states(cluster)
    yield cluster
    cluster.cancel_all()
    assert states(cluster) == found
    assert cluster.login.run("sinfo --noheader --Node --format=%T").split() == ["idle", "idle"]
    assert "Traceback" not in syslog(cluster)
    configure(cluster, SITE)


def syslog(slurm):
    logs = (node.state_dir / "syslog" for node in slurm.nodes)
    return "".join(log.read_text() for log in logs if log.exists())


def rows_of(slurm, job, count=1):
    def rows():
        assert "Traceback" not in syslog(slurm), syslog(slurm)
        files = [file for node in slurm.nodes for file in node.state_dir.glob("ledger/*.parquet")]
        rows = [row for file in files for row in pq.ParquetFile(file).read().to_pylist()]
        own = [row for row in rows if row["job_id"] == job]
        return own if len(own) >= count else slurm.login.run("sleep 0.3")

    return wait_until(rows, 180)


def running(slurm, *flags, script="exec sleep 600", user="alice"):
    """Once its prolog is over."""
    job = slurm.submit(f"touch $SLURM_JOB_ID.started; {script}", *flags, user=user)
    wait_until((slurm.home / f"{job}.started").exists, 180)
    return job


def test_a_users_tuning_becomes_a_profile_that_later_jobs_get_and_savings_counts(slurm):
    n1, n2 = slurm.nodes
    daemon = slurm.start(n1, "exec wattsweep daemon >/dev/null", user="root")
    wait_until((n1.state_dir / "daemon.sock").exists, 180)
    bobs = running(slurm, *ON_N1, OFF, script=gpu_job(seconds="inf"), user="bob")
    bobs_calls = len(n1.gpus.setter_calls(0))
    train = gpu_job(work=1, memory_share=0.8)
    tune = (
        "wattsweep tune --out tuned --preset quick --precision 10% --core 900,1200 --engine inline"
    )
    slurm.wait_for(slurm.submit(f"{tune} -- {train}", *ON_N1, OFF), "COMPLETED")

    emit = "wattsweep recommend tuned --emit profile=tuned >>/etc/wattsweep/site.toml"
    slurm.login.run(emit, user="root")
    best = json.loads(slurm.login.run("wattsweep recommend tuned --emit json"))
    lock = (best["recommendations"][0]["core_mhz"],) * 2
    asking = "--comment=ticket 7, wattsweep=tuned"
    for ending in ("scancel", "scancel --signal=KILL --full"):
        job = running(slurm, *ON_N1, asking, script=f"exec {gpu_job(seconds='inf')}")
        assert n1.gpus.state(1).core_lock == lock, syslog(slurm)
        slurm.login.run(f"{ending} {job}")
        (row,) = rows_of(slurm, job)
        assert (row["profile"], row["applied"], row["outcome"]) == ("tuned", True, "failed")
        assert n1.gpus.state(1).core_lock is None

    job = slurm.submit(f"srun {train}", "--nodes=2", "--gres=gpu:1", asking, "--job-name=train")
    for row in rows_of(slurm, job, 2):
        assert (row["job_name"], row["user_name"], row["outcome"]) == (
            "train",
            "alice",
            "completed",
        )
        assert row["applied"]
        assert 50 < row["energy_j"] / row["time_s"] < 700
    ledgers = f"{n1.state_dir}/ledger {n2.state_dir}/ledger"
    saved = json.loads(
        slurm.login.run(f"wattsweep savings {ledgers} --json", user="root", expect=3)
    )
    (tuned,) = (row for row in saved["rows"] if row["name"] == "tuned")
    assert (tuned["profile_jobs"], tuned["basis"], saved["nodes"]) == (3, "too_little_data", 2)

    # The line of `--emit slurm` as printed, on top of the partition's profile.
    lines = slurm.login.run("wattsweep recommend tuned --emit slurm")
    job = running(slurm, *ON_N1, script=lines.replace("COMMAND", "sleep 600"))
    wait_until(lambda: n1.gpus.state(1).core_lock == lock, 180)
    slurm.login.run(f"scancel --signal=KILL --full {job}")
    rows_of(slurm, job)
    assert n1.gpus.state(1).core_lock is None
    assert slurm.state(bobs) == "RUNNING"
    assert len(n1.gpus.setter_calls(0)) == bobs_calls
    assert daemon.poll() is None


def test_each_job_has_its_own_profile_until_its_time_is_up(slurm):
    gpus = slurm.nodes[1].gpus
    on_n2 = ("--nodelist=n2", "--gres=gpu:1")
    first = running(slurm, *on_n2, script="trap 'exit 0' TERM; sleep 600 & wait")
    running(slurm, *on_n2, "--comment=wattsweep=slow", user="bob")
    assert [gpus.state(gpu).core_lock for gpu in (0, 1)] == [(1500, 1500), (900, 900)]
    slurm.login.run(f"scontrol update job {first} EndTime=now+2", user="root")
    (row,) = rows_of(slurm, first)
    assert [gpus.state(gpu).core_lock for gpu in (0, 1)] == [None, (900, 900)]
    assert row["outcome"] == "timeout"


@pytest.mark.parametrize(
    ("comment", "site", "note"),
    [
        ("wattsweep=$(touch${IFS}/run/x)\n\x1b[2J'", SITE, "has no profile '$(touch"),
        ("", SITE + "[jobs", "is not TOML"),
    ],
    ids=["an unknown name", "a broken site config"],
)
def test_the_default_stays_and_no_node_is_drained(slurm, comment, site, note):
    configure(slurm, site)
    found = states(slurm)
    job = running(slurm, *ON_N1, f"--comment={comment}")
    assert states(slurm) == found
    configure(slurm, SITE)
    slurm.login.run(f"test ! -e /run/x; scancel {job}")
    (row,) = rows_of(slurm, job)
    assert note in row["note"]
    assert row["assigned"] is None


def test_a_job_with_a_shard_changes_no_gpu(slurm):
    running(slurm, *ON_N1, OFF, user="bob")
    found = states(slurm)
    running(slurm, "--nodelist=n1", "--gres=shard:1")
    assert states(slurm) == found
