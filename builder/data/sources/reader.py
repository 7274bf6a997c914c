"""What a layout is given, and what it has to provide."""

import filecmp
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from builder.data.sources.listing import Listing
from builder.data.sources.names import says_companions
from builder.data.sources.walking import Folder, Scans, Walker
from builder.spec import Config


class Source:
    """A folder of data. All layouts share it, so the disk is walked once."""

    def __init__(self, path: Path, config: Config) -> None:
        self.path = path
        self.config = config
        self._scans: Scans = {}
        self.folder = Folder(path, Walker(self._scans))
        self.understood: set[str] = set()  # files that name the images, and that a layout has read as a table

    def walker(self) -> Walker:
        return Walker(self._scans)

    def leave_out_second_copies(self) -> list[str]:
        """Hides each folder that only repeats what is beside it, and returns its pictures. It has to come first."""
        copies = []
        for folder in Folder(self.path, self.walker()).walk():
            for child in [child for child in folder.folders if _repeats(child, folder)]:
                copies += child.all_pictures()
                folder.folders.remove(child)
                scan = self._scans[str(folder.path)]
                scan[:] = [entry for entry in scan if entry.name != child.name]
        return copies


def _repeats(inner: Folder, outer: Folder) -> bool:
    """As cells/cells/cat/1.png repeats cells/cat/1.png, where an archive was unpacked twice."""
    if not any((outer.path / child.name).is_dir() for child in inner.folders) or says_companions(inner.name):
        return False
    twins = ((file, outer.path / inner.relative(file)) for folder in inner.walk() for file in folder.pictures)
    return inner.holds_pictures and all(twin.is_file() and filecmp.cmp(file, twin) for file, twin in twins)


@dataclass(frozen=True)
class Layout:
    name: str  # the value of data.layout
    description: str
    read: Callable[[Source], Listing | None]  # None where the layout does not apply
    has_columns: bool = False  # so it can also give tags and numbers
    reads_names: bool = False  # of the files, for their classes
    overrules: str = ""  # a layout that would misread whatever this one applies to
