"""A label file: each image's class, tags or numbers, with its split and its group."""

import os
from collections.abc import Collection
from dataclasses import replace
from itertools import compress

import numpy as np

from builder.data.sources.columns import BOX_HEADING, MARKS, NO_LABEL, group_columns, label_columns, spoken
from builder.data.sources.folds import fold_parts
from builder.data.sources.listing import Listing, class_name, left_out
from builder.data.sources.names import part_meanings, parts_named, says_only_pictures, says_unlabelled
from builder.data.sources.sheets import Sheet
from builder.data.sources.split_columns import UNLABELLED, SplitColumns
from builder.data.sources.tables import NotLabelsError, Row
from builder.data.sources.targets import read_targets
from builder.data.sources.walking import is_picture
from builder.spec import Config
from builder.support.findings import Finding, some


def list_sheet(sheet: Sheet, config: Config, part: str = "train", taken: Collection[str] = ()) -> Listing:
    """`part` is the split of rows that name none, and `taken` are the splits that other label files give."""
    splits = SplitColumns(sheet, config)
    columns = label_columns(sheet, splits.all, config)
    for row in sheet.rows:
        if not row.cells[sheet.image_column]:
            raise sheet.error(row, sheet.image_column, "names no image")
    stated = splits.parts()
    files = _files(sheet, stated, columns, config)
    if has_only_paths := not columns:
        sheet, columns = _with_folders_as_labels(sheet, files, config)
    parts = stated or _parts_by_folder(sheet, files, columns) or ["train"] * len(files)
    parts = [part if found == "train" else found for found in parts]
    headings = some([sheet.header[column] for column in columns])
    findings = [Finding(kind="reading", message=f"Labels from {class_name(sheet.path.name)}: {headings}")]
    if sheet.encoding != "utf-8":
        accented = [cell for row in sheet.rows for cell in row.cells if not cell.isascii()]
        message = f"Read {class_name(sheet.path.name)} as {sheet.encoding.upper()} text, as it is not UTF-8"
        findings.append(Finding.about("reading", message, list(dict.fromkeys(accented))))
    if sheet.skipped:
        findings.append(
            Finding.about("passed_over", "Passed over as a title", [f"line {row.line}" for row in sheet.skipped])
        )
    if folds := splits.row_folds():
        parts, finding = fold_parts(parts, folds, config.data, taken)
        findings.append(finding)

    is_kept = _labelled_rows(sheet, columns, parts, config)
    findings += left_out("images with no label", list(compress(files, (not kept for kept in is_kept))))
    if not any(is_kept):
        raise NotLabelsError(f"{sheet.path}: no row has a label")
    sheet = replace(sheet, rows=list(compress(sheet.rows, is_kept)))
    if len(columns) > 1:  # Roboflow has a column for the rows that were just left out
        columns = [column for column in columns if not says_unlabelled(sheet.header[column])]
    files, parts = list(compress(files, is_kept)), list(compress(parts, is_kept))
    listing = _one_row_an_image(sheet, columns, files, parts, config)
    return replace(listing, findings=findings, has_only_paths=has_only_paths)


def _one_row_an_image(sheet: Sheet, columns: list[int], files: list[str], parts: list[str], config: Config) -> Listing:
    kind = config.task_kind.labels
    targets, classes = read_targets(sheet, columns, files, config)
    first: dict[tuple[str, str], int] = {}
    for index, row in enumerate(sheet.rows):
        earlier = first.setdefault((files[index], parts[index]), index)
        if kind == "tags":  # one row for each tag is a common layout
            targets[earlier] = np.maximum(targets[earlier], targets[index])
        elif earlier != index and not np.array_equal(targets[earlier], targets[index]):
            message = f"line {sheet.rows[earlier].line} gives this image another label; keep one"
            if kind == "class":
                message += ", or set head.task to multilabel"
            if any(BOX_HEADING.fullmatch(spoken(heading)) for heading in sheet.header):
                message += ". These rows are boxes for object detection, and a model here labels whole images"
            raise sheet.error(row, columns[0], message)
    kept = list(first.values())
    rows = [sheet.rows[index] for index in kept]
    listing = Listing(sheet.path, [file for file, _ in first], [part for _, part in first], targets[kept], classes)
    listing.lines = [row.line for row in rows]
    listing.label_files = [str(path) for path in (sheet.path, *sheet.joined)]
    listing.archives = sheet.finder.archives
    if grouping := group_columns(sheet, columns, config):
        listing.groups = [_group(sheet, row, grouping) for row in rows]
        listing.grouped_by = f"the column {sheet.header[grouping[0]]}"
    return listing


