"""`data.pattern`: paths as the user describes them, such as {group}/slides/{label}/*."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from builder.data.sources.companions import without_companions
from builder.data.sources.folds import fold_parts
from builder.data.sources.groups import group_by_path
from builder.data.sources.listing import Listing, class_name, left_out, listing_of
from builder.data.sources.names import part_meanings, parts_named, says_companions, says_to_predict, says_unlabelled
from builder.data.sources.reader import Source
from builder.data.sources.walking import Folder
from builder.errors import InputError
from builder.spec.reading import FIELD
from builder.support.findings import Finding

KEY = "data.pattern"
TOKEN = re.compile(r"(\*\*/?|\*|#|\{\w+\})")
WILDCARDS = {"**/": "(?:[^/]*/)*?", "**": ".*", "*": "[^/]*", "#": r"\d+"}

Fields = dict[str, str]  # what a path has for {label}, {split}, {group} and {fold}


@lru_cache(maxsize=256)
def _expressions(pattern: str) -> list[re.Pattern[str]]:
    """A label is first sought without digits, so that {label}_* finds great_dane in great_dane_7_2."""

    def expression(label: str) -> re.Pattern[str]:
        pieces = []
        for token in TOKEN.split(class_name(pattern)):
            if FIELD.fullmatch(token):
                pieces.append(label if token == "{label}" else "([^/]+?)")
            else:
                pieces.append(WILDCARDS.get(token) or re.escape(token))
        return re.compile("".join(pieces), re.IGNORECASE)

    return [expression(r"([^/\d]*[^\W\d_])"), expression("([^/]+?)")]


def fields_of(path: str, patterns: Sequence[str]) -> Fields | None:
    """By the first pattern that fits. The picture's ending counts only where the pattern cannot do without it."""
    path = class_name(path)
    for pattern in patterns:
        for text in (path.rpartition(".")[0], path):
            if match := next(filter(None, (each.fullmatch(text) for each in _expressions(pattern))), None):
                fields: Fields = {}
                for name, value in zip(FIELD.findall(pattern), match.groups(), strict=True):
                    fields[name] = class_name(f"{fields.get(name, '')} {value}")
                if len(patterns) > 1:  # as in [train/{label}/*, test/{label}_*]
                    for name in pattern.split("/")[:-1]:
                        if part_meanings(name) and not TOKEN.search(name):
                            fields.setdefault("split", name)
                return fields
    return None


def _matched(source: Source, files: list[str], patterns: Sequence[str]) -> dict[str, Fields]:
    """A pattern starts at the source, or else inside the folders that wrap everything, as in most archives."""
    if not files:
        raise source.config.error(KEY, f"{source.path} has no images")
    top: Folder | None = source.folder
    while top:
        found = {file: fields for file in files if (fields := fields_of(top.relative(file), patterns)) is not None}
        if found:
            return found
        inner: list[Folder] = [child for child in top.folders if child.holds_pictures]
        top = inner[0] if len(inner) == 1 else None
    if not any(pattern.endswith("*") for pattern in patterns):  # then it may name only the folders
        with suppress(InputError):
            return _matched(source, files, [f"{pattern}/*" for pattern in patterns])
    message = f"{' or '.join(patterns)} fits no image's whole path, such as {source.folder.relative(files[0])}"
    raise source.config.error(
        KEY, f"{message}; it starts below the source, * stands for any one name, and ** for any number of folders"
    )


def read_by_pattern(source: Source, patterns: Sequence[str]) -> Listing:
    pictures = {folder: folder.pictures for folder in source.folder.walk() if folder.pictures}
    found = _matched(source, [file for files in pictures.values() for file in files], patterns)
    in_all_paths = set.intersection(*(set(folder.path.parts) for folder in pictures))
    written = in_all_paths.union(*(pattern.split("/") for pattern in patterns))
    labels = {}
    for folder, files in pictures.items():
        # A wildcard does not stand for masks. The user has to name their folder.
        masks = {class_name(name) for name in folder.path.parts if name not in written and says_companions(name)}
        for file in without_companions(str(folder.path), files)[0]:
            row = found.get(file)
            if row and not says_unlabelled(row["label"]) and masks <= {row["label"], row.get("group")}:
                labels[file] = row["label"]
    if len(labels) > 2 and len(set(labels.values())) == len(labels) and "{label}" in patterns[0].rpartition("/")[2]:
        message = f"gives each image a label of its own, such as {next(iter(labels.values()))}"
        raise source.config.error(KEY, f"{message}; end it with the file's name, as in {patterns[0]}/*")
    listing = listing_of(source.path, list(labels), ["train"] * len(labels), list(labels.values()))
    listing.layout = f"paths like {' or '.join(patterns)}"
    unfitted = [file for files in pictures.values() for file in files if file not in found]
    listing.findings += left_out(f"images that {KEY} does not fit", unfitted)
    return _with_fields(source, listing, found)


def with_pattern(source: Source, listing: Listing, patterns: Sequence[str]) -> Listing:
    """For labels that come from elsewhere, to which a pattern adds splits and groups."""
    found = _matched(source, listing.files, patterns)
    if unfitted := [file for file in listing.files if file not in found]:
        message = f"{len(unfitted):,} images get no split or group from {KEY}, as it does not fit their paths"
        listing.findings.append(Finding.about("reading", message, unfitted))
    return _with_fields(source, listing, found)


def _with_fields(source: Source, listing: Listing, found: dict[str, Fields]) -> Listing:
    config = source.config
    names = [found.get(file, {}).get("split", "") for file in listing.files]
    parts = parts_named(names)
    for file, name in zip(listing.files, names, strict=True):
        if name and name not in parts and not says_to_predict(name):
            message = f"{{split}} is '{name}' in {source.folder.relative(file)}"
            raise config.error(KEY, f"{message}, and should be train, validation or test; use * or {{fold}} there")
    listing = listing.of_rows([row for row, name in enumerate(names) if not name or name in parts])
    rows = [found.get(file, {}) for file in listing.files]
    listing.parts = [parts.get(row.get("split", ""), part) for row, part in zip(rows, listing.parts, strict=True)]
    if any("fold" in row for row in rows):
        listing.parts, finding = fold_parts(listing.parts, [row.get("fold", "") for row in rows], config.data)
        listing.findings.append(finding)
    if any("group" in row for row in rows) and not config.data.group:
        listing.groups, listing.grouped_by = [row.get("group", "") for row in rows], "{group} in the path"
    return group_by_path(listing, source.folder, config)
