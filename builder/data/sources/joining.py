"""Several lists that make one label file, as images.txt and image_class_labels.txt do by an id."""

from dataclasses import replace
from pathlib import Path

from builder.data.sources.folds import fold_parts
from builder.data.sources.listing import Listing, class_name
from builder.data.sources.names import plain_part, words
from builder.data.sources.sheets import Sheet, read_table
from builder.data.sources.split_columns import SplitColumns
from builder.data.sources.tables import NotLabelsError, Row
from builder.errors import InputError
from builder.spec import Config
from builder.support.findings import Finding

CLASS_WORDS = {"label", "labels", "class", "classes", "category", "categories"}
SPLIT_WORDS = {"split", "splits", "partition", "partitions", "folds"}
LEAST_TRAINING_SHARE = 0.4


def with_joined_lists(sheet: Sheet, others: list[Path]) -> Sheet:
    """A sheet of only images and their ids gets a column from each other list of those ids."""
    ids = sheet.column(1 - sheet.image_column) if len(sheet.header) == 2 else []
    if not ids or len(set(ids)) < len(ids):
        return sheet
    lists = {path: _pairs(path, sheet) for path in others if path != sheet.path}
    header, columns, used = [sheet.header[sheet.image_column]], [sheet.column(sheet.image_column)], []
    for path, values in lists.items():
        headings = values.keys() - ids
        if len(headings) > 1 or not values.keys() >= set(ids):
            continue
        cells = [values[key] for key in ids]
        heading = values[headings.pop()] if headings else _heading(path, cells)
        for other, names in lists.items():  # as classes.txt has one for each number
            if _says_classes(heading) and _says_classes(other.stem) and other != path and names.keys() >= set(cells):
                cells = [names[cell] for cell in cells]
                used.append(other)
        header.append(heading)
        columns.append(cells)
        used.append(path)
    if not used:
        return sheet
    rows = [Row(row.line, list(cells)) for row, *cells in zip(sheet.rows, *columns, strict=True)]
    return replace(sheet, header=header, rows=rows, image_column=0, joined=tuple(used))


def as_list_of_splits(sheet: Sheet, name: str) -> tuple[Sheet, str]:
    """Beside another label file, one such as list_eval_partition.txt has splits. `name` is that of its own split."""
    if len(sheet.header) != 2 or SPLIT_WORDS.isdisjoint(words(sheet.path.stem)) or len(_parts_in(sheet.path)) == 1:
        return sheet, name
    if not sheet.has_header:
        heading = _heading(sheet.path, sheet.column(1 - sheet.image_column))
        sheet = replace(sheet, header=[heading, "file"] if sheet.image_column else ["file", heading])
    return sheet, ""


def with_listed_splits(listing: Listing, lists: list[tuple[Sheet, str]], config: Config) -> Listing:
    """Lists with no labels give splits, by a column or, as test.txt does, by the split that each comes with."""
    rows = {file: row for row, file in enumerate(listing.files)}
    for sheet, own_part in lists:
        columns = SplitColumns(sheet, config)
        parts = columns.parts() or [own_part] * len(sheet.rows)
        if folds := columns.row_folds():
            parts, finding = fold_parts(parts, folds, config.data)
            listing.findings.append(finding)
        held_out = {}
        for cell, part in zip(sheet.column(sheet.image_column), parts, strict=True):
            files = sheet.finder.matches(cell, part) if part in ("validation", "test") else []
            if len(files) == 1 and files[0] in rows:
                held_out[rows[files[0]]] = part
        if 0 < len(held_out) < len(rows):
            listing.parts = [held_out.get(row, part) for row, part in enumerate(listing.parts)]
            listing.label_files.append(str(sheet.path))
            listing.findings.append(Finding(kind="reading", message=f"Splits from {class_name(sheet.path.name)}"))
        elif own_part == "validation":
            raise NotLabelsError(f"{sheet.path}:{sheet.rows[0].line}: has no column of labels beside the image")
    return listing


def _says_classes(name: str) -> bool:
    return not CLASS_WORDS.isdisjoint(words(name))


def _parts_in(path: Path) -> list[str]:
    return list(dict.fromkeys(filter(None, map(plain_part, words(path.stem)))))


def _pairs(path: Path, sheet: Sheet) -> dict[str, str]:
    """A file of two columns, by the first. Any other file gives nothing."""
    try:
        table = read_table(path, sheet.finder)
    except InputError:
        return {}
    rows = [row.cells for row in table.rows]
    # Where no row names an image, nothing shows that spaces separate the cells. A class's name may have more.
    if table.separator == " " or all(len(cells) == 1 for cells in rows):
        rows = [" ".join(cells).split(maxsplit=1 if _says_classes(path.stem) else -1) for cells in rows]
    return {cells[0]: cells[1] for cells in rows} if all(len(cells) == 2 for cells in rows) else {}


def _heading(path: Path, cells: list[str]) -> str:
    """The file's name says what a list with no header holds."""
    parts = _parts_in(path)
    if parts and set(cells) <= {"0", "1"}:
        if len(parts) > 1 and (parts[0] != "train" or cells.count("1") < LEAST_TRAINING_SHARE * len(cells)):
            choices = " or ".join(f"is_{part}{path.suffix}" for part in parts)
            raise InputError(f"{path}: its 1 could mean {' or '.join(parts)}; rename it to {choices}")
        return f"is_{parts[0]}"
    if parts or not SPLIT_WORDS.isdisjoint(words(path.stem)):
        return "split"
    return "label" if _says_classes(path.stem) else path.stem