def _files(sheet: Sheet, parts: list[str] | None, columns: list[int], config: Config) -> list[str]:
    """An image that is not found keeps the path that its row gives, and is reported when it is read."""
    cells = sheet.column(sheet.image_column)
    own_part = (part_meanings(sheet.path.stem) or part_meanings(sheet.path.parent.name) or ("train",))[0]
    files = []
    for index, (row, cell) in enumerate(zip(sheet.rows, cells, strict=True)):
        part = parts[index] if parts else own_part
        label = row.cells[columns[0]] if columns else ""
        found = sheet.finder.matches(cell, part, label)
        if not found and part == "validation":  # often a share of the training folder
            found = sheet.finder.matches(cell, "train", label)
        if len(found) > 1:
            raise sheet.error(row, sheet.image_column, f"'{cell}' could be {found[0]} or {found[1]}; give its path")
        files.append(found[0] if found else sheet.finder.plain(cell))
    return files


def _with_folders_as_labels(sheet: Sheet, files: list[str], config: Config) -> tuple[Sheet, list[int]]:
    """A list of files, perhaps with their splits, takes its classes from their folders."""
    names = [class_name(os.path.basename(os.path.dirname(file))) for file in files]  # noqa: PTH119, PTH120
    says_nothing = all(part_meanings(name) or says_only_pictures(name) for name in set(names))
    if config.task_kind.labels != "class" or len(set(names)) < 2 or says_nothing:
        raise NotLabelsError(f"{sheet.path}:{sheet.rows[0].line}: has no column of labels beside the image")
    rows = [Row(row.line, [*row.cells, name]) for row, name in zip(sheet.rows, names, strict=True)]
    return replace(sheet, header=[*sheet.header, "each image's folder"], rows=rows), [len(sheet.header)]


def _parts_by_folder(sheet: Sheet, files: list[str], columns: list[int]) -> list[str] | None:
    """Where every image lies in a folder named after a split, and that is not its class."""
    paths = list(map(os.path.abspath, files))
    inside = f"{os.path.commonpath(paths)}{os.sep}"
    names = [path.removeprefix(inside).partition(os.sep)[0] for path in paths]
    if any(map(is_picture, names)):
        return None
    parts = parts_named(names)
    if len(parts) < len(set(names)) or "train" not in parts.values() or names == sheet.column(columns[0]):
        return None
    return [parts[name] for name in names]


def _labelled_rows(sheet: Sheet, columns: list[int], parts: list[str], config: Config) -> list[bool]:
    """A test set often comes without labels, and so do Label Studio's open tasks. Elsewhere a gap is an error."""
    kind = config.task_kind.labels
    has_marks = kind != "numbers" and len(columns) > 1
    unmarked = [mark for mark, value in MARKS.items() if has_marks and not value]
    blanks = {*NO_LABEL, "[]", "-1", "unknown", *unmarked}
    is_blank = [all(row.cells[column].lower() in blanks for column in columns) for row in sheet.rows]
    in_training = {row.cells[columns[0]] for row, part in zip(sheet.rows, parts, strict=True) if part == "train"}
    test_has_labels = any(part == "test" and not blank for part, blank in zip(parts, is_blank, strict=True))
    is_export = "annotation_id" in sheet.header
    open_columns = [column for column in columns if has_marks and says_unlabelled(sheet.header[column])]
    is_kept = []
    for row, part, blank in zip(sheet.rows, parts, is_blank, strict=True):
        cell = row.cells[columns[0]]
        is_empty_class = kind == "class" and len(columns) == 1 and not cell
        is_placeholder = blank and not test_has_labels and (has_marks or not cell or cell not in in_training)
        is_open = (is_export and is_empty_class) or any(MARKS.get(row.cells[column].lower()) for column in open_columns)
        is_kept.append(not (part == UNLABELLED or is_open or (part == "test" and (is_empty_class or is_placeholder))))
    return is_kept


def _group(sheet: Sheet, row: Row, columns: list[int]) -> str:
    """A row with no patient still has its lesion."""
    for column in columns:
        cell = class_name(row.cells[column])
        if cell.lower() not in NO_LABEL:
            return cell if column == columns[0] else f"{sheet.header[column]} {cell}"
    return ""
