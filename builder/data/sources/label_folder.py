"""A folder that holds its label file, or one for each split."""

import os
from pathlib import Path

from builder.data.sources.columns import label_columns
from builder.data.sources.companions import picture_folders
from builder.data.sources.finder import Finder
from builder.data.sources.folders import class_places, read_places
from builder.data.sources.joining import as_list_of_splits, with_joined_lists, with_listed_splits
from builder.data.sources.labels import list_sheet
from builder.data.sources.listing import Listing, class_name, includes, joined, left_out
from builder.data.sources.names import NOT_LABELS, part_meanings, parts_named, says_notes, says_only_pictures, words
from builder.data.sources.reader import Layout, Source
from builder.data.sources.sheets import ROWS_TO_JUDGE_BY, Sheet, read_sheet
from builder.data.sources.split_columns import SplitColumns
from builder.data.sources.split_folders import class_level, split_folders, unwrapped
from builder.data.sources.tables import TABLE_ENDINGS, NotLabelsError
from builder.data.sources.walking import Folder, Walker, stem
from builder.errors import InputError
from builder.spec import Config
from builder.support.findings import Finding
from builder.support.wording import argument

MOST_LABEL_FILES = 30  # a folder with more has a note for each picture


def read_one(path: Path, config: Config) -> Listing:
    """A label file that is itself the source."""
    finder = Finder(Folder(path.parent, Walker()))
    tables = _tables(finder.folder)
    listing = list_sheet(with_joined_lists(read_sheet(path, finder), tables), config)
    listing.layout = "a label file"
    if finder.has_searched:
        listed = {*listing.files, *(example for finding in listing.findings for example in finding.examples)}
        listing.findings += left_out(
            "images that no row names", [file for file in finder.pictures if file not in listed]
        )
    others = [str(file) for file in tables if part_meanings(file.stem) not in ((), part_meanings(path.stem))]
    if others := [file for file in others if file not in listing.label_files]:
        message = "Passed over the label files of other splits; give their folder as the data to use them"
        listing.findings.append(Finding.about("passed_over", message, others))
    return listing


def _read(source: Source) -> Listing | None:
    sheets = _sheets(source.folder, "")
    if not sheets:
        return None
    parts = parts_named(name for _, name in sheets)
    if len(sheets) > 1:
        sheets = [as_list_of_splits(sheet, name) for sheet, name in sheets]
        legends = [sheet for sheet, name in sheets if name not in parts and _is_legend(sheet, source.config)]
        source.understood |= {str(sheet.path) for sheet in legends}
        sheets = [(sheet, name) for sheet, name in sheets if not any(sheet is legend for legend in legends)]
    lists = []  # of images with no labels, which may give their splits
    by_part: dict[str, Listing] = {}
    in_training = [sheet for sheet, name in sheets if parts.get(name, "train") == "train"]
    training = max(in_training, key=lambda sheet: len(sheet.header), default=None)
    # Held-out files are read first, so that folds fill only the splits that they leave.
    for sheet, name in sorted(sheets, key=lambda found: parts.get(found[1], "train") == "train"):
        part = parts.get(name, "train")
        if training and sheet is not training and _lacks_labels_of(sheet, part, training, source.config):
            lists.append((sheet, part))
            continue
        try:
            listing = list_sheet(sheet, source.config, part, by_part.keys() - {part})
        except NotLabelsError:
            lists.append((sheet, part))
            continue
        source.understood.add(str(sheet.path))
        by_part[part] = _fuller(source, by_part.get(part, listing), listing)
    if not by_part:
        return None
    listings = sorted(by_part.values(), key=lambda listing: "train" not in listing.parts)
    listings = [listings[0], *(other for other in listings[1:] if not includes(listings[0], other))]
    listing = joined(source.path, listings + _splits_in_class_folders(source, listings))
    return with_listed_splits(listing, lists, source.config)


