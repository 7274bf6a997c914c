"""A zip or tar file, unpacked once into the cache."""

import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from builder.data import cache
from builder.errors import InputError
from builder.support import limits
from builder.support.files import require_space, scratch_folder

ENDINGS = (".zip", ".tm", ".tar", ".tgz", ".tar.gz", ".tbz2", ".tar.bz2", ".txz", ".tar.xz")
SMALL_BYTES = 100_000_000  # so little may grow by any factor
ZIP_NAMES_ARE_UTF8 = 0x800
# zipfile raises RuntimeError for a password, or a method of compression that it lacks.
DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError, OSError)


class Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes] | None]


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(ENDINGS)


def unpacked(archive: Path) -> Path:
    with cache.claimed(f"archive {archive}") as home:
        folder = home / f"unpacked-{cache.file_stamps([archive])[:12]}"
        if not folder.is_dir():
            for stale in filter(Path.is_dir, home.glob("unpacked-*")):
                cache.drop_unless_held(stale)
            try:
                with scratch_folder(home) as draft:
                    _unpack(archive, draft)
                    draft.rename(folder)
            except DAMAGE as error:
                cause = str(error).partition("\n")[0].rstrip(":")
                raise InputError(f"{archive}: cannot be unpacked: {cause}") from None
        cache.hold(folder)
        return folder


def _unpack(archive: Path, folder: Path) -> None:
    """Only plain files are written, so nothing in the archive can lead out of the folder."""
    most_bytes = min(limits.ARCHIVE_BYTES, max(SMALL_BYTES, limits.ARCHIVE_GROWTH * archive.stat().st_size))
    with _opened(archive) as found:
        members, total = [], 0
        for member in found:
            name = PurePosixPath(member.name.replace("\\", "/"))
            if name.is_absolute() or ".." in name.parts:
                raise InputError(f"{archive}: '{member.name}' would be unpacked outside its folder; pack it again")
            members.append((folder / name, member))
            total += member.size
            if total > most_bytes:
                raise InputError(
                    f"{archive}: unpacks to more than the limit of {most_bytes:,} bytes; unpack it yourself"
                )
            if len(members) > limits.ARCHIVE_FILES:
                raise InputError(f"{archive}: has more than the limit of {limits.ARCHIVE_FILES:,} files")
        advice = "; set CNN_BUILDER_CACHE to a folder on another disk"
        require_space(folder.parent, total, f"unpacking {archive.name}", advice)
        for path, member in members:
            content = member.open()
            if content is None:
                raise InputError(f"{archive}: '{member.name}' is a link or a device; pack the file itself")
            path.parent.mkdir(parents=True, exist_ok=True)
            with content, path.open("wb") as file:
                shutil.copyfileobj(content, file)


@contextmanager
def _opened(archive: Path) -> Iterator[Iterator[Member]]:
    if archive.suffix.lower() in (".zip", ".tm"):
        with zipfile.ZipFile(archive) as zipped:
            yield (_zip_member(zipped, entry) for entry in zipped.infolist() if not entry.is_dir())
    else:
        with tarfile.open(archive) as tarred:
            yield (_tar_member(tarred, entry) for entry in tarred if not entry.isdir())


def _zip_member(zipped: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Member:
    name = entry.filename
    if not entry.flag_bits & ZIP_NAMES_ARE_UTF8:  # macOS and Linux write UTF-8 without saying so
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    if stat.S_ISLNK(entry.external_attr >> 16):
        return Member(name, 0, lambda: None)
    return Member(name, entry.file_size, partial(zipped.open, entry))


def _tar_member(tarred: tarfile.TarFile, entry: tarfile.TarInfo) -> Member:
    if not entry.isfile():
        return Member(entry.name, 0, lambda: None)
    return Member(entry.name, entry.size, partial(tarred.extractfile, entry))
