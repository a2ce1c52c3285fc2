"""Atomic file writes: a crash leaves either the old content or the new."""

import os
import re
import secrets
import stat
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import psutil

from ite_core.errors import InputError

_TEMPORARY_NAME = re.compile(r"unfinished-save-(\d{1,9})-[0-9a-f]{16}")
_OWNER_ONLY = 0o600
_RETRY_DELAYS = (0.01, 0.03, 0.1, 0.3, 1.0)  # seconds


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Write `data` to `path` atomically, with owner-only permissions.

    On Linux it has no name until it is complete, so a kill leaves nothing. Elsewhere a kill leaves
    a visible temporary file, which the next write to that directory removes.

    A symbolic link is kept, and its target is replaced. A pipe or device is written directly.
    """
    try:
        if _is_special_file(path):
            Path(path).write_bytes(data)
        else:
            _write_regular_file(Path(path).resolve(), data)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None


def _is_special_file(path: str | os.PathLike[str]) -> bool:
    try:
        return not stat.S_ISREG(Path(path).stat().st_mode)
    except FileNotFoundError:
        return False


def _write_regular_file(target: Path, data: bytes) -> None:
    temporary_path = target.parent / f"unfinished-save-{os.getpid()}-{secrets.token_hex(8)}"
    _remove_stale_files(target.parent)
    try:
        try:
            _write_unnamed(temporary_path, data)
        except OSError:  # the file system does not support O_TMPFILE
            _write_named(temporary_path, data)
        _replace_with_retries(temporary_path, target)
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def _write_unnamed(temporary_path: Path, data: bytes) -> None:
    if sys.platform != "linux":
        raise OSError("Only Linux has unnamed files that can be named later.")
    with os.fdopen(
        os.open(temporary_path.parent, os.O_TMPFILE | os.O_WRONLY, _OWNER_ONLY), "wb"
    ) as file:
        _write_and_sync(file, data)
        # Python follows the link only when it is given some descriptor, which the kernel ignores.
        os.link(f"/proc/self/fd/{file.fileno()}", temporary_path, src_dir_fd=file.fileno())


def _write_named(temporary_path: Path, data: bytes) -> None:
    with open(
        temporary_path, "xb", opener=lambda name, flags: os.open(name, flags, _OWNER_ONLY)
    ) as file:
        _write_and_sync(file, data)


def _write_and_sync(file: BinaryIO, data: bytes) -> None:
    file.write(data)
    file.flush()
    os.fsync(file.fileno())


def _replace_with_retries(temporary_path: Path, target: Path) -> None:
    """Retry the rename: on Windows it fails while another process has either file open."""
    for delay in _RETRY_DELAYS:
        with suppress(PermissionError):
            temporary_path.replace(target)
            return
        time.sleep(delay)
    temporary_path.replace(target)


def _remove_stale_files(directory: Path) -> None:
    for temporary_path in directory.glob("unfinished-save-*"):
        if (name := _TEMPORARY_NAME.fullmatch(temporary_path.name)) and not psutil.pid_exists(
            int(name[1])
        ):
            with suppress(OSError):  # owned by another user
                temporary_path.unlink()