def _is_legend(sheet: Sheet, config: Config) -> bool:
    """As the Meta.csv of traffic signs is, which has one drawing for each class."""
    try:
        return list_sheet(sheet, config).is_legend
    except InputError:
        return False


def _sheets(folder: Folder, split: str, depth: int = 0) -> list[tuple[Sheet, str]]:
    """Each label file, with the name that gives its split: its folder's, or else its own."""
    sheets = []
    finder = Finder(folder)
    tables = _tables(folder)
    for path in tables:
        try:
            sheet = with_joined_lists(read_sheet(path, finder), tables)
        except NotLabelsError:
            continue
        if any(cell and finder.matches(cell) for cell in sheet.column(sheet.image_column)[:ROWS_TO_JUDGE_BY]):
            sheets.append((sheet, split or _split_in_name(path.stem)))
    used = {path for sheet, _ in sheets for path in sheet.joined}
    sheets = [(sheet, name) for sheet, name in sheets if sheet.path not in used]
    is_wrapper = len(folder.folders) == 1 or len(picture_folders(folder)) == 1
    for child in folder.folders if depth < 4 else ():
        is_split = part_meanings(child.name) and not (is_wrapper and split_folders(child))
        if is_split or is_wrapper or says_notes(child.name) or says_only_pictures(child.name):
            sheets += _sheets(child, split or (child.name if is_split else ""), depth + 1)
    return sheets


def _split_in_name(name: str) -> str:
    """train_test_split.csv is of no one split."""
    return name if len({part_meanings(word) for word in words(name)} - {()}) <= 1 else ""


def _tables(folder: Folder) -> list[Path]:
    tables = [file for file in folder.files if file.lower().endswith(TABLE_ENDINGS)]
    if tables:
        pictures = set(map(stem, folder.pictures))
        tables = [file for file in tables if stem(file) not in pictures and NOT_LABELS.isdisjoint(words(stem(file)))]
    return [Path(file) for file in tables if os.path.isfile(file)] if len(tables) <= MOST_LABEL_FILES else []  # noqa: PTH113


def _lacks_labels_of(sheet: Sheet, part: str, training: Sheet, config: Config) -> bool:
    """A competition's test.csv has the other columns of train.csv, and none of them is the label."""
    if part != "test" and not config.data.columns:
        return False
    columns = label_columns(training, SplitColumns(training, config).all, config)
    wanted = {training.header[column].lower() for column in columns}
    can_tell = config.data.columns or (sheet.has_header and training.has_header)
    return bool(wanted and can_tell) and wanted.isdisjoint(map(str.lower, sheet.header))


def _fuller(source: Source, one: Listing, other: Listing) -> Listing:
    if one is other or (includes(one, other) and (one.groups or not other.groups)):
        return one
    if includes(other, one):
        return other
    raise InputError(
        f"{source.path}: both {one.source.name} and {other.source.name} could be the labels; "
        f"give one, as in {argument('data', one.source)}"
    )


def _splits_in_class_folders(source: Source, listings: list[Listing]) -> list[Listing]:
    """Those that no label file covers, as where only the validation folder has one."""
    if listings[0].targets.ndim > 1:
        return []
    listed = {file for listing in listings for file in listing.files}
    places = []
    root = unwrapped(source.folder)
    are_all_held_out = all("train" not in listing.parts for listing in listings)
    if are_all_held_out and {class_name(child.name) for child in root.folders} >= set(listings[0].classes):
        rest = read_places(source, class_places(root, "train"))  # the lists take their images out of class folders
        return [rest.of_rows([row for row, file in enumerate(rest.files) if file not in listed])]
    for folder, part in split_folders(root).items():
        level = class_level(folder)
        if level and listed.isdisjoint(folder.all_pictures()):
            names = {class_name(child.name) for child in level.folders}
            if part == "train" or not names.isdisjoint(listings[0].classes):
                places += class_places(level, part)
    return [read_places(source, places)] if places else []


LAYOUT = Layout("label-file", "a label file in the folder", _read, has_columns=True)
