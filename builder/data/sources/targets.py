"""The cells of a label file as classes, tags or numbers."""

import json
import re
from dataclasses import replace

import numpy as np

from builder.data.dataset import Array
from builder.data.sources.classes import cuts_numbers, is_named
from builder.data.sources.columns import MEASUREMENT, NO_LABEL, are_marks, folder_names, mark_values, marks_of
from builder.data.sources.listing import class_name, numbered, ordered_classes
from builder.data.sources.sheets import Sheet
from builder.errors import InputError
from builder.spec import Config
from builder.support.findings import some
from builder.support.wording import setting

TAG_SEPARATOR = re.compile("[;|,]")
MOST_COLUMNS_SHOWN = 10


def read_targets(sheet: Sheet, columns: list[int], files: list[str], config: Config) -> tuple[Array, tuple[str, ...]]:
    """Each row's target, and the names of the classes, tags or values."""
    kind = config.task_kind.labels
    if kind == "numbers":
        return np.array(sheet.numbers(columns), np.float32), tuple(sheet.header[column] for column in columns)
    if kind == "tags":
        if len(columns) > 1 or (are_marks(sheet, columns[0]) and not sheet.is_our_own):
            return _marks(sheet, columns)
        return _tags(sheet, columns[0], _tag_lists(sheet, columns[0], files))
    if len(columns) == 1:
        return _classes(sheet, columns[0], config)
    if not all(are_marks(sheet, column) for column in columns) or _marks(sheet, columns)[0].sum(1).max() > 1:
        raise _several_columns(sheet, columns)
    marks, names = _marks(sheet, columns)
    for row, marked in zip(sheet.rows, marks.sum(1).tolist(), strict=True):
        if not marked:
            raise sheet.error(row, columns[0], "no class is marked; mark one, or set head.task to multilabel")
    return numbered([names[index] for index in marks.argmax(1)])


def _several_columns(sheet: Sheet, columns: list[int]) -> InputError:
    headings = [sheet.header[column] for column in columns]
    lines = [
        f"{sheet.path}: any of {', '.join(headings)} could be the class. "
        "Set head.task to multilabel or regression, or name one in data.columns:"
    ]
    for column, heading in zip(columns[:MOST_COLUMNS_SHOWN], headings, strict=False):
        lines.append(f"  {some(ordered_classes(sheet.column(column)))}, with {setting('data.columns', heading)}")
    return InputError("\n".join(lines))


def _classes(sheet: Sheet, column: int, config: Config) -> tuple[Array, tuple[str, ...]]:
    # A label that is also the name of an image's folder is a class, however it looks.
    folders = set(folder_names(sheet)) - {""}
    respelled = {}
    if sheet.is_our_own:  # a spreadsheet turns 007 into 7, and true into TRUE
        respelled = {name.lstrip("0") or "0": name for name in sorted(folders) if name.isdigit()}
        respelled |= {name.upper(): name for name in folders if name.lower() in ("true", "false")}
    names = _plain_numbers(sheet, column) if cuts_numbers(config) else {}
    for row, cell in zip(sheet.rows, sheet.column(column), strict=True):
        if cell not in names:
            chosen = _choices(cell)
            if chosen and len(chosen) > 1:
                raise sheet.error(row, column, f"'{cell}' is several tags, not a class; set head.task to multilabel")
            name = class_name(cell if chosen is None else "".join(chosen))
            if name not in folders:
                name = respelled.get(name) or re.sub(r"^(\d+)[.,]00?$", r"\1", name)
            names[cell] = name
    labels = [names[cell] for cell in sheet.column(column)]
    first_rows = dict(zip(reversed(labels), reversed(sheet.rows), strict=True))
    for label, row in sorted(first_rows.items(), key=lambda item: item[1].line):
        if label in folders or (label and is_named(label, config)):
            continue
        tags = [tag.strip() for tag in TAG_SEPARATOR.split(label)]
        if label.lower() in NO_LABEL:
            raise sheet.error(row, column, f"has no label ('{label}'); give it one or remove the row")
        if MEASUREMENT.fullmatch(label) and not cuts_numbers(config):
            advice = 'set head.task to regression, or cut it with data.classes, as in {low: "< 1", high: ">= 1"}'
            raise sheet.error(row, column, f"'{label}' is a measurement, not a class; {advice}")
        if len(tags) > 1 and any(tag in first_rows for tag in tags):
            raise sheet.error(row, column, f"'{label}' is several tags, not a class; set head.task to multilabel")
    return numbered(labels)


