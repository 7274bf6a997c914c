"""Data as release 0.1.0 read and split it, which its runs have to get again. They trained on it, so it is sound."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from builder.data import Collection, read_source, require_source
from builder.data.collecting import collect
from builder.data.dataset import Array, Rows
from builder.data.images import Decoder
from builder.data.sources import sheets
from builder.data.sources.columns import LABEL_HEADINGS, NUMBERING_HEADING, are_marks, label_columns
from builder.data.sources.finder import Finder
from builder.data.sources.layouts import folder_of
from builder.data.sources.listing import PART_NAMES, Listing, class_name, listing_of, ordered_classes
from builder.data.sources.names import plain_part
from builder.data.sources.split_columns import SPLIT_HEADINGS
from builder.data.sources.targets import read_targets, separated_tags
from builder.data.sources.walking import Folder, Walker
from builder.data.splits import with_held_out
from builder.errors import InputError
from builder.spec import Config
from builder.spec.recipe import Data
from builder.support.progress import Progress


def read(config: Config, progress: Progress, *, download: bool = True) -> Collection:
    if config.data.is_public:
        return read_source(config, progress, download=download)
    require_source(config)
    decoder = replace(Decoder.of(config), digests_all_bits=False)
    return collect(listing(config), decoder, config.with_data(copies="exact").data, progress)


def rows(collection: Collection, data: Data) -> dict[str, Rows]:
    """Only exact copies stayed together, and the source's own splits were kept as they were."""
    ungrouped = replace(collection, copies=None, named_groups=())
    return with_held_out(ungrouped, collection.parts, data.model_copy(update={"min_validation": 0}))


def listing(config: Config) -> Listing:
    source = Path(config.data.source)
    folder = folder_of(source)
    return _label_file(source, config) if folder == source.parent else _class_folders(folder)


def _class_folders(source: Path) -> Listing:
    files, parts, labels = [], [], []
    for split, part in _splits(Folder(source, _EveryLink())).items():
        for folder in split.folders:
            found = list(_files_under(folder, above=set()))
            files += found
            parts += [part] * len(found)
            labels += [class_name(folder.name)] * len(found)
    return listing_of(source, files, parts, labels)


def _splits(root: Folder) -> dict[Folder, str]:
    """Only the plain names are splits, and whatever is inside them is a class."""
    named = {child: part for child in root.folders if (part := plain_part(child.name))}
    if any(child.folders for child in named):
        return named
    if len(root.folders) == 1 and root.folders[0].folders:
        return _splits(root.folders[0])
    return {root: "train"}


class _EveryLink(Walker):
    def _is_skipped(self, link: Path) -> bool:
        return not link.is_dir() and super()._is_skipped(link)


def _files_under(folder: Folder, above: set[Path]) -> Iterator[str]:
    if folder.path.resolve() in above:
        return
    inner = {str(child.path): child for child in folder.folders}
    for path in sorted([*folder.files, *inner]):
        yield from _files_under(inner[path], above | {folder.path.resolve()}) if path in inner else [path]


def _label_file(path: Path, config: Config) -> Listing:
    finder = Finder(Folder(path.parent, Walker()))
    lines, separator, _ = sheets.read_table(path, finder)
    start, image_column = sheets.by_endings(path, lines, lambda _: False) or sheets.by_ids(path, lines, finder)
    sheet = sheets.sheet_of(path, separator, lines, start, image_column, finder)
    headings = {column: heading.lower() for column, heading in enumerate(sheet.header) if column != image_column}
    parts = ["train"] * len(sheet.rows)
    for column, heading in headings.items():
        if heading in SPLIT_HEADINGS and any(cell.lower() in PART_NAMES for cell in sheet.column(column)):
            parts = [plain_part(cell) or "train" for cell in sheet.column(column)]
            del headings[column]
            break
    headed = [column for column, heading in headings.items() if heading in LABEL_HEADINGS]
    unnumbered = [column for column, heading in headings.items() if not NUMBERING_HEADING.fullmatch(heading)]
    columns = label_columns(sheet, [], config) if config.data.columns else headed or unnumbered or list(headings)
    if not columns:
        raise InputError(f"{path}: has no column of labels beside the image")
    files = [finder.plain(cell) for cell in sheet.column(image_column)]
    targets, classes = _targets(sheet, columns, files, config)
    first_rows: dict[tuple[str, str], int] = {}
    for row, image in enumerate(zip(files, parts, strict=True)):
        first = first_rows.setdefault(image, row)
        if config.task_kind.labels == "tags":
            targets[first] = np.maximum(targets[first], targets[row])
    kept = list(first_rows.values())
    found = Listing(path, [files[row] for row in kept], [parts[row] for row in kept], targets[kept], classes)
    found.lines = [sheet.rows[row].line for row in kept]
    return found


def _targets(
    sheet: sheets.Sheet, columns: list[int], files: list[str], config: Config
) -> tuple[Array, tuple[str, ...]]:
    kind, cells = config.task_kind.labels, [class_name(cell) for cell in sheet.column(columns[0])]
    if kind == "numbers" or len(columns) > 1:
        return read_targets(sheet, columns, files, config)
    if kind == "class":
        labelled = listing_of(sheet.path, files, [], [re.sub(r"^(\d+)[.,]00?$", r"\1", cell) for cell in cells])
        return labelled.targets, labelled.classes
    if are_marks(sheet, columns[0]):
        return read_targets(sheet, columns, files, config)
    tag_lists = separated_tags(cells, files)
    tags = ordered_classes(tag for own in tag_lists for tag in own)
    return np.array([[tag in own for tag in tags] for own in tag_lists], np.uint8), tags
