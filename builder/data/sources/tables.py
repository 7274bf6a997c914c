"""A label file's bytes as rows of text, and what all forms of it share."""

import re
from pathlib import Path
from typing import NamedTuple

from builder.data.sources.walking import is_picture
from builder.errors import InputError
from builder.support import limits

JSON_ENDINGS = (".json", ".jsonl", ".ndjson", ".labels")  # the last is Edge Impulse's
TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".lst", ".list", ".tab", ".dat", ".xlsx", *JSON_ENDINGS)
ENCODINGS = ["utf-8", "windows-1252"]  # the second is Excel's plain CSV in Western Europe and the Americas
HEAD_BYTES = 2**16
PIXELS = re.compile(r"(?<![\d.])(?:[\d.]{1,20}[ ,;\t]{1,2}){64}")
SAVE = "save it as 'CSV UTF-8'"


class NotLabelsError(InputError):
    """The file is not a label file at all, so in a folder it is passed over."""


class Row(NamedTuple):
    line: int
    cells: list[str]


class Text(NamedTuple):
    content: str
    encoding: str


class Table(NamedTuple):
    rows: list[Row]
    separator: str = ","
    encoding: str = "utf-8"


def tidy_cells(raw: list[str]) -> list[str]:
    """Without the empty last ones."""
    cells = [cell.replace("\N{ZERO WIDTH SPACE}", "").strip() for cell in raw]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def require_size(path: Path, size: int) -> None:
    if size > limits.LABEL_FILE_BYTES:
        raise InputError(f"{path}: is larger than the limit of {limits.LABEL_FILE_BYTES:,} bytes")


def read_text(path: Path) -> Text:
    from bs4.dammit import EncodingDetector, UnicodeDammit  # slow to import

    require_size(path, path.stat().st_size)
    content, marked = EncodingDetector.strip_byte_order_mark(path.read_bytes())
    encodings = [marked] if marked else ENCODINGS
    # This goes by what decodes. Libraries that go by statistics misread short files.
    found = UnicodeDammit(content, known_definite_encodings=encodings)
    if content and (found.original_encoding not in encodings or found.contains_replacement_characters):
        if marked:
            raise InputError(f"{path}: starts with the mark of {marked.upper()}, but is not all such text; {SAVE}")
        raise NotLabelsError(f"{path}: is not UTF-8, UTF-16 or Windows-1252 text; {SAVE}")
    return Text(found.unicode_markup or "", found.original_encoding or "utf-8")


def head_of(file: str) -> str:
    """Only names and numbers are sought in it, so this need not be its true encoding."""
    try:
        with Path(file).open("rb") as opened:
            return opened.read(HEAD_BYTES).replace(b"\0", b"").decode(errors="replace")
    except OSError:
        return ""


def pixels_in_cells(file: str) -> str | None:
    if PIXELS.search(head := head_of(file)) and not any(map(is_picture, re.split(r"[\s,;\"]", head))):
        return (
            f"{file}: its cells seem to be pixels, and a label file names picture files. Save each row as a picture, "
            "or reshape the rows to [count, height, width] in Python and call train(model, data=(images, labels))"
        )
    return None
