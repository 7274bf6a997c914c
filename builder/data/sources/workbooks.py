"""An Excel workbook as rows of text."""

import warnings
import zipfile
import zlib
from pathlib import Path
from typing import Any

from builder.data.sources.names import parts_named
from builder.data.sources.tables import NotLabelsError, Row, require_size, tidy_cells
from builder.data.sources.walking import is_picture
from builder.errors import InputError
from builder.support.process import one_at_a_time

NO_VALUE = "\0"  # stands for a formula whose value the file lacks


def read_workbook(path: Path) -> list[Row]:
    rows = _chosen_rows(path)
    for row in rows:
        if NO_VALUE in row.cells:
            raise InputError(
                f"{path}:{row.line}: column {row.cells.index(NO_VALUE) + 1} is a formula with no stored value; "
                "open the file in a spreadsheet program and save it, or write values in place of formulas"
            )
    return rows


def _chosen_rows(path: Path) -> list[Row]:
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
                lines = [tidy_cells(list(map(_cell_text, values))) for values in tab.iter_rows(values_only=True)]
                _fill_in(tab, lines)
                rows = (Row(line, cells) for line, cells in enumerate(lines, 1))
                tabs[tab.title] = [row for row in rows if row.cells]
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, TypeError, SyntaxError, OSError) as error:
        raise NotLabelsError(f"{path}: is not a readable Excel workbook ({error}); save it again, or as CSV") from None
    return tabs


def _fill_in(tab: Any, lines: list[list[str]]) -> None:
    """In read-only mode, which spares memory, openpyxl gives merged cells and uncalculated formulas as empty."""
    from openpyxl.utils import range_boundaries
    from openpyxl.xml.functions import iterparse

    def fill(reference: str, text: str | None = None) -> None:
        left, top, right, bottom = range_boundaries(reference)
        text = text or "".join(cell for line in lines[top - 1 : top] for cell in line[left - 1 : left])
        for line in lines[top - 1 : bottom] if text else ():
            # A title is merged across its row, and has to stay one cell.
            if len(line) > left or left > 1 or top < bottom or text == NO_VALUE:
                end = max(left, min(right, width))
                line.extend([""] * (end - len(line)))
                line[left - 1 : end] = [text] * (end - left + 1)

    width = max(map(len, lines), default=0)
    with tab._get_source() as source:
        for _, element in iterparse(source):
            tag = element.tag.rpartition("}")[2]
            if tag == "mergeCell":
                fill(element.get("ref"))
            elif tag == "c" and element.find("{*}f") is not None and not element.findtext("{*}v"):
                if element.get("t") not in ("str", "inlineStr"):  # those are formulas whose value is ""
                    fill(element.get("r"), NO_VALUE)
            elif tag == "row":
                element.clear()


def _cell_text(value: object) -> str:
    return "" if value is None else str(value)
