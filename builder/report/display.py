"""Progress in a terminal, on standard error."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from builder.report.text import printable
from builder.startup import library_call
from builder.support.progress import SILENT, Progress


@contextmanager
def shown_call(progress: Progress | bool) -> Iterator[Progress]:
    """Around each call of the Python interface. It gives the display that the caller asked for."""
    with library_call():
        yield progress_for(progress)


def progress_for(choice: Progress | bool) -> Progress:
    """True is the display that suits where the program runs."""
    if isinstance(choice, Progress):
        return choice
    if not choice:
        return SILENT
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    if hasattr(shell, "kernel"):
        from builder.report.live import LiveDisplay

        return LiveDisplay()
    return Display()


def complain(message: str) -> None:
    """Work goes on when nobody is left to read of it, as after `| head`."""
    try:
        print("\n".join(map(printable, message.split("\n"))), file=sys.stderr, flush=True)
    except BrokenPipeError:
        discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """Sends the stream nowhere from now on, or Python would fail on it again when it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class Display(Progress):
    def __init__(self, verbose: bool = False) -> None:
        self.verbose = verbose

    def note(self, text: str) -> None:
        complain(printable(text))

    @contextmanager
    def task(self, title: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
        if not sys.stderr.isatty():
            yield lambda amount: None
            return
        from rich import progress as bars
        from rich.console import Console

        # While the bar is up, Rich takes over standard error, and so prints each note above it.
        with bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeRemainingColumn(),
            bars.TextColumn("left"),
            console=Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True),
            transient=True,
            refresh_per_second=2,
            speed_estimate_period=120,
            redirect_stdout=False,
        ) as bar:
            task = bar.add_task(printable(title), total=total, completed=done)
            yield lambda amount: bar.advance(task, amount)


class WithoutNotes(Progress):
    """For a job whose result has the notes in it."""

    def __init__(self, shown: Progress) -> None:
        self.task = shown.task  # type: ignore[method-assign]
