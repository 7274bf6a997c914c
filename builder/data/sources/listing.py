"""Labelled files, as a folder or a label file lists them."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path

import numpy as np

from builder.data.dataset import Array, Rows
from builder.errors import InputError
from builder.support.findings import Finding, valid_text
from builder.support.wording import setting

PART_NAMES = {
    "train": "train", "training": "train", "test": "test", "testing": "test",
    "val": "validation", "valid": "validation", "validation": "validation",
}  # fmt: skip
DIGIT = re.compile(r"\d")
# Those that cannot be decoded are here too, so that they are named as unreadable instead of passed over.
PICTURE_NAME = re.compile(
    r"\.(jpe?g|jpe|jfif|png|webp|bmp|tiff?|gif|hei[cf]|avif|jxl|jp2|p[bgnp]m|dng|cr[23]|nef|arw)$", re.I
)


@dataclass
class Listing:
    source: Path
    files: list[str]
    parts: list[str]
    targets: Array
    classes: tuple[str, ...]
    findings: list[Finding] = field(default_factory=list)
    lines: list[int] | None = None  # in a label file, where everything listed has to be a picture
    layout: str = ""  # in words, such as "a folder for each class"
    groups: list[str] | None = None  # of each file, such as its patient; "" for none
    grouped_by: str = ""  # in words, such as "the column patient_id"
    has_only_paths: bool = False  # as a label file whose classes are its images' folders
    label_files: list[str] = field(default_factory=list)  # that were read
    folder: Path = Path()  # that the source is, or lies in
    state: str = ""  # of that folder and the label files, when they were listed
    labels: tuple[str, ...] = ()  # as the source has them, where data.classes made other classes of them
    archives: dict[str, str] = field(default_factory=dict)  # by the folder in the cache that each was unpacked into

    @property
    def is_legend(self) -> bool:
        """With one image for each class, it shows the classes or numbers the files, and is nothing to learn from."""
        return self.targets.ndim == 1 and len(self.files) == len(self.classes)

    def row_labels(self) -> list[str]:
        """Each file's class, or else its tags or numbers as text."""
        if self.targets.ndim == 1:
            return [self.classes[number] for number in self.targets.tolist()]
        return [str(list(compress(zip(self.classes, row, strict=True), row))) for row in self.targets.tolist()]

    def of_rows(self, rows: Rows | list[int]) -> "Listing":
        return replace(
            self,
            files=[self.files[row] for row in rows],
            parts=[self.parts[row] for row in rows],
            targets=self.targets[rows],
            lines=self.lines and [self.lines[row] for row in rows],
            groups=self.groups and [self.groups[row] for row in rows],
        )

    def lasting_path(self, file: str) -> str:
        """As photos.zip/cat/1.jpg for a file in an archive, whose place in the cache may change."""
        for folder, archive in self.archives.items():
            if file.startswith(folder):
                return archive + file.removeprefix(folder)
        return file


def class_name(text: str) -> str:
    """The same for a name typed on any system: macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", " ".join(valid_text(text).split()))


def ordered_classes(names: Iterable[str]) -> tuple[str, ...]:
    """Sorted, with 2 before 10."""
    return tuple(sorted(set(names), key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(20), name), name)))


def require_one_spelling(listing: Listing) -> None:
    numbers_by_spelling: dict[str, list[int]] = {}
    for number, name in enumerate(listing.classes):
        if len(name) > 1:  # single letters may well be classes in both cases
            spelling = unicodedata.normalize("NFKC", name).casefold().rstrip(".,\0")
            numbers_by_spelling.setdefault(spelling, []).append(number)
    for numbers in numbers_by_spelling.values():
        if len(numbers) > 1 and listing.targets.dtype.kind != "f":
            marks = [listing.targets == n if listing.targets.ndim == 1 else listing.targets[:, n] for n in numbers]
            rows = [int(marked.argmax()) for marked in marks]
            (first_row, first), (row, name), *_ = sorted(zip(rows, [listing.classes[n] for n in numbers], strict=True))
            merging = setting("data.classes", {first: [first, name]})
            raise InputError(
                f"{_place(listing, row)}: '{name}' is another spelling of '{first}' ({_place(listing, first_row)}); "
                f"use one, or merge them with {merging}"
            )


def _place(listing: Listing, row: int) -> str:
    return f"{listing.source}:{listing.lines[row]}" if listing.lines else listing.files[row]


def numbered(labels: list[str], empty: Iterable[str] = ()) -> tuple[Array, tuple[str, ...]]:
    """Each label's number, and the classes. Those in `empty` are classes even with no file."""
    classes = ordered_classes([*labels, *empty])
    numbers = {name: number for number, name in enumerate(classes)}
    return np.array([numbers[label] for label in labels], np.int32), classes


def listing_of(source: Path, files: list[str], parts: list[str], labels: list[str]) -> Listing:
    return Listing(source, files, parts, *numbered(labels))


def left_out(what: str, files: list[str]) -> list[Finding]:
    """A finding such as "Left out 3 images with no label", or none."""
    return [Finding.about("passed_over", f"Left out {len(files):,} {what}", files)] if files else []


def joined(source: Path, listings: list[Listing]) -> Listing:
    """Several listings as one, with their classes, tags or values matched by name."""
    if len(listings) == 1:
        return listings[0]
    names = [name for listing in listings for name in listing.classes]
    are_values = listings[0].targets.dtype.kind == "f"
    classes = listings[0].classes if are_values else ordered_classes(names)
    numbers = {name: number for number, name in enumerate(classes)}
    whole = Listing(source, [], [], np.empty(0), classes, has_only_paths=listings[0].has_only_paths)
    targets, groups = [], []
    for listing in listings:
        if are_values and set(listing.classes) != set(classes):
            raise InputError(f"{listing.source}: has other columns than {listings[0].source}; use the same headings")
        positions = np.array([numbers[name] for name in listing.classes], np.int32)
        if listing.targets.ndim == 1:
            targets.append(positions[listing.targets])
        else:
            targets.append(np.zeros((len(listing.files), len(classes)), listing.targets.dtype))
            targets[-1][:, positions] = listing.targets
        whole.files += listing.files
        whole.parts += listing.parts
        whole.findings += listing.findings
        whole.label_files += listing.label_files
        whole.archives |= listing.archives
        whole.grouped_by = whole.grouped_by or listing.grouped_by
        groups += listing.groups or [""] * len(listing.files)
    whole.targets = np.concatenate(targets)
    whole.groups = groups if whole.grouped_by else None
    return whole


def renaming(listing: Listing, other: Listing) -> dict[str, str] | None:
    """The other's name for each class, if both sort the files that they share alike."""
    theirs = dict(zip(other.files, other.row_labels(), strict=True))
    rows = zip(listing.files, listing.row_labels(), strict=True)
    pairs = {(own, theirs[file]) for file, own in rows if file in theirs}
    names = dict(pairs)
    return names if len(pairs) == len(set(names.values())) else None


def includes(listing: Listing, other: Listing) -> bool:
    """Whether the listing has every picture of the other, with the same label and in any split that it holds out."""
    own = dict(zip(listing.files, zip(listing.row_labels(), listing.parts, strict=True), strict=True))
    for file, label, part in zip(other.files, other.row_labels(), other.parts, strict=True):
        if file not in own:
            if PICTURE_NAME.search(file):
                return False
        elif own[file][0] != label or part not in ("train", own[file][1]):
            return False
    return True
