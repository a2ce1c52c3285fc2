import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from ite_core import InputError
from ite_core._util import files
from ite_core._util.files import write_atomically


def kill_during_write(path, platform):
    script = (
        "import os, sys; from ite_core._util.files import write_atomically;"
        f"sys.platform = {platform!r}; os.fsync = lambda _: os._exit(9);"
        "write_atomically(sys.argv[1], b'scores')"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == 9


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has unnamed files")
def test_kill_leaves_no_temporary_file(tmp_path):
    kill_during_write(tmp_path / "scores.csv", "linux")
    assert list(tmp_path.iterdir()) == []


def test_next_write_removes_stale_temporary_file(tmp_path, monkeypatch):
    kill_during_write(tmp_path / "scores.csv", "darwin")
    (temporary_path,) = tmp_path.iterdir()
    assert temporary_path.name.startswith("unfinished")
    in_progress = tmp_path / f"unfinished-save-{os.getpid()}-{'0' * 16}"
    in_progress.touch()
    monkeypatch.setattr(sys, "platform", "darwin")
    write_atomically(saved := tmp_path / "other.csv", b"whole")
    assert set(tmp_path.iterdir()) == {saved, in_progress}
    assert saved.read_bytes() == b"whole"
    assert os.name == "nt" or stat.S_IMODE(saved.stat().st_mode) == 0o600


@pytest.fixture
def replace_errors(monkeypatch):
    """Each item makes one replacement fail, as Windows does while the file is being read."""
    pending_errors, replace = [], Path.replace

    def failing_replace(temporary_path, target):
        if pending_errors:
            raise PermissionError(pending_errors.pop(), "Access is denied")
        return replace(temporary_path, target)

    monkeypatch.setattr(Path, "replace", failing_replace)
    monkeypatch.setattr(files.time, "sleep", lambda _: None)
    return pending_errors


def test_permission_error_is_retried_and_keeps_old_file(tmp_path, replace_errors):
    replace_errors.extend([13] * 3)
    write_atomically(path := tmp_path / "status.json", b"first")
    replace_errors.extend([13] * 100)
    with pytest.raises(InputError, match="Access is denied"):
        write_atomically(path, b"second")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"first"]


@pytest.mark.skipif(os.name == "nt", reason="symbolic links need a privilege on Windows")
@pytest.mark.parametrize("target_exists", [True, False])
def test_symbolic_link_is_written_through(tmp_path, target_exists):
    target, link = tmp_path / "target.csv", tmp_path / "link.csv"
    if target_exists:
        target.write_bytes(b"old")
    link.symlink_to(target.name)
    write_atomically(link, b"new")
    assert link.is_symlink()
    assert target.read_bytes() == b"new"
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


@pytest.mark.skipif(os.name == "nt", reason="Windows has no FIFOs")
def test_named_pipe_is_written_through(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(pipe, b"scores")
        assert reader.read() == b"scores"
    assert pipe.is_fifo()
