"""The files under a folder, without those of the system and without going round in links."""

import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

from builder.data.sources.listing import PICTURE_NAME

Scans: TypeAlias = dict[str, list[os.DirEntry[str]]]  # by folder, so that each is read from the disk once

SYSTEM_NAMES = {
    "__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "system volume information",
    "icon\r", "__pycache__", "lost+found",
}  # fmt: skip


class Walker:
    """Follows a link only where it leads to pictures that are not read in another place, under another label."""

    def __init__(self, scans: Scans | None = None) -> None:
        self.scans = {} if scans is None else scans
        self.read_elsewhere: set[Path] = set()
        self.skipped_links: list[str] = []

    def claim(self, folders: Iterable[Path]) -> None:
        """From now on, links to these folders, into them or to a folder above them are skipped."""
        self.read_elsewhere |= {folder.resolve() for folder in folders}

    def entries(self, folder: Path | str) -> tuple[list[Path], list[str]]:
        """The folders and the files directly inside, each in a fixed order."""
        folders, files = [], []
        for entry in self._scan(str(folder)):
            if entry.is_symlink() and self._is_skipped(Path(entry.path)):
                self.skipped_links.append(entry.path)
            elif entry.is_dir():
                folders.append(Path(entry.path))
            elif entry.is_file() or entry.is_symlink():
                files.append(entry.path)
        return folders, files

    def files_under(self, folder: Path, visited: set[Path] | None = None) -> Iterator[str]:
        visited = set() if visited is None else visited
        real = folder.resolve()
        if real in visited:
            self.skipped_links.append(str(folder))
            return
        visited.add(real)
        folders, files = self.entries(folder)
        inner = {str(path): path for path in folders}
        for path in sorted([*files, *inner]):
            if path in inner:
                yield from self.files_under(inner[path], visited)
            else:
                yield path

    def _scan(self, folder: str) -> list[os.DirEntry[str]]:
        if folder not in self.scans:
            with os.scandir(folder) as found:
                visible = [entry for entry in found if entry.name[0] != "." and entry.name.lower() not in SYSTEM_NAMES]
            self.scans[folder] = sorted(visible, key=lambda entry: entry.name)
        return self.scans[folder]

    def _is_skipped(self, link: Path) -> bool:
        try:
            target = Path(os.path.realpath(link, strict=True))
        except FileNotFoundError:
            return False  # a picture that is gone is reported as unreadable
        except OSError:
            return True  # a link to itself
        if not target.is_dir():
            return False
        above = [folder.resolve() for folder in link.absolute().parents]
        if any(folder.is_relative_to(target) for folder in (*above, *self.read_elsewhere)):
            return True
        return not self.read_elsewhere.isdisjoint(target.parents)


class Folder:
    """A folder to look into while its layout is worked out. Nothing is read until it is asked for."""

    def __init__(self, path: Path, walker: Walker) -> None:
        self.path = path
        self.name = path.name
        self.walker = walker

    @cached_property
    def _entries(self) -> tuple[list[Path], list[str]]:
        try:
            return self.walker.entries(self.path)
        except PermissionError:
            return [], []  # an error only if the layout then needs its files

    @cached_property
    def folders(self) -> list["Folder"]:
        return [Folder(path, self.walker) for path in self._entries[0]]

    @property
    def files(self) -> list[str]:
        return self._entries[1]

    @cached_property
    def pictures(self) -> list[str]:
        return [file for file in self.files if is_picture(file)]

    @property
    def others(self) -> list[str]:
        return [] if len(self.pictures) == len(self.files) else [file for file in self.files if not is_picture(file)]

    @cached_property
    def holds_pictures(self) -> bool:
        return any(any(map(is_picture, folder.files)) for folder in self.walk())

    def walk(self) -> Iterator["Folder"]:
        """This folder and all below it, each once."""
        waiting, visited = [self], set()
        while waiting:
            folder = waiting.pop()
            real = os.path.realpath(folder.path)
            if real not in visited:
                visited.add(real)
                yield folder
                waiting += reversed(folder.folders)

    def relative(self, file: str) -> str:
        """With / between its names, on any system."""
        return file.removeprefix(f"{self.path}{os.sep}").replace(os.sep, "/")

    def all_pictures(self) -> list[str]:
        return [picture for folder in self.walk() for picture in folder.pictures]


def is_picture(file: str) -> bool:
    return bool(PICTURE_NAME.match(file, file.rfind(".")))


def folders_in(path: str) -> list[str]:
    """The folders of a relative path to a file, without the cost of making a Path."""
    return path.split(os.sep)[:-1]  # noqa: PTH206


def stem(file: str) -> str:
    """As Path(file).stem, which is too slow to call for every picture."""
    return file.rpartition(os.sep)[2].rpartition(".")[0]
