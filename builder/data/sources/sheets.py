"""A label file as people save it: finding its separator, its header, its image column and its numbers."""

import csv
import io
import math
import os
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from pathlib import Path

from builder.data.sources.finder import Finder
from builder.data.sources.listing import PICTURE_NAME
from builder.data.sources.names import part_meanings, says_companions, words
from builder.data.sources.records import read_records
from builder.data.sources.tables import JSON_ENDINGS, NotLabelsError, Row, Table, pixels_in_cells, read_text, tidy_cells
from builder.data.sources.workbooks import read_workbook
from builder.errors import InputError
from builder.support import limits

SEPARATORS = ";\t,|"
PATH_LIKE = re.compile(r"[/\\]\S*$|\.(?!name|path|file)\w{3,4}$", re.I)  # R writes the heading file.name
ROWS_TO_JUDGE_BY = 50
IMAGE_WORDS = {"image", "img", "file", "filename", "fname", "path", "photo", "picture", "name"}
PATH_THEN_LABEL = re.compile(rf"(?P<path>.*?{PICTURE_NAME.pattern.removesuffix('$')})\s+(?P<label>.*)", re.I)
FORMULA_GUARD = re.compile(r"^'(?=[=+@-])")  # keeps a spreadsheet from running the text
GROUPING = re.compile("[ '’_\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}](?=[0-9]{3}(?![0-9]))")  # noqa: RUF001
EITHER_WAY = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")  # 1,234 is a thousand in Leeds and one in Lyon
NUMBER = {
    point: re.compile(rf"[+-]?([0-9]*|[1-9][0-9]{{0,2}}([{group}][0-9]{{3}})+)([{point}][0-9]*)?([eE][+-]?[0-9]+)?")
    for point, group in (".,", ",.")
}


@dataclass(frozen=True)
class Sheet:
    path: Path
    separator: str
    header: list[str]  # "column 2" and so on where the file has none
    rows: list[Row]  # all as wide as the header
    image_column: int
    skipped: list[Row]  # titles above the header
    finder: Finder
    encoding: str = "utf-8"
    joined: tuple[Path, ...] = ()  # the lists that gave it more columns

    def error(self, row: Row, column: int, message: str) -> InputError:
        return InputError(f"{self.path}:{row.line}: {self.header[column]}: {message}")

    def column(self, index: int) -> list[str]:
        return [row.cells[index] for row in self.rows]

    @property
    def has_header(self) -> bool:
        return self.header[0] != "column 1"

    @cached_property
    def is_our_own(self) -> bool:
        """As `data --csv` prints it."""
        return self.header[:3] == ["file", "label", "split"] and all(map(os.path.isabs, self.column(0)))

    @cached_property
    def group_column(self) -> int | None:
        """The one that `data --csv` prints. A `group` of controls is another thing, and is in several splits."""
        headings = [heading.lower() for heading in self.header]
        if "group" not in headings:
            return None
        column = headings.index("group")
        if headings[:2] == ["file", "label"] and all(map(os.path.isabs, self.column(0))):
            return column
        parts = self.column(headings.index("split")) if "split" in headings else []
        pairs = set(zip(self.column(column), parts, strict=False))
        splits = Counter(group for group, _ in pairs if group)
        is_whole = (
            len(set(parts)) > 1 and len(splits) > 2 and 2 * sum(count == 1 for count in splits.values()) > len(splits)
        )
        return column if is_whole else None

    def numbers(self, columns: list[int]) -> list[list[float]]:
        """The file's own values show which decimal mark it uses; where they do not, nothing is guessed."""
        cells = [(row, column, _tidy(row.cells[column])) for row in self.rows for column in columns]
        marks: dict[str, tuple[Row, int]] = {}
        for row, column, text in cells:
            fitting = [point for point, pattern in NUMBER.items() if pattern.fullmatch(text)]
            if not fitting or not re.match(r"[^eE]*[0-9]", text):
                raise self.error(row, column, f"'{row.cells[column]}' is not a number" if text else "is empty")
            if len(fitting) == 1:
                marks.setdefault(fitting[0], (row, column))
            if len(marks) == 2:
                other = next(iter(marks.values()))[0].line
                raise self.error(row, column, f"'{text}' has another decimal mark than line {other}; use one")
        point = next(iter(marks), "," if self.separator == ";" else ".")
        group = "." if point == "," else ","
        values = []
        for row, column, text in cells:
            if not marks and group in text and EITHER_WAY.fullmatch(text):
                whole = text.replace(group, "")
                raise self.error(row, column, f"'{text}' could be {whole} or a decimal; write {whole} or {text}0")
            values.append(value := float(text.replace(group, "").replace(point, ".")))
            if not math.fabs(value) <= limits.TARGET_SIZE:
                raise self.error(row, column, f"'{text}' is past the limit of {limits.TARGET_SIZE:g}")
        return [values[start : start + len(columns)] for start in range(0, len(values), len(columns))]


