"""Decoded images on disk, memory-mapped, so that data is decoded once and may be larger than memory."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from platformdirs import user_cache_path

from builder.data.dataset import Images
from builder.data.images import Decoder, Picture
from builder.files import remove_scratch_folders, scratch_folder

LAYOUT = 2  # raise it when the files or the decoder's results change


class Cached(NamedTuple):
    images: Images
    digests: NDArray[np.uint64]
    facts: dict[str, Any]


def cache_folder() -> Path:
    return Path(os.environ.get("CNN_BUILDER_CACHE") or user_cache_path("cnn-builder"))


def file_stamps(paths: Iterable[Path | str]) -> str:
    """Changes when any of the files does. The change time catches tools that restore the modified time."""
    stamps = hashlib.sha256()
    for path in paths:
        try:
            status = os.stat(path)  # noqa: PTH116 (making a Path would cost more than the call)
            stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        except (OSError, ValueError):
            stamp = "unreadable"
        stamps.update(os.fsencode(f"{path} {stamp}\n"))
    return stamps.hexdigest()


def cached(
    source: str,
    decoder: Decoder,
    stamp: Callable[[], str],
    decode: Callable[[Callable[[Picture], None]], dict[str, Any]],
) -> Cached:
    """The source's entry, made anew if `stamp()` has changed.

    `decode` passes each image to the function that it is given, and returns the facts to keep beside them.
    """
    home = cache_folder() / _short_hash(f"{LAYOUT} {source} {decoder}")
    home.mkdir(parents=True, exist_ok=True, mode=0o700)  # the pictures may be private
    with FileLock(home / "lock"):
        entry = home / _short_hash(stamp())
        try:
            return _opened(entry, decoder)
        except (OSError, ValueError, EOFError):
            pass  # absent or damaged
        remove_scratch_folders(home)
        with scratch_folder(home) as draft:
            _write(draft, decode)
            for stale in home.glob("[0-9a-f]*"):
                shutil.rmtree(stale, ignore_errors=True)
            # Decoding may have downloaded the source, so the stamp is taken again.
            entry = draft.rename(home / _short_hash(stamp()))
        return _opened(entry, decoder)


def _short_hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:20]


def _write(folder: Path, decode: Callable[[Callable[[Picture], None]], dict[str, Any]]) -> None:
    digests: list[int] = []
    with (folder / "images").open("wb") as file:

        def append(picture: Picture) -> None:
            file.write(picture.pixels.tobytes())
            digests.append(picture.digest)

        facts = decode(append)
        file.flush()
        os.fsync(file.fileno())
    np.save(folder / "digests.npy", np.array(digests, np.uint64))
    (folder / "facts.json").write_text(json.dumps(facts))


def _opened(entry: Path, decoder: Decoder) -> Cached:
    digests = np.load(entry / "digests.npy")
    shape = len(digests), *decoder.shape
    images = np.memmap(entry / "images", np.uint8, "r", shape=shape) if len(digests) else np.empty(shape, np.uint8)
    return Cached(images, digests, json.loads((entry / "facts.json").read_bytes()))
