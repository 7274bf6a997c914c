"""Writing files so that a reader, or a crash, never finds half of one."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder to build things in. Unlike tempfile's, it has the user's usual permissions."""
    folder = parent / f".partial-{uuid.uuid4().hex}"
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def remove_scratch_folders(parent: Path) -> None:
    """Clear what a killed process left. The caller must hold the lock on `parent`."""
    for folder in parent.glob(".partial-*"):
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which becomes `path` once it is whole and on the disk."""
    with scratch_folder(path.parent) as folder:
        yield (draft := folder / path.name)
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