def _tidy(cell: str) -> str:
    return GROUPING.sub("", cell).replace("−", "-")


def read_sheet(path: Path, finder: Finder) -> Sheet:
    try:
        table = read_table(path, finder)
        rows = [Row(row.line, [FORMULA_GUARD.sub("", cell) for cell in row.cells]) for row in table.rows]
        start, image_column = by_endings(path, rows, says_companions) or by_ids(path, rows, finder)
    except InputError:
        if cause := pixels_in_cells(str(path)):
            raise NotLabelsError(cause) from None
        raise
    return replace(sheet_of(path, table.separator, rows, start, image_column, finder), encoding=table.encoding)


def read_table(path: Path, finder: Finder) -> Table:
    if path.suffix.lower() == ".xlsx":
        return Table(read_workbook(path))
    if path.suffix.lower() in JSON_ENDINGS:
        return read_records(path)
    text, encoding = read_text(path)
    separator, rows = _separated(path, text, finder)
    return Table(rows, separator, encoding)


def sheet_of(path: Path, separator: str, rows: list[Row], start: int, image_column: int, finder: Finder) -> Sheet:
    """`start` is the first row that names an image."""
    # Rows above whose image is misspelt are data, to be reported, and not a header.
    while start and PATH_LIKE.search("".join(rows[start - 1].cells[image_column:][:1])):
        if len(rows[start - 1].cells) < 2 or not rows[start - 1].line:
            break
        start -= 1
    above, rows = rows[:start], rows[start:]
    is_list = all(len(row.cells) == 1 for row in rows)
    if above and (is_list or sum(map(bool, above[-1].cells)) > 1):
        header = above.pop().cells
    else:
        header = [f"column {number + 1}" for number in range(len(rows[0].cells))]
    rows = [row for row in rows if row.cells != header]  # files joined end to end repeat it
    # R and CelebA give the first column no heading. Between commas, one cell too many may be a decimal comma.
    lacks_heading = separator != "," and image_column == 0 and IMAGE_WORDS.isdisjoint(words(header[0]))
    if lacks_heading and all(len(row.cells) == len(header) + 1 for row in rows):
        header = ["file", *header]
    for row in rows:
        if len(row.cells) > len(header):
            raise InputError(
                f"{path}:{row.line}: has {len(row.cells)} cells where {len(header)} are expected; "
                f"put quotes around a value that contains {separator!r}"
            )
        row.cells.extend([""] * (len(header) - len(row.cells)))
    if image_column >= len(header):
        raise InputError(f"{path}:{rows[0].line}: has no label beside the image; separate them with a comma")
    return Sheet(path, separator, header, rows, image_column, above, finder)


def _separated(path: Path, text: str, finder: Finder) -> tuple[str, list[Row]]:
    trials = {candidate: _rows(path, text, candidate, ROWS_TO_JUDGE_BY) for candidate in SEPARATORS}
    evidence = {trial: _evidence(path, [row for row in rows if len(row.cells) > 1]) for trial, rows in trials.items()}
    separator = max(evidence, key=evidence.__getitem__)
    if not any(evidence[separator]):  # ids without endings, spaces between the cells, or one column
        trials[" "] = _spaced_rows(text, finder, ROWS_TO_JUDGE_BY)
        found = {trial: max(_images_by_column(rows, finder), default=0) for trial, rows in trials.items()}
        separator = max(found, key=lambda trial: (found[trial], sum(len(row.cells) > 1 for row in trials[trial])))
    return separator, _spaced_rows(text, finder) if separator == " " else _rows(path, text, separator)


