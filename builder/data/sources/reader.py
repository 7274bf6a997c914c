"""What a layout is given, and what it has to provide."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from builder.data.sources.listing import Listing
from builder.data.sources.walking import Folder, Scans, Walker
from builder.spec import Config


class Source:
    """A folder of data. All layouts share it, so the disk is walked once."""

    def __init__(self, path: Path, config: Config) -> None:
        self.path = path
        self.config = config
        self._scans: Scans = {}
        self.folder = Folder(path, Walker(self._scans))

    def walker(self) -> Walker:
        return Walker(self._scans)


@dataclass(frozen=True)
class Layout:
    name: str  # the value of data.layout
    description: str
    read: Callable[[Source], Listing | None]  # None where the layout does not apply
    has_columns: bool = False  # so it can also give tags and numbers
    overrules: str = ""  # a layout that would misread whatever this one applies to
