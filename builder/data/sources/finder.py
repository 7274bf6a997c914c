"""From what a label file calls an image to its file, which is often not at that path."""

import os
import re
import unicodedata
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from builder.data.sources.archives import ENDINGS, unpacked
from builder.data.sources.names import part_meanings, says_companions, says_notes, says_only_pictures
from builder.data.sources.walking import Folder, Walker, folders_in, is_picture, stem

ADDRESS = re.compile(r"\w+://|/data/(local-files|upload)/")
ABSOLUTE = re.compile(r"/|\w:/|\w+://|\.\./")
IN_ARCHIVE = re.compile(rf"(.*(?:{'|'.join(map(re.escape, ENDINGS))}))[/\\]", re.I)
UPLOAD_PREFIX = re.compile(r"(?<=/)[0-9a-f]{8}-(?=[^/]+$)")  # Label Studio adds it to a file's name


class Finder:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder  # the label file's
        self.has_searched = False
        self.archives: dict[str, str] = {}  # by the folder that each was unpacked into
        self._unpacked: dict[str, str] = {}

    def plain(self, cell: str) -> str:
        """A path may lead through an archive, as photos.zip/cat/1.jpg does."""
        path = str(self.folder.path / cell.replace("\\", "/"))
        if (match := IN_ARCHIVE.match(path)) and os.path.isfile(archive := match[1]):  # noqa: PTH113 (never raises)
            if archive not in self._unpacked:
                self._unpacked[archive] = str(unpacked(Path(archive).resolve()))
                self.archives[self._unpacked[archive]] = archive
            return self._unpacked[archive] + path.removeprefix(archive)
        return path

    def matches(self, cell: str, part: str = "", label: str = "") -> list[str]:
        """The files that fit best. The row's split and class choose between files of one name."""
        if os.path.isfile(plain := self.plain(cell)):  # noqa: PTH113 (never raises)
            return [plain]
        cell = cell.removeprefix(f"{self.folder.path}{os.sep}")
        if cell.startswith(os.sep) and os.path.isdir(cell.rpartition(os.sep)[0]):  # noqa: PTH112 (never raises)
            return []  # its folder is there and it is gone, so a namesake elsewhere is another picture
        for spelling in _spellings(cell):
            if found := self._search(spelling):
                break
        if part and self._splits_share_names and not any(map(part_meanings, cell.split("/")[:-1])):
            found = [file for file in found if self._parts(file) & {part, ""}]
        if len(found) > 1:
            found = [file for file in found if not any(map(says_companions, self._place(file)))] or found
        if len(found) > 1:
            found = [file for file in found if _folded(label) in map(_folded, self._place(file))] or found
        if len(found) > 1:
            found = [file for file in found if cell.rpartition("/")[2] in (stem(file), Path(file).name)] or found
        return found

    @cached_property
    def pictures(self) -> list[str]:
        """Those below the label file. From a folder such as annotations/, also those beside that."""
        self.has_searched = True
        found = self.folder.all_pictures()
        parent = Folder(self.folder.path.parent, Walker(self.folder.walker.scans))
        if says_notes(self.folder.name) and parent.path != self.folder.path:
            siblings = [child for child in parent.folders if child.name != self.folder.name]
            if found:  # masks, in that case
                siblings = [child for child in siblings if says_only_pictures(child.name)]
        else:
            siblings = [] if found else [child for child in parent.folders if says_only_pictures(child.name)]
        return found + [picture for sibling in siblings for picture in sibling.all_pictures()]

    @cached_property
    def _by_ending(self) -> dict[tuple[str, ...], list[str]]:
        """Each picture under its name, its folder and name, and so on."""
        index: dict[tuple[str, ...], list[str]] = {}
        for file in self.pictures:
            pieces = (*map(_folded, self._place(file)), _name_key(stem(file)))
            for start in range(len(pieces)):
                index.setdefault(pieces[start:], []).append(file)
        return index

    @cached_property
    def _splits_share_names(self) -> bool:
        """Then a missing train/7.jpg must not be taken for test/7.jpg."""
        return any(len({frozenset(self._parts(file)) for file in files}) > 1 for files in self._by_ending.values())

    def _search(self, spelling: str) -> list[str]:
        *folders, name = [_folded(piece) for piece in spelling.split("/") if piece not in ("", ".", "..")] or [""]
        ending = name[name.rfind(".") :] if is_picture(name) else ""
        pieces = (*folders, _name_key(name.removesuffix(ending)))
        for start in range(len(pieces)):
            found = [file for file in self._by_ending.get(pieces[start:], ()) if file.lower().endswith(ending)]
            # A missing cats/1.jpg is not dogs/1.jpg. Only folders that are not here may be dropped from a path.
            if found or (pieces[start] in self._folder_names and not ABSOLUTE.match(spelling)):
                return found
            if start == len(pieces) - 2 and pieces[start] in self._folder_names:
                break
        return []

    @cached_property
    def _folder_names(self) -> set[str]:
        return {folder for pieces in self._by_ending for folder in pieces[:-1]}

    def _place(self, file: str) -> list[str]:
        """The folders between the label file's and the picture."""
        inside = f"{self.folder.path}{os.sep}"
        base = inside if file.startswith(inside) else f"{self.folder.path.parent}{os.sep}"
        return folders_in(file.removeprefix(base))

    def _parts(self, file: str) -> set[str]:
        return {part for name in self._place(file) for part in part_meanings(name)} or {""}


def _spellings(cell: str) -> list[str]:
    path = cell.replace("\\", "/")
    if not ADDRESS.match(path):
        return [path]
    path = unquote(path.replace("?d=", "").partition("?")[0])
    return [path, UPLOAD_PREFIX.sub("", path)]


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _name_key(name: str) -> str:
    """A spreadsheet turns the id 007 into 7."""
    return (name.lstrip("0") or "0") if name.isdigit() else _folded(name)
