"""A zip or tar file, unpacked once into the cache."""

import hashlib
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
from typing import IO, Any, NamedTuple, cast

from builder.data import cache
from builder.data.sources.walking import SYSTEM_NAMES
from builder.errors import InputError
from builder.support import limits
from builder.support.files import require_space, scratch_folder

ENDINGS = (".zip", ".tm", ".tar", ".tgz", ".tar.gz", ".tbz2", ".tar.bz2", ".txz", ".tar.xz")
SMALL_BYTES = 100_000_000  # so little may grow by any factor
ZIP_NAMES_ARE_UTF8 = 0x800
ZIP_FOLDER_ON_WINDOWS = 0x10
MOST_TAR_PADDING = 4 * 2**20  # bytes after the last member; tar's default is 10 kB
# zipfile raises RuntimeError for a password, or a method of compression that it lacks.
DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError, OSError)


class Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes]] | None  # None for a link or a device

    @property
    def path(self) -> PurePosixPath:
        return PurePosixPath(self.name.replace("\\", "/"))

    @property
    def is_hidden(self) -> bool:
        """A search for pictures passes over these."""
        return any(part.startswith(".") or part.lower() in SYSTEM_NAMES for part in self.path.parts)


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(ENDINGS)


def unpacked(archive: Path) -> Path:
    with cache.claimed(f"archive {archive}") as home:
        folder = home / f"unpacked-whole-{cache.file_stamps([archive])[:12]}"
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
            path = folder / member.path
            if member.path.is_absolute() or ".." in member.path.parts or not path.is_relative_to(folder):
                raise InputError(f"{archive}: '{member.name}' would be unpacked outside its folder; pack it again")
            members.append((path, member))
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
            problem = _write(member, path)
            if problem and not member.is_hidden:
                raise InputError(f"{archive}: '{member.name}' {problem}")


def _write(member: Member, path: Path) -> str | None:
    """It returns what is wrong with a member that would be lost."""
    if member.open is None:
        return "is a link or a device; pack the file itself, as tar does with --dereference --hard-dereference"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with member.open() as content, path.open("xb") as file:
            shutil.copyfileobj(content, file)
    except (FileExistsError, NotADirectoryError):
        if not path.is_file():
            return "has a name in it that is both a file's and a folder's; rename one, and pack it again"
        with member.open() as content, path.open("rb") as earlier:
            if _digest(content) != _digest(earlier):
                return "is the name of several files that differ; give each its own name, and pack it again"
    return None


def _digest(file: Any) -> bytes:
    return hashlib.file_digest(file, "sha256").digest()


@contextmanager
def _opened(archive: Path) -> Iterator[Iterator[Member]]:
    if archive.suffix.lower() in (".zip", ".tm"):
        with zipfile.ZipFile(archive) as zipped:
            yield (_zip_member(zipped, entry) for entry in zipped.infolist() if not _is_zip_folder(entry))
    else:
        with tarfile.open(archive) as tarred:
            yield _tar_members(tarred)


def _is_zip_folder(entry: zipfile.ZipInfo) -> bool:
    is_marked = entry.external_attr & ZIP_FOLDER_ON_WINDOWS or stat.S_ISDIR(entry.external_attr >> 16)
    return entry.filename.endswith(("/", "\\")) or bool(is_marked and not entry.file_size)


def _zip_member(zipped: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Member:
    name = entry.filename
    if not entry.flag_bits & ZIP_NAMES_ARE_UTF8:  # macOS and Linux write UTF-8 without saying so
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    if stat.S_ISLNK(entry.external_attr >> 16):
        return Member(name, 0, None)
    return Member(name, entry.file_size, partial(zipped.open, entry))


def _tar_members(tarred: tarfile.TarFile) -> Iterator[Member]:
    for entry in tarred:
        if entry.isfile():
            yield Member(entry.name, entry.size, cast(Callable[[], IO[bytes]], partial(tarred.extractfile, entry)))
        elif not entry.isdir():
            yield Member(entry.name, 0, None)
    _require_end_marker(tarred)


def _require_end_marker(tarred: tarfile.TarFile) -> None:
    """tarfile stops without an error at the first header that is missing, garbled or blank."""
    tarred.fileobj.seek(tarred.offset)
    rest = tarred.fileobj.read(MOST_TAR_PADDING + 1)
    if not rest.startswith(bytes(tarfile.BLOCKSIZE)):
        raise tarfile.ReadError("it is cut short or damaged, as its files stop with no end marker; copy it again")
    if len(rest) > MOST_TAR_PADDING or b"ustar" in rest:
        raise tarfile.ReadError(
            "it goes on past its end marker, as an unfinished download or joined archives do; copy or pack it again"
        )
