"""Writing files so that a reader, or a crash, never finds half of one."""

import errno
import hashlib
import itertools
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from builder.errors import InputError

SCRATCH_PREFIX = ".partial-"


@contextmanager
def naming(place: Path) -> Iterator[None]:
    """A write that fails, as on a full disk, does not itself say where it was."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = str(place)
        raise


@contextmanager
def reporting_disk_errors() -> Iterator[None]:
    """A full or read-only disk is the user's to fix, like any other bad input."""
    try:
        yield
    except OSError as error:
        if not error.filename:
            raise
        place = Path(os.fsdecode(error.filename))
        shown = Path(*itertools.takewhile(lambda part: not part.startswith(SCRATCH_PREFIX), place.parts))
        raise InputError(f"{shown}: {error.strerror}") from None


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder to build things in. Unlike tempfile's, it has the user's usual permissions."""
    folder = parent / f"{SCRATCH_PREFIX}{uuid.uuid4().hex}"
    folder.mkdir(parents=True)
    try:
        with naming(parent):
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def remove_scratch_folders(parent: Path) -> None:
    """Clear what a killed process left. The caller must hold the lock on `parent`."""
    for folder in parent.glob(f"{SCRATCH_PREFIX}*"):
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def locked(folder: Path, what: str) -> Iterator[None]:
    """Only one process changes the folder at a time. The system drops the lock if that process dies."""
    from filelock import FileLock, Timeout  # slow to import, and reading a config never needs it

    lock = FileLock(folder / ".lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"{folder}: another process is working on this {what}, or a thread; wait for it to end"
        ) from None
    try:
        remove_scratch_folders(folder)
        yield
    finally:
        lock.release()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which becomes `path` once it is whole and on the disk."""
    with scratch_folder(path.parent) as folder:
        yield (draft := folder / path.name)
        flush(draft)
        draft.replace(path)


def copy(source: Path, target: Path) -> None:
    """A file or a folder. Unlike shutil's, its error names the side that is full."""
    if source.is_dir():
        target.mkdir()
        for child in source.iterdir():
            copy(child, target / child.name)
        return
    with source.open("rb") as original, naming(target), target.open("wb") as written:
        shutil.copyfileobj(original, written)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def flush(path: Path) -> None:
    """Waits until a file, or all in a folder, is on the disk."""
    for file in filter(Path.is_file, (path, *path.rglob("*"))):
        with file.open("rb+") as opened:
            os.fsync(opened.fileno())


def numbers_in(folder: Path) -> list[int]:
    return sorted(int(path.name) for path in folder.glob("*") if path.name.isdecimal())


def latest_run(folder: Path) -> Path:
    """`runs/small` stands for the highest number in it. Any other folder stands for itself."""
    if (folder / "run.json").exists():
        return folder
    runs = [folder / str(number) for number in numbers_in(folder) if (folder / str(number) / "run.json").exists()]
    return runs[-1] if runs else folder


def bytes_text(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 1000:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def require_space(folder: Path, needed: int, what: str, advice: str = "") -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise InputError(
            f"{folder}: {what} needs {bytes_text(needed)}, and the disk has {bytes_text(free)} free{advice}"
        )


def claim(draft: Path, parent: Path, number: int) -> Path:
    """Renames a folder to the first free number from `number`. Two processes never get the same one."""
    while True:
        try:
            return draft.rename(parent / str(number))
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOTDIR):
                raise
        number += 1
