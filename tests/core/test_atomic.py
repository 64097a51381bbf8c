import os
import stat

import pytest

from wattsweep_core.atomic import replacing


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    path = tmp_path / "a"
    path.write_bytes(b"old")

    def fail():
        with replacing(path) as file:
            file.write(b"half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert (path.read_bytes(), os.listdir(tmp_path)) == (b"old", ["a"])


def test_a_file_with_a_mode_is_private_until_it_is_whole_and_synced(tmp_path, monkeypatch):
    path, synced = tmp_path / "a", []
    monkeypatch.setattr(
        os, "fsync", lambda fd: synced.append((stat.S_ISDIR(os.fstat(fd).st_mode), path.exists()))
    )
    with replacing(path, mode=0o644, sync_folder=True) as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == 0o600
    assert stat.S_IMODE(path.stat().st_mode) == 0o644
    assert synced == [(False, False), (True, True)]


def test_a_link_in_place_of_the_draft_is_not_followed(tmp_path):
    (tmp_path / "other").write_bytes(b"kept")
    (tmp_path / ".a.new").symlink_to(tmp_path / "other")
    with replacing(tmp_path / "a") as file:
        file.write(b"new")
    assert [(tmp_path / name).read_bytes() for name in ("a", "other")] == [b"new", b"kept"]
