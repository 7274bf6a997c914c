"""The command that looks at data."""

import sys
from typing import Annotated

import typer

import builder
from builder.cli.options import AsJson, Settings, require_one_form
from builder.cli.terminal import print_json, width
from builder.errors import InputError
from builder.report.display import Display, complain

commands = typer.Typer()


@commands.command()
def data(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A folder, a label file, an archive or a name.")],
    as_csv: Annotated[bool, typer.Option("--csv", help="Print a label file of the images that are used.")] = False,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Show how a source is read and split, before any training."""
    require_one_form(as_csv, as_json)
    for setting in settings or ():
        if not setting.strip().startswith(("data", "head.task", "input")):
            raise InputError(f"--set {setting}: reading data takes only data.*, head.task and input")
    reading = builder.read_data(source, set=settings or (), progress=Display())
    if as_json:
        print_json(reading.data())
    elif as_csv:
        reading.write_csv(sys.stdout)
        for finding in reading.dataset.findings:
            complain(str(finding))
    else:
        print(reading.text(width()))
