"""A label file's bytes as rows of text, whether it is a workbook, JSON or plain text."""

import warnings
import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple

from builder.data.sources.names import parts_named
from builder.data.sources.walking import is_picture
from builder.errors import InputError
from builder.support import limits
from builder.support.process import one_at_a_time

JSON_ENDINGS = (".json", ".jsonl", ".ndjson")
TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".lst", ".xlsx", *JSON_ENDINGS)
ENCODINGS = ["utf-8", "windows-1252"]  # the second is Excel's plain CSV in Western Europe and the Americas


class NotLabelsError(InputError):
    """The file is not a label file at all, so in a folder it is passed over."""


class Row(NamedTuple):
    line: int
    cells: list[str]


def tidy_cells(raw: list[str]) -> list[str]:
    """Without the empty last ones."""
    cells = [cell.replace("\N{ZERO WIDTH SPACE}", "").strip() for cell in raw]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def require_size(path: Path, size: int) -> None:
    if size > limits.LABEL_FILE_BYTES:
        raise InputError(f"{path}: is larger than the limit of {limits.LABEL_FILE_BYTES:,} bytes")


def read_text(path: Path) -> str:
    from bs4 import UnicodeDammit  # slow to import

    require_size(path, path.stat().st_size)
    content = path.read_bytes()
    if not content:
        return ""
    # This goes by the byte order mark, and then by what decodes. Libraries that go by statistics misread short files.
    found = UnicodeDammit(content, user_encodings=ENCODINGS)
    if (
        found.original_encoding not in (None, *ENCODINGS, "utf-16le", "utf-16be")
        or found.contains_replacement_characters
    ):
        raise NotLabelsError(f"{path}: is not UTF-8, UTF-16 or Windows-1252 text; save it as 'CSV UTF-8'")
    return found.unicode_markup or ""


def read_workbook(path: Path) -> list[Row]:
    """The tabs named after splits, if there are several; or else the tab that names images; or else the first."""
    tabs = {name: rows for name, rows in _tabs(path).items() if rows}
    parts = parts_named(tabs)
    if len(parts) > 1:
        return _with_split_column(path, {name: tabs[name] for name in parts}, parts)
    naming = [name for name, rows in tabs.items() if any(is_picture(cell) for row in rows for cell in row.cells)]
    if len(naming) > 1:
        raise InputError(f"{path}: the tabs {' and '.join(naming)} all name images; keep one, or save one as CSV")
    return tabs[naming[0]] if naming else next(iter(tabs.values()), [])


def _with_split_column(path: Path, tabs: dict[str, list[Row]], parts: dict[str, str]) -> list[Row]:
    header = next(iter(tabs.values()))[0]
    rows = [Row(header.line, ["split", *header.cells])]
    for name, tab in tabs.items():
        if tab[0].cells != header.cells:
            raise InputError(f"{path}: the tab {name} has other headings than the rest; start each with the same row")
        rows += [Row(row.line, [parts[name], *row.cells]) for row in tab[1:]]
    return rows


def _tabs(path: Path) -> dict[str, list[Row]]:
    from openpyxl import load_workbook  # slow to import

    tabs: dict[str, list[Row]] = {}
    try:
        with zipfile.ZipFile(path) as zipped:
            require_size(path, sum(entry.file_size for entry in zipped.infolist()))
        # It warns about styles, which are not read.
        with path.open("rb") as file, one_at_a_time(), warnings.catch_warnings(action="ignore"):
            for tab in load_workbook(file, read_only=True, data_only=True).worksheets:
                tab.reset_dimensions()  # some programs state a wrong size
                lines = enumerate(tab.iter_rows(values_only=True), 1)
                rows = (Row(line, tidy_cells([_cell_text(value) for value in values])) for line, values in lines)
                tabs[tab.title] = [row for row in rows if row.cells]
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, TypeError, SyntaxError, OSError) as error:
        raise NotLabelsError(f"{path}: is not a readable Excel workbook ({error}); save it again, or as CSV") from None
    return tabs


def _cell_text(value: object) -> str:
    return "" if value is None else str(value)
