"""The command that turns a Keras model into a config."""

from pathlib import Path
from typing import Annotated

import typer

from builder.cli.options import AsJson, Verbose
from builder.cli.terminal import print_json
from builder.report.display import complain
from builder.report.text import printable

commands = typer.Typer()


@commands.command("import")
def import_model(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A .keras or .h5 file, or to_json() text.")],
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="YAML", help="The config to write; by default FILE's name.")
    ] = None,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Write a saved Keras model as a config."""
    from builder.importing import write_config

    path = out or Path(f"{file.stem}.yaml")
    result = write_config(file, path, verbose=verbose)
    if as_json:
        return print_json({"path": str(path), "params": result.plan.params, "notes": result.notes})
    for note in result.notes:
        complain(note)
    print(printable(f"Wrote {path}: {result.plan.params:,} parameters, as Keras counts them"))
