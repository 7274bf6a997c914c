"""Decoded images on disk, memory-mapped, so that data is decoded once and may be larger than memory."""

import hashlib
import json
import math
import os
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from builder.data.dataset import ORIGINAL, THUMBNAIL_SIDE, Array, Images
from builder.data.images import Decoder, Picture, original_of
from builder.errors import InputError
from builder.support.files import remove_scratch_folders, replacing, require_space, scratch_folder

LAYOUT = 6  # raise it when the files or the decoder's results change
FILES = ("images", "thumbnails", "originals.npy", "facts.json")
CHUNK_BYTES = 2**20
DEFAULT_GIGABYTES = 20
HOME_NAME = "[0-9a-f]" * 20

Append: TypeAlias = Callable[[Picture], None]
_held: dict[tuple[int, Path], FileLock] = {}  # by this process's number, as a forked one has to take its own


class Cached(NamedTuple):
    images: Images
    thumbnails: Images
    originals: Array
    facts: dict[str, Any]
    folder: Path

    @property
    def digests(self) -> Array:
        return np.ascontiguousarray(self.originals["digest"])

    def picture(self, row: int) -> Picture:
        original = self.originals[row].tolist()
        return Picture(self.images[row], original[0], self.thumbnails[row].tobytes(), *original[1:])

    def kept_beside(self, name: str, work_out: Callable[[], Array]) -> Array:
        """What is slow to work out from these pictures."""
        return _kept(self.folder, name, work_out)


def cache_folder() -> Path:
    return Path(os.environ.get("CNN_BUILDER_CACHE") or user_cache_path("cnn-builder"))


@contextmanager
def claimed(key: str) -> Iterator[Path]:
    """A private folder in the cache for this key, which no other process uses meanwhile."""
    home = cache_folder() / _short_hash(key)
    home.mkdir(parents=True, exist_ok=True, mode=0o700)  # the pictures may be private
    with FileLock(home / "lock"):
        remove_scratch_folders(home)
        (home / "used").touch()
        before = set(home.iterdir())
        yield home
        has_grown = set(home.iterdir()) != before
    if has_grown:
        _drop_least_used(keep=home)


def _limit() -> float:
    text = os.environ.get("CNN_BUILDER_CACHE_GB") or DEFAULT_GIGABYTES
    try:
        return float(text) * 1e9
    except ValueError:
        raise InputError(f"CNN_BUILDER_CACHE_GB: '{text}' should be a number of gigabytes, such as 20") from None


def _drop_least_used(keep: Path) -> None:
    """Until the cache is within its limit. What is in use stays, even if that alone is over it."""
    homes = []
    for home in cache_folder().glob(HOME_NAME):
        with suppress(OSError):  # another process may be changing it
            sizes = [path.stat().st_size for path in home.rglob("*")]
            homes.append((max(path.stat().st_mtime for path in (home, *home.glob("used"))), sum(sizes), home))
    excess = sum(size for _, size, _ in homes) - _limit()
    for _, size, home in sorted(homes):
        if excess > 0 and home != keep:
            with suppress(Timeout), FileLock(home / "lock", blocking=False):  # it stays, as others may be waiting
                if all(drop_unless_held(entry) for entry in home.iterdir() if entry.is_dir()):
                    excess -= size


def hold(entry: Path) -> None:
    """No process drops this folder while this one lives. Mapped images need no such care, as they outlive their files.

    The caller has `claimed` the folder that it is in.
    """
    key = os.getpid(), entry
    path = entry.with_name(f"{entry.name}.held-by-{os.getpid()}")
    if key not in _held or not path.exists():
        _held[key] = FileLock(path, thread_local=False)
        _held[key].acquire()


def drop_unless_held(entry: Path) -> bool:
    """The caller has the lock of the folder that it is in."""
    for path in entry.parent.glob(f"{entry.name}.held-by-*"):
        try:
            with FileLock(path, blocking=False):
                pass
        except Timeout:
            return False
        path.unlink(missing_ok=True)
    shutil.rmtree(entry, ignore_errors=True)
    return True


def require_room(count: int, decoder: Decoder) -> None:
    """A source calls this before it decodes that many images."""
    size = "×".join(map(str, decoder.shape))
    advice = "; use a smaller `input`, or set CNN_BUILDER_CACHE to a folder on another disk"
    needed = count * (math.prod(decoder.shape) + THUMBNAIL_SIDE**2)
    require_space(cache_folder(), needed, f"caching {count:,} images at {size}", advice)


