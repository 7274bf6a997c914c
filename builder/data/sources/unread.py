"""Files that a reading passes over, and that look as if they hold the labels."""

import os
import re
from pathlib import Path

from builder.data.sources.names import NOT_LABELS, part_meanings, words
from builder.data.sources.tables import TABLE_ENDINGS
from builder.data.sources.walking import is_picture, stem
from builder.support.wording import argument

HEAD_BYTES = 2**16
MOST_FILES = 200  # that are looked into
ENOUGH_MENTIONS = 10
LIST_THEM = "list them in a CSV file, as in images/1.jpg,cat"
BETWEEN_NAMES = re.compile(r"""[\s,;:|/\\"'<>=\[\]]+""")
LABEL_WORDS = {
    "label", "labels", "imagelabels", "annotation", "annotations", "annos", "gt", "truth", "groundtruth", "split",
    "splits",
}  # fmt: skip
BINARY_TABLES = (".mat", ".xls", ".ods", ".parquet", ".pkl", ".npy", ".npz", ".h5", ".db", ".sqlite", ".numbers")
BOXES = re.compile(r"\A\d+( [01]?\.\d+| [01]){4,}\s*$|<bndbox>|\"shape_type\"", re.MULTILINE)
PIXELS = re.compile(r"(?<![\d.])(?:[\d.]{1,20}[ ,;\t]{1,2}){64}")


def _head(file: str) -> str:
    """Only names and numbers are sought in it, so this need not be its true encoding."""
    try:
        with Path(file).open("rb") as opened:
            return opened.read(HEAD_BYTES).replace(b"\0", b"").decode(errors="replace")
    except OSError:
        return ""


def pixels_in_cells(file: str) -> str | None:
    if PIXELS.search(head := _head(file)) and not any(map(is_picture, re.split(r"[\s,;\"]", head))):
        return (
            f"{file}: its cells seem to be pixels, and a label file names picture files. Save each row as a picture, "
            "or reshape the rows to [count, height, width] in Python and call train(model, data=(images, labels))"
        )
    return None


def unread_labels(pictures: list[str], unread: list[str], *, is_weak: bool) -> str | None:
    """What is wrong with passing these files over. A weak reading has no labels, or guesses them from names."""
    unread = [file for file in unread if NOT_LABELS.isdisjoint(words(stem(file)))]
    if not unread:
        return None
    stems = set(map(stem, pictures))
    own_files = [file for file in unread if stem(file) in stems]
    if is_weak and 2 * len(own_files) > len(stems):
        are_boxes = any(BOXES.search(_head(file)) for file in own_files[:MOST_FILES])
        what = "boxes for object detection" if are_boxes else "notes on a single image"
        return (
            f"{own_files[0]}: has {what}, as do {len(own_files) - 1:,} more files, and these are not read. "
            f"A model here labels whole images, so {LIST_THEM}"
        )
    names = {file.rpartition(os.sep)[2] for file in pictures} | {name for name in stems if not name.isdigit()}
    for file in [file for file in unread if stem(file) not in stems][:MOST_FILES]:
        says_labels = not LABEL_WORDS.isdisjoint(words(Path(file).name))
        if not (is_weak or says_labels or part_meanings(stem(file))):
            continue
        if not pictures and (cause := pixels_in_cells(file)):
            return cause
        mentioned = names.intersection(BETWEEN_NAMES.split(_head(file)))
        names_images = len(mentioned) >= min(ENOUGH_MENTIONS, max(2, len(stems) / 2))
        if names_images and file.lower().endswith(TABLE_ENDINGS):
            return f"{file}: names the images, but gives no labels that can be read; {argument('data', file)} says why"
        if names_images or (is_weak and says_labels and file.lower().endswith(BINARY_TABLES)):
            return f"{file}: seems to have the labels, in a form that is not read; {LIST_THEM}"
    return None
