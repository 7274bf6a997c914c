"""Files that a reading passes over, and that look as if they hold the labels."""

import re
from collections import Counter
from pathlib import Path

from builder.data.sources.names import NOT_LABELS, part_meanings, words
from builder.data.sources.walking import is_picture, stem
from builder.support.wording import argument

HEAD_BYTES = 2**16
MOST_FILES = 200  # that are looked into
LABEL_WORDS = {"label", "labels", "imagelabels", "annotation", "annotations", "annos", "gt", "truth", "groundtruth"}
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
    stems = set(map(stem, pictures)) if unread else set()
    own_files = [file for file in unread if stem(file) in stems]
    if is_weak and 2 * len(own_files) > len(stems):
        is_boxes = any(BOXES.search(_head(file)) for file in own_files[:MOST_FILES])
        what = "boxes for object detection" if is_boxes else "notes on a single image"
        return (
            f"{own_files[0]}: has {what}, as do {len(own_files) - 1:,} more files, and these are not read. "
            "A model here labels whole images, so list them in a CSV file, as in images/1.jpg,cat"
        )
    names = {Path(file).name for file in pictures} | {name for name in stems if not name.isdigit()} if unread else set()
    for file in [file for file in unread if stem(file) not in stems][:MOST_FILES]:
        if not pictures and (cause := pixels_in_cells(file)):
            return cause
        says_labels = not LABEL_WORDS.isdisjoint(words(Path(file).name)) or "split" in words(stem(file))
        if is_weak or says_labels or part_meanings(stem(file)):
            mentioned = Counter(token in names for token in set(re.split(r"[\s,;:|/\\\"'<>=\[\]]+", _head(file))))
            if mentioned[True] >= min(10, max(2, len(stems) / 2)):
                return (
                    f"{file}: names the images, but gives no labels that can be read; {argument('data', file)} says why"
                )
        if is_weak and file.lower().endswith(BINARY_TABLES) and says_labels:
            return f"{file}: seems to have the labels, in a form that is not read; save them as CSV, as in 1.jpg,cat"
    return None
