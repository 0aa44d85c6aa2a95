"""Files that are either whole or absent, and one process at a time on a run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from amphibian_lib.errors import RunError


@contextmanager
def whole_file(path: Path) -> Iterator[IO[bytes]]:
    """Replace `path` in one step, so that a kill or a full disk leaves the old file intact."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise RunError(
            f"Cannot write {path}: {error.strerror}. Files already written are intact. "
            "Once this is fixed, the same run goes on from its last checkpoint."
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_whole(path: Path, content: bytes | memoryview) -> None:
    with whole_file(path) as file:
        file.write(content)


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Hold the lock at `path`. The system releases it if the process dies."""
    lock = FileLock(path, timeout=0)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise RunError(
            f"Another process is already working on this run (it holds {path}). "
            "Let it finish, or stop it and start again to resume."
        ) from None
    except OSError as error:
        raise RunError(f"Cannot write to {path.parent}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()
