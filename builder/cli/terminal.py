"""Standard output is for results; everything else goes to standard error."""

import json
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from builder.errors import Interrupted
from builder.report.display import complain
from builder.support.wording import Wording

INTERRUPTED_STATUS = 130


def width() -> int | None:
    """None where output goes to a file or a pipe, which have room for everything."""
    return shutil.get_terminal_size((0, 0)).columns or None


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2))


class Flags(Wording):
    """Advice as it is typed on the command line."""

    def argument(self, name: str, value: str | Path | None) -> str:
        flag = "--from" if name == "start_from" else "--" + name.replace("_", "-")
        return flag if value is None else f"{flag} {shlex.quote(str(value))}"

    def setting(self, key: str, value: object) -> str:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return "--set " + shlex.quote(f"{key}={text}")

    def command(self, name: str, run: Path) -> str:
        return f"python -m builder {name} {shlex.quote(str(run))}"


@contextmanager
def interruptible() -> Iterator[None]:
    """Around long work. What libraries print meanwhile, as Ray and the converters do, is no result."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except Interrupted as interruption:
        complain(str(interruption))
        sys.exit(INTERRUPTED_STATUS)
