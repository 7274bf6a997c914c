"""Pictures in one folder, or in one for each split, with the class in each name: cat.7.jpg or 007_cat.jpg."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from re import Pattern

from builder.data.sources.companions import picture_folders, without_companions
from builder.data.sources.listing import Listing, class_name, left_out, listing_of
from builder.data.sources.names import FEWEST_IN_A_CLASS, NOT_CLASSES, part_meanings, words
from builder.data.sources.patterns import read_by_pattern
from builder.data.sources.reader import Layout, Source
from builder.data.sources.split_folders import picture_level, split_folders, unwrapped
from builder.data.sources.walking import Folder, stem

AT_START = (
    re.compile(r"(\D*[^\W\d_])[\W_]*\d+([\W_].*)?"),  # great_dane_7, cat (7), cat7
    re.compile(r"(\D*?[^\W\d_])[\W_]+[^\W_]*\d.*"),  # cat_f3a9
    re.compile(r"([^\W\d_]+[\W_]?\d+)[\W_].*"),  # class2_7
)
AT_END = (re.compile(r"(?:.*\d[^\W_]*[\W_]+|\d+)([^\W\d_]\D*)"),)
FIRST_PIECE = re.compile(r"([^\W_]+)[\W_].*")  # 3_17 could be a date or a patient, so only on request
LAST_PIECE = re.compile(r".*[\W_]([^\W_]+)")
NAMED_SHARE = 0.9


def _layout(name: str, description: str, patterns: Sequence[Pattern[str]], on_request: Pattern[str]) -> Layout:
    return Layout(name, description, partial(_read, name, patterns, on_request), reads_names=True)


def _read(name: str, patterns: Sequence[Pattern[str]], on_request: Pattern[str], source: Source) -> Listing | None:
    root = unwrapped(source.folder)
    splits = {picture_level(folder): part for folder, part in (split_folders(root) or {root: "train"}).items()}
    if any(map(picture_folders, splits)):
        return None
    first = next((folder for folder, part in splits.items() if part == "train"), next(iter(splits)))
    is_requested = source.config.data.layout == name
    for pattern in (*patterns, on_request) if is_requested else patterns:
        labels = _labels(first, pattern)
        if _are_classes(labels) and (is_requested or not _are_from_a_camera(labels)):
            return _listed(source, splits, pattern, set(labels.values()))
    return None


def _listed(source: Source, splits: dict[Folder, str], pattern: Pattern[str], classes: set[str]) -> Listing:
    labels: dict[str, str] = {}
    parts: dict[str, str] = {}
    for folder, part in splits.items():
        found = _labels(folder, pattern)
        parts |= dict.fromkeys(found, part)
        if not (classes - {""}).isdisjoint(found.values()):
            labels |= {file: label for file, label in found.items() if label}
    listing = listing_of(source.path, list(labels), [parts[file] for file in labels], list(labels.values()))
    listing.findings += left_out("images with no class in their names", [file for file in parts if file not in labels])
    return listing


def known_classes_in_names(folder: Folder, classes: set[str]) -> dict[str, str]:
    """Each picture's class, if every name in the folder has one of these."""
    for pattern in (*AT_START, *AT_END):
        labels = _labels(folder, pattern)
        if classes.issuperset(labels.values()):
            return labels
    return {}


def _labels(folder: Folder, pattern: Pattern[str]) -> dict[str, str]:
    labels = {}
    for file in without_companions(str(folder.path), folder.pictures)[0]:
        match = pattern.fullmatch(class_name(stem(file)))
        labels[file] = match[1] if match else ""
    return labels


def _are_classes(labels: dict[str, str]) -> bool:
    counts = Counter(filter(None, labels.values()))
    is_named = counts.total() >= NAMED_SHARE * len(labels)
    return is_named and 1 < len(counts) <= counts.total() / FEWEST_IN_A_CLASS


def _are_from_a_camera(labels: dict[str, str]) -> bool:
    """IMG_7 and DSC_8 are not two classes, and neither are train_7 and test_8."""
    names = set(labels.values()) - {""}
    return all(map(part_meanings, names)) or any(words(name) and NOT_CLASSES.issuperset(words(name)) for name in names)


def _read_teachable_machine(source: Source) -> Listing | None:
    pictures = unwrapped(source.folder).pictures
    is_its_project = pictures and all("-!-" in stem(file) for file in pictures)
    return read_by_pattern(source, ["{label}-!-*"]) if is_its_project else None


TEACHABLE_MACHINE = Layout(
    "teachable-machine", "a Teachable Machine project", _read_teachable_machine, overrules="class-starts-name"
)
STARTS_NAME = _layout("class-starts-name", "the class at the start of each name", AT_START, FIRST_PIECE)
ENDS_NAME = _layout("class-ends-name", "the class at the end of each name", AT_END, LAST_PIECE)
