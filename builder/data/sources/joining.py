"""Several lists that make one label file, as images.txt and image_class_labels.txt do by an id."""

from dataclasses import replace
from pathlib import Path

from builder.data.sources.listing import Listing, class_name
from builder.data.sources.names import part_meanings, plain_part, words
from builder.data.sources.sheets import Sheet, read_table
from builder.data.sources.split_columns import SplitColumns
from builder.data.sources.tables import NotLabelsError, Row
from builder.errors import InputError
from builder.spec import Config
from builder.support.findings import Finding

LABEL_WORDS = {"label", "labels", "class", "classes", "category", "categories"}
LEAST_TRAINING_SHARE = 0.4


def with_joined_lists(sheet: Sheet, others: list[Path]) -> Sheet:
    """For a sheet of only images and their ids. The other lists give it labels and splits."""
    if len(sheet.header) != 2 or len(ids := set(keys := sheet.column(1 - sheet.image_column))) < len(keys):
        return sheet
    if not all(map(str.isdecimal, keys)) or _says_labels(sheet.header[1 - sheet.image_column]):
        return sheet
    tables = {path: table for path in others if path != sheet.path and (table := _table(path, sheet))}
    header, columns, used = [sheet.header[sheet.image_column]], [sheet.column(sheet.image_column)], []
    for path, table in tables.items():
        if ids <= table.keys() and len(table) <= len(ids) + 1:  # one more for a header
            cells = [table[key] for key in keys]
            heading = next((table[key] for key in table.keys() - ids), None) or _heading(path, cells)
            for names_file, names in tables.items():  # as classes.txt has for the numbers
                are_labels = _says_labels(heading) and _says_labels(names_file.stem)
                if are_labels and len(names) < len(ids) and set(cells) <= names.keys():
                    cells = [names[cell] for cell in cells]
                    used.append(names_file)
                    break
            header.append(heading)
            columns.append(cells)
            used.append(path)
    if not used:
        return sheet
    rows = [Row(row.line, list(cells)) for row, cells in zip(sheet.rows, zip(*columns, strict=True), strict=True)]
    return replace(sheet, header=header, rows=rows, image_column=0, joined=tuple(used))


def with_listed_splits(listing: Listing, lists: list[tuple[Sheet, str | None]], config: Config) -> Listing:
    """Lists with no labels give splits, by a column or, as test.txt does, by the split that each is named after."""
    rows = {file: row for row, file in enumerate(listing.files)}
    for sheet, own_part in lists:
        parts = SplitColumns(sheet, config).parts() or [own_part] * len(sheet.rows)
        found = [
            sheet.finder.matches(cell, part or "")
            for cell, part in zip(sheet.column(sheet.image_column), parts, strict=True)
        ]
        held_out = {
            rows[files[0]]: part
            for files, part in zip(found, parts, strict=True)
            if len(files) == 1 and files[0] in rows and part in ("validation", "test")
        }
        if held_out and len(held_out) < len(rows):
            for row, part in held_out.items():
                listing.parts[row] = part
            listing.label_files.append(str(sheet.path))
            listing.findings.append(Finding(kind="reading", message=f"Splits from {class_name(sheet.path.name)}"))
        elif own_part == "validation":
            raise NotLabelsError(f"{sheet.path}:{sheet.rows[0].line}: has no column of labels beside the image")
    return listing


def _says_labels(name: str) -> bool:
    return not LABEL_WORDS.isdisjoint(words(name))


def _table(path: Path, sheet: Sheet) -> dict[str, str]:
    """A file of two columns, by the first."""
    try:
        rows = [row.cells[0].split(maxsplit=1) if len(row.cells) == 1 else row.cells for row in _rows(path, sheet)]
    except InputError:
        return {}
    return {cells[0]: cells[1] for cells in rows} if all(len(cells) == 2 for cells in rows) else {}


def _rows(path: Path, sheet: Sheet) -> list[Row]:
    rows, separator, _ = read_table(path, sheet.finder)
    if separator == " " and _says_labels(path.stem):  # the name of a class may have spaces
        return [Row(row.line, [" ".join(row.cells)]) for row in rows]
    return rows


def _heading(path: Path, cells: list[str]) -> str:
    """The file's name says what a list with no header holds."""
    named = [part for word in words(path.stem) if (part := plain_part(word))]
    if not named:
        return "label" if _says_labels(path.stem) else path.stem
    if all(map(part_meanings, set(cells))) or not set(cells) <= {"0", "1"}:
        return "split"
    if len(named) > 1 and (named[0] != "train" or cells.count("1") < LEAST_TRAINING_SHARE * len(cells)):
        choices = " or ".join(f"is_{part}{path.suffix}" for part in named)
        raise InputError(f"{path}: its 1 could mean {' or '.join(named)}; rename it to {choices}")
    return f"is_{named[0]}"
