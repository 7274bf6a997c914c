"""Files that a reading passes over, and that look as if they hold the labels."""

import os
import re
from pathlib import Path

from builder.data.sources.finder import Finder
from builder.data.sources.labels import list_sheet
from builder.data.sources.listing import Listing, renaming
from builder.data.sources.names import NOT_LABELS, part_meanings, words
from builder.data.sources.reader import Source
from builder.data.sources.sheets import read_sheet
from builder.data.sources.tables import TABLE_ENDINGS, head_of, pixels_in_cells
from builder.data.sources.walking import Folder, stem
from builder.errors import InputError
from builder.support.findings import some

MOST_FILES = 50  # that are looked into
ENOUGH_MENTIONS = 10
LIST_THEM = "list them in a CSV file, as in images/1.jpg,cat"
BETWEEN_NAMES = re.compile(r"""[\s,;:|/\\"'<>=\[\]]+""")
LABEL_WORDS = {
    "label", "labels", "imagelabels", "annotation", "annotations", "annos", "gt", "truth", "groundtruth", "split",
    "splits",
}  # fmt: skip
BINARY_TABLES = (".mat", ".xls", ".ods", ".parquet", ".pkl", ".npy", ".npz", ".h5", ".db", ".sqlite", ".numbers")
BOXES = re.compile(r"\A\d+( [01]?\.\d+| [01]){4,}\s*$|<bndbox>|\"shape_type\"", re.MULTILINE)


def unread_labels(source: Source, reading: Listing | None, *, is_weak: bool) -> str | None:
    """What is wrong with passing over the source's other files. A weak reading has no labels, or only names."""
    others = [file for folder in source.folder.walk() for file in folder.others if file not in source.understood]
    others = [file for file in others if NOT_LABELS.isdisjoint(words(stem(file)))]
    if not others:
        return None
    pictures = source.folder.all_pictures()
    stems = set(map(stem, pictures))
    own_files = [file for file in others if stem(file) in stems]
    if is_weak and 2 * len(own_files) > len(stems):
        are_boxes = any(BOXES.search(head_of(file)) for file in own_files[:MOST_FILES])
        what = "boxes for object detection" if are_boxes else "notes on a single image"
        return (
            f"{own_files[0]}: has {what}, as do {len(own_files) - 1:,} more files, and these are not read. "
            f"A model here labels whole images, so {LIST_THEM}"
        )
    names = {file.rpartition(os.sep)[2] for file in pictures} | {name for name in stems if not name.isdigit()}
    for file in [file for file in others if stem(file) not in stems][:MOST_FILES]:
        if not pictures and (cause := pixels_in_cells(file)):
            return cause
        mentioned = names.intersection(BETWEEN_NAMES.split(head_of(file)))
        names_images = len(mentioned) >= min(ENOUGH_MENTIONS, max(2, len(stems) / 2))
        if cause := _cause(source, reading, Path(file), names_images=names_images, is_weak=is_weak):
            return f"{file}: {cause}"
    return None


def _cause(source: Source, reading: Listing | None, path: Path, *, names_images: bool, is_weak: bool) -> str | None:
    says_labels = not LABEL_WORDS.isdisjoint(words(path.name))
    is_in_a_class = reading and not set(reading.classes).isdisjoint(source.folder.relative(str(path)).split("/"))
    is_likely = is_weak or ((says_labels or part_meanings(path.stem)) and not is_in_a_class)
    if names_images and path.suffix.lower() in TABLE_ENDINGS:
        try:
            is_near = Folder(path.parent, source.walker()).holds_pictures
            finder = Finder(Folder(path.parent if is_near else source.path, source.walker()))
            listing = list_sheet(read_sheet(path, finder), source.config)
        except InputError as error:
            return f"names the images, but gives no labels that can be read ({error})" if is_likely else None
        if reading and (listing.is_legend or renaming(listing, reading) is not None):
            return None
        return f"gives other labels ({some(listing.classes)}); to use them, put all in one file in {source.path}"
    if is_likely and (names_images or (is_weak and says_labels and path.suffix.lower() in BINARY_TABLES)):
        return f"seems to have the labels, in a form that is not read; {LIST_THEM}"
    return None
