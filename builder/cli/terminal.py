"""Standard output is for results; everything else goes to standard error."""

import json
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from builder.errors import Interrupted
from builder.report.text import printable

INTERRUPTED_STATUS = 130


def width() -> int | None:
    """None where output goes to a file or a pipe, which have room for everything."""
    return shutil.get_terminal_size((0, 0)).columns or None


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2))


def complain(message: str) -> None:
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)


@contextmanager
def interruptible() -> Iterator[None]:
    try:
        yield
    except Interrupted as interruption:
        complain(str(interruption))
        sys.exit(INTERRUPTED_STATUS)