def _plain_numbers(sheet: Sheet, column: int) -> dict[str, str]:
    """Each number in the column as Python spells it, whatever the file's decimal mark."""
    rows = [row for row in sheet.rows if re.match(r"[+−-]?[.,]?\d", row.cells[column])]
    values = replace(sheet, rows=rows).numbers([column])
    return {row.cells[column]: repr(value).removesuffix(".0") for row, (value,) in zip(rows, values, strict=True)}


def _choices(cell: str) -> list[str] | None:
    """The items of a JSON list, or of Label Studio's {"choices": [...]}; None for other text."""
    if not cell.startswith(("[", "{")):
        return None
    try:
        value = json.loads(cell)
    except (ValueError, RecursionError):
        return None
    chosen = []
    for item in value if isinstance(value, list) else [value]:
        inner = item.get("choices") if isinstance(item, dict) else [item]
        if not isinstance(inner, list):
            return None
        chosen += [class_name(str(choice)) for choice in inner]
    return chosen


def _tag_lists(sheet: Sheet, column: int, files: list[str]) -> list[list[str]]:
    cells = [class_name(cell) for cell in sheet.column(column)]
    if sheet.is_our_own:
        return [[tag.strip() for tag in cell.split(";") if tag.strip()] for cell in cells]
    choices = [_choices(cell) for cell in cells]
    if any(choices) and not any(cell.startswith("['") for cell in cells):  # beside JSON, bare text is one choice
        lists = [[cell] if chosen is None else chosen for cell, chosen in zip(cells, choices, strict=True)]
        return [list(filter(None, tags)) for tags in lists]
    return separated_tags(cells, files)


def separated_tags(cells: list[str], files: list[str]) -> list[list[str]]:
    cells = [_without_list_syntax(cell) for cell in cells]
    # Spaces separate tags only where nothing else does: neither punctuation nor a row for each tag.
    has_row_for_each = len(set(files)) < len(set(zip(files, cells, strict=True)))
    separator = TAG_SEPARATOR if has_row_for_each or any(map(TAG_SEPARATOR.search, cells)) else re.compile(" ")
    return [[tag.strip() for tag in separator.split(cell) if tag.strip()] for cell in cells]


def _tags(sheet: Sheet, column: int, tag_lists: list[list[str]]) -> tuple[Array, tuple[str, ...]]:
    for row, tags in zip(sheet.rows, tag_lists, strict=True):
        for tag in tags:
            if tag.lower() in NO_LABEL:
                raise sheet.error(row, column, f"'{tag}' is no tag; leave the cell empty, or remove the row")
    classes = ordered_classes(tag for tags in tag_lists for tag in tags)
    numbers = {name: number for number, name in enumerate(classes)}
    targets = np.zeros((len(tag_lists), len(classes)), np.uint8)
    for index, tags in enumerate(tag_lists):
        targets[index, [numbers[tag] for tag in tags]] = 1
    return targets, classes


def _without_list_syntax(cell: str) -> str:
    """pandas writes tags as ['sea', 'sky']."""
    if not (cell.startswith("[") and cell.endswith("]")):
        return cell
    return "".join(item.strip().strip("'\"") + ";" for item in cell[1:-1].split(","))


def _marks(sheet: Sheet, columns: list[int]) -> tuple[Array, tuple[str, ...]]:
    for column in columns:
        values = mark_values(sheet, column)
        for row in sheet.rows:
            if row.cells[column].lower() not in values:
                message = f"'{row.cells[column]}' should be 1 or 0; if this is not a tag, name those in data.columns"
                raise sheet.error(row, column, message)
    targets = np.stack([np.array(marks_of(sheet, column), np.uint8) for column in columns], axis=1)
    return targets, tuple(class_name(sheet.header[column]) for column in columns)
