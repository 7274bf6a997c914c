"""Plain-text tables. Rich's cut numbers short on a narrow terminal, and take a second for a thousand layers."""

import re
import textwrap
from collections.abc import Sequence

from rich.cells import cell_len

GAP = "  "
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that it cannot steer a terminal."""
    return UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def spreadsheet_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a name such as =1+1."""
    return printable(f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text)


def table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], *, left: int = 1, width: int | None = None, keys: int = 1
) -> str:
    """The first `left` columns are text, the others figures.

    No cell is ever cut. Columns that pass `width` go on in a further table, beside the first `keys` again.
    """
    cells = [[printable(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    parts = [list(range(keys))]
    for column in range(keys, len(widths)):
        if (
            width
            and len(parts[-1]) > keys
            and sum(widths[index] + len(GAP) for index in parts[-1]) + widths[column] > width
        ):
            parts.append(list(range(keys)))
        parts[-1].append(column)
    cells.insert(1, ["─" * size for size in widths])

    def line(row: list[str], columns: list[int]) -> str:
        padded = ((row[index], " " * (widths[index] - cell_len(row[index])), index < left) for index in columns)
        return GAP.join(text + space if is_text else space + text for text, space, is_text in padded).rstrip()

    return "\n\n".join("\n".join(line(row, columns) for row in cells) for columns in parts)


def labelled(lines: dict[str, str], width: int | None = None) -> str:
    """Names and values in two columns, without headings."""
    indent = max(map(len, lines), default=0) + len(GAP)
    options = {"subsequent_indent": " " * indent, "break_long_words": False, "break_on_hyphens": False}
    return "\n".join(
        textwrap.fill(f"{name:<{indent}}{printable(value)}", width or 10**6, **options)  # type: ignore[arg-type]
        for name, value in lines.items()
    )