def _spaced_rows(text: str, finder: Finder, most: int | None = None) -> list[Row]:
    """A path may have spaces in it, and so may a label that is not numbers."""
    rows = []
    for number, line in enumerate(map(str.strip, text.splitlines()[:most]), 1):
        if match := PATH_THEN_LABEL.fullmatch(line):
            pieces = match["label"].split()
            are_cells = any(NUMBER["."].fullmatch(piece) for piece in pieces) or part_meanings(pieces[-1])
            rows.append(Row(number, [match["path"], *(pieces if are_cells else [match["label"]])]))
        elif line and not line.startswith("#"):
            is_one_path = os.path.isfile(finder.plain(line))  # noqa: PTH113 (never raises)
            rows.append(Row(number, [line] if is_one_path else line.split()))
    return rows


def by_endings(path: Path, rows: list[Row], heads_masks: Callable[[str], bool]) -> tuple[int, int] | None:
    """The first row of data and the image column, where images are named with their endings."""
    start = next((index for index, row in enumerate(rows) if any(map(PICTURE_NAME.search, row.cells))), None)
    if start is None:
        return None
    judged = rows[start : start + ROWS_TO_JUDGE_BY]
    columns = list(range(len(rows[start].cells)))
    evidence = [_evidence(path, [Row(row.line, row.cells[index : index + 1]) for row in judged]) for index in columns]
    if start:
        masks = [index for index, heading in enumerate(rows[start - 1].cells) if heads_masks(heading)]
        columns = [index for index in columns if any(evidence[index]) and index not in masks] or columns
    return start, max(columns, key=evidence.__getitem__)


def by_ids(path: Path, rows: list[Row], finder: Finder) -> tuple[int, int]:
    """The same where they have none, by which column names the most files."""
    judged = rows[:ROWS_TO_JUDGE_BY]
    counts = _images_by_column(judged, finder)
    if not any(counts) or 4 * max(counts) < len(judged):
        raise NotLabelsError(f"{path}: no row names an image that is there; each needs one, as in cats/1.jpg,cat")
    first = next(index for index, row in enumerate(judged) if len(row.cells) > min(1, len(counts) - 1))
    headings = [*rows[first].cells, *[""] * len(counts)]
    # Row numbers can match files too, so a heading such as image_id goes first.
    likely = [index for index, count in enumerate(counts) if 2 * count > max(counts)]
    named = [index for index in likely if IMAGE_WORDS.intersection(words(headings[index]))]
    column = max(named or [index for index in likely if headings[index]] or likely, key=counts.__getitem__)
    is_data = headings[column] and (headings[column][-1].isdigit() or finder.matches(headings[column]))
    start = first if is_data else first + 1
    if start == len(rows):
        raise NotLabelsError(f"{path}: no row names an image below its header")
    return start, column


def _images_by_column(rows: list[Row], finder: Finder) -> list[int]:
    """How many different images each column names."""
    columns = zip_longest(*(row.cells for row in rows), fillvalue="")
    return [sum(bool(cell and finder.matches(cell)) for cell in set(column)) for column in columns]


def _rows(path: Path, text: str, separator: str, most: int | None = None) -> list[Row]:
    """The rows that have something in them, without their empty last cells."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    rows: list[Row] = []
    line = 1
    try:
        for raw in reader:
            cells = tidy_cells(raw)
            if cells:
                rows.append(Row(line, cells))
            if len(rows) == most:
                break
            if not most and any(PICTURE_NAME.search(part) for cell in cells for part in _later_rows(cell, separator)):
                raise InputError(f"{path}:{line}: a quote opens here and swallows the rows below; close it")
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}:{line}: {error}; is a quote left open?") from None
    return rows


def _later_rows(cell: str, separator: str) -> list[str]:
    return [part for line in cell.splitlines()[1:] for part in line.split(separator)]


def _evidence(path: Path, rows: list[Row]) -> tuple[int, int]:
    """How many cells are images that exist, and how many look like it."""
    named = [cell for row in rows for cell in row.cells if PICTURE_NAME.search(cell) and len(cell) < 1000]
    files = (path.parent / cell.replace("\\", "/") for cell in named)
    return sum(map(os.path.isfile, files)), len(named)
