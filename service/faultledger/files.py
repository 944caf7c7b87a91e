"""Replacing a file atomically, and locking one."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, BinaryIO


@contextmanager
def replacing(path: Path, *, mode: int = 0o666, sole_writer: bool = False, sync: bool = True) -> Iterator[BinaryIO]:
    """A draft that replaces `path` if the block succeeds, so that readers see the old file or the whole new one.

    With `sync`, that holds after a power cut too. A `sole_writer` reuses one draft, so its crashes leave no litter.
    """
    draft = path.with_name(f"{path.name}.new" if sole_writer else f".{path.name}.{os.urandom(4).hex()}.part")
    draft.unlink(missing_ok=True)  # an old draft would keep its mode
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            if sync:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if sync:
        sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Puts its list of names on the disk, unless it is write-only or its file system cannot."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EINVAL):
            raise


def lock(file: IO[Any] | int, *, wait: bool = False, shared: bool = False) -> bool:
    """False if another holds it. The lock lasts until the file is closed, also by each child that inherits it."""
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    return True