def file_stamp(path: Path | str) -> str:
    """Changes when the file does. The change time catches tools that restore the modified time."""
    try:
        status = os.stat(path)  # noqa: PTH116 (making a Path would cost more than the call)
    except (OSError, ValueError):
        return f"{path} unreadable\n"
    return f"{path} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}\n"


def file_stamps(paths: Iterable[Path | str]) -> str:
    return _short_hash("".join(map(file_stamp, paths)))


def cached(
    source: str,
    decoder: Decoder,
    stamp: Callable[[], str],
    decode: Callable[[Append], dict[str, Any]],
    update: Callable[[Append, Cached], dict[str, Any]] | None = None,
) -> Cached:
    """The source's entry, made anew if `stamp()` has changed.

    `decode` passes each image to the function that it is given, and returns the facts to keep beside them.
    `update` does the same where there is an earlier entry, from which it may take what has not changed.
    """
    with claimed(f"{LAYOUT} {source} {decoder}") as home:
        if found := _sound(home / _short_hash(stamp()), decoder):
            return found
        stale = list(home.glob(HOME_NAME))
        earlier = _sound(stale[0], decoder) if stale and update else None
        with scratch_folder(home) as draft:
            _write(draft, (lambda append: update(append, earlier)) if update and earlier else decode)
            for folder in stale:
                shutil.rmtree(folder, ignore_errors=True)
            # Decoding may have downloaded the source, so the stamp is taken again.
            return _opened(draft.rename(home / _short_hash(stamp())), decoder)


def remembered(key: str, work_out: Callable[[], Array]) -> Array:
    """An array that is slow to work out. The key has to name all that it depends on."""
    with claimed(key) as home:
        return _kept(home / "arrays", "remembered", work_out)


def recalled(key: str) -> Array | None:
    """What was `remembered` under this key, if it is still there."""
    return _stored(cache_folder() / _short_hash(key) / "arrays", "remembered")


def _stored(folder: Path, name: str) -> Array | None:
    """The zip's own checksum shows any damage."""
    try:
        with np.load(folder / f"{name}.npz") as file:
            return np.asarray(file[name])
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return None


def _kept(folder: Path, name: str, work_out: Callable[[], Array]) -> Array:
    if (found := _stored(folder, name)) is not None:
        return found
    result = work_out()
    folder.mkdir(exist_ok=True)
    with replacing(folder / f"{name}.npz") as draft:
        np.savez(draft, allow_pickle=False, **{name: result})
    return result


def _short_hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:20]


def _write(folder: Path, decode: Callable[[Append], dict[str, Any]]) -> None:
    originals = bytearray()
    with (folder / "images").open("wb") as images, (folder / "thumbnails").open("wb") as thumbnails:

        def append(picture: Picture) -> None:
            images.write(picture.pixels.tobytes())
            thumbnails.write(picture.thumbnail)
            originals.extend(np.array(original_of(picture), ORIGINAL).tobytes())

        facts = decode(append)
    np.save(folder / "originals.npy", np.frombuffer(originals, ORIGINAL))
    (folder / "facts.json").write_text(json.dumps(facts))
    (folder / "checksums").write_text(_checksums(folder))


def _checksums(folder: Path) -> str:
    checksums = []
    for name in FILES:
        checksum = 0
        with (folder / name).open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                checksum = zlib.crc32(chunk, checksum)
        checksums.append(f"{name} {checksum}\n")
    return "".join(checksums)


def _sound(entry: Path, decoder: Decoder) -> Cached | None:
    """None where it is absent or damaged."""
    try:
        return _opened(entry, decoder) if (entry / "checksums").read_text() == _checksums(entry) else None
    except (OSError, ValueError):
        return None


def _opened(entry: Path, decoder: Decoder) -> Cached:
    originals = np.load(entry / "originals.npy")
    images = _mapped(entry / "images", (len(originals), *decoder.shape))
    thumbnails = _mapped(entry / "thumbnails", (len(originals), THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    return Cached(images, thumbnails, originals, json.loads((entry / "facts.json").read_bytes()), entry)


def _mapped(path: Path, shape: tuple[int, ...]) -> Images:
    return np.memmap(path, np.uint8, "r", shape=shape) if shape[0] else np.empty(shape, np.uint8)
