"""Journals that outlive their guard, and journals that must not be believed."""

import json
import os
import signal

import pytest

from tests.support.commands import NOBODY, needs_root
from tests.support.guards import changing_agent, journal_path, leave_changed, send, state_dir
from tests.support.waiting import wait_until
from wattsweep_agents.guard import ClaimState, Outcome, list_claims, recover_all
from wattsweep_core.errors import RestoreError, WattsweepError


@pytest.fixture
def journal(gpus):
    """A journal as docs/safety.md describes it, for a GPU that has a core lock."""
    gpus.set(0, core_lock_low=900, core_lock_high=900)
    with open("/proc/sys/kernel/random/boot_id") as file:
        boot_id = file.read().strip()
    change = {"control": "core_lock_mhz", "found": None, "requested": [900, 900], "confirmed": True}
    path = journal_path(gpus.uuids[0])
    path.touch(mode=0o644)
    path.write_text("{}")
    edit(path, format=1, gpu_uuid=gpus.uuids[0], gpu_label="GPU 0", boot_id=boot_id)
    edit(path, changed_by="a test", changes=[change])
    return path


def edit(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def outcomes(**options):
    return [recovery.outcome for recovery in recover_all(**options)]


def test_a_missing_state_folder_is_not_created(tmp_path, monkeypatch):
    monkeypatch.setenv("WATTSWEEP_STATE_DIR", str(tmp_path / "none"))
    assert (recover_all(), list_claims()) == ([], [])
    assert not (tmp_path / "none").exists()


def test_restores_the_dead_and_leaves_the_living(gpus, found):
    leave_changed(gpus, 0)
    with changing_agent(gpus, 1):
        states = {claim.gpu_uuid: claim.state for claim in list_claims()}
        assert states == {gpus.uuids[0]: ClaimState.LEFT_CHANGED, gpus.uuids[1]: ClaimState.HELD}
        (recovery,) = recover_all()
        assert recovery.outcome is Outcome.RESTORED
        assert all(part in recovery.message for part in (gpus.uuids[0], "900 MHz", "train.sh"))
        assert (gpus.state(0), gpus.state(1).core_lock) == (found, (900, 900))
        assert recover_all() == []


@pytest.mark.slow
def test_a_hung_guard_without_an_agent_is_replaced(gpus, found):
    with changing_agent(gpus) as (agent, guard):
        send(guard, signal.SIGSTOP)
        agent.kill()
        wait_until(lambda: agent.has_ended)
        assert list_claims()[0].needs_restore
        assert outcomes() == [Outcome.RESTORED]
        assert gpus.state(0) == found


def test_the_documented_format_is_read(gpus, found, journal):
    assert outcomes() == [Outcome.RESTORED]
    assert gpus.state(0) == found


def test_a_journal_from_before_a_reboot_changes_nothing(gpus, journal):
    edit(journal, boot_id="an-earlier-boot")
    assert not list_claims()[0].needs_restore
    assert outcomes() == [Outcome.REBOOTED]
    assert not gpus.setter_calls()
    assert not journal.exists()


@pytest.mark.parametrize("fault", [("nvmlInit", 9), ("open", 15), ("*ResetGpuLocked*", 4)])
def test_a_journal_that_cannot_be_carried_out_stays(gpus, journal, fault):
    gpus.fail(*fault)
    (recovery,) = recover_all()
    assert recovery.failed
    assert "GPU 0" in recovery.message
    assert "STILL CHANGED: core clock 900 MHz" in recovery.message
    assert journal.exists()


def power_change(found):
    return [{"control": "power_limit_w", "found": found, "requested": [300], "confirmed": True}]


def move_behind_link(path):
    path.symlink_to(path.rename(path.with_suffix(".elsewhere")))


def replace_with_fifo(path):
    path.unlink()
    os.mkfifo(path)


SPOILERS = {
    "empty": (lambda path: path.write_text(""), "damaged"),
    "cut short": (lambda path: path.write_text(path.read_text()[:90]), "damaged"),
    "binary": (lambda path: path.write_bytes(b"\xff\0\xfe" * 9), "damaged"),
    "a list": (lambda path: path.write_text("[]"), "damaged"),
    "another GPU's": (lambda path: edit(path, gpu_uuid="GPU-1"), "damaged"),
    "no boot id": (lambda path: edit(path, boot_id=None), "damaged"),
    "no limit": (lambda path: edit(path, changes=power_change(None)), "damaged"),
    "NaN": (lambda path: edit(path, changes=power_change([float("nan")])), "damaged"),
    "newer": (lambda path: edit(path, format=2, changes={}), "newer wattsweep"),
    "open to all": (lambda path: path.chmod(0o666), "not trusted"),
    "hard link": (lambda path: os.link(path, path.with_suffix(".twin")), "not trusted"),
    "symbolic link": (move_behind_link, "not trusted"),
    "FIFO": (replace_with_fifo, "not trusted"),
    "another user's": (lambda path: os.chown(path, NOBODY.uid, NOBODY.gid), "another user"),
}


@pytest.mark.parametrize("name", SPOILERS)
@pytest.mark.slow
def test_a_doubtful_journal_is_not_acted_on(gpus, journal, name):
    if name == "another user's" and os.geteuid() != 0:
        pytest.skip("needs root to give a file away")
    spoil, words = SPOILERS[name]
    spoil(journal)
    assert list_claims()[0].state is ClaimState.UNREADABLE
    (recovery,) = recover_all()
    assert recovery.failed
    assert all(part in recovery.message for part in (str(journal), words, "restore --discard"))
    assert not gpus.setter_calls()


def test_discarding_is_the_way_out(gpus, found, journal, open_guard):
    journal.write_text("{")
    with pytest.raises(RestoreError, match="--discard"):
        open_guard()
    (recovery,) = recover_all(discard=True)
    assert recovery.outcome is Outcome.DISCARDED
    assert "left at 500 W" in recovery.message
    assert gpus.state(0) == found
    assert journal.with_suffix(".discarded").read_text() == "{"
    open_guard().check()


def test_discarding_spares_a_journal_that_works(journal):
    assert outcomes(discard=True) == [Outcome.RESTORED]


def test_discarding_says_when_the_clocks_stay(gpus, journal):
    gpus.set(0, lost=True)
    assert "NOT reset" in recover_all(discard=True)[0].message


def move_state(monkeypatch, folder):
    state_dir().rename(folder)
    monkeypatch.setenv("WATTSWEEP_STATE_DIR", str(folder))


@pytest.mark.parametrize(
    "weakness",
    [
        "sticky folder",
        "open parent",
        pytest.param("foreign folder", marks=needs_root),
        pytest.param("foreign parent", marks=needs_root),
        pytest.param("foreign link", marks=needs_root),
        pytest.param("group-writable folder", marks=needs_root),
    ],
)
def test_a_folder_within_others_reach_is_refused(
    gpus, journal, open_guard, tmp_path, monkeypatch, weakness
):
    parent = tmp_path / "parent"
    parent.mkdir()
    move_state(monkeypatch, parent / "state")
    (parent / "link").symlink_to("state")
    monkeypatch.setenv("WATTSWEEP_STATE_DIR", str(parent / "link"))
    assert list_claims()[0].state is ClaimState.LEFT_CHANGED
    {
        "sticky folder": lambda: (parent / "state").chmod(0o1777),
        "group-writable folder": lambda: (parent / "state").chmod(0o775),
        "open parent": lambda: parent.chmod(0o777),
        "foreign folder": lambda: os.chown(parent / "state", NOBODY.uid, NOBODY.gid),
        "foreign parent": lambda: os.chown(parent, NOBODY.uid, NOBODY.gid),
        "foreign link": lambda: os.lchown(parent / "link", NOBODY.uid, NOBODY.gid),
    }[weakness]()
    (recovery,) = recover_all(discard=True)
    assert recovery.failed
    with pytest.raises(WattsweepError, match="not trusted"):
        open_guard()
    assert not gpus.setter_calls()


def test_others_can_read_a_new_state_folder_but_cannot_take_its_lock(
    gpus, open_guard, tmp_path, monkeypatch
):
    folder = tmp_path / "new" / "state"
    monkeypatch.setenv("WATTSWEEP_STATE_DIR", str(folder))
    umask = os.umask(0o077)
    try:
        open_guard()
    finally:
        os.umask(umask)
    modes = {path.suffix: path.stat().st_mode & 0o777 for path in (folder, *folder.iterdir())}
    assert modes == {"": 0o755, ".lock": 0o600, ".owner": 0o644}
