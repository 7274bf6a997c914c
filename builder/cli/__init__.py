"""Parses arguments, calls the library, prints. Commands import what they need, so that each starts quickly."""

import errno
import gc
import io
import os
import signal
import sys

import typer

from builder.cli import designing, finding, importing, looking, reading, running, sweeping
from builder.cli.terminal import Flags
from builder.errors import BuilderError, InputError
from builder.report.display import complain, discard
from builder.startup import quiet_command
from builder.support.wording import spelled_by

app = typer.Typer(
    help="Describe a CNN in YAML, then calculate, check, train and export it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(designing.commands)
app.add_typer(importing.commands)
app.add_typer(reading.commands)
app.add_typer(running.commands)
app.add_typer(finding.commands)
app.add_typer(looking.commands)
app.add_typer(sweeping.commands)


def main() -> None:
    # Start-up is mostly imports, whose objects the collector would search again and again.
    gc.set_threshold(50_000)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # looking for them reads every installed package
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")  # a pipe on Windows would lose − and ×
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        try:
            with spelled_by(Flags()), quiet_command(verbose="--verbose" in sys.argv):
                app()
        finally:
            _flush_results()
    except BuilderError as error:
        complain(str(error))
        sys.exit(error.exit_status)
    except OSError as error:
        # Every file that we write names itself when that fails, which leaves the results.
        place = error.filename or (error.errno == errno.ENOSPC and "standard output")
        complain(f"{place}: {error.strerror}" if place else str(error))
        sys.exit(InputError.exit_status)


def _flush_results() -> None:
    try:
        sys.stdout.flush()
    except BrokenPipeError:  # the reader has all that it wants
        discard(sys.stdout)
    except OSError as error:
        discard(sys.stdout)
        raise InputError(f"standard output: {error.strerror}") from None
