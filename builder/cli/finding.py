"""The commands that look through a run's training images."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import builder
from builder.cli.options import AsCsv, AsJson, Source, Trained, Verbose, require_one_form
from builder.cli.terminal import print_json
from builder.report.display import Display, complain

if TYPE_CHECKING:
    from builder.report.found import Found

commands = typer.Typer()
Picture = Annotated[Path | None, typer.Option("--out", "-o", metavar="FILE", help="Also draw them, as .png or .svg.")]


@commands.command()
def audit(
    run: Trained,
    data: Source = None,
    out: Picture = None,
    as_csv: AsCsv = False,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """List training labels that are probably wrong."""
    _require_usable(out, as_csv, as_json)
    _print(builder.audit(run, data=data, progress=Display(verbose)), out, as_csv, as_json)


@commands.command()
def similar(
    run: Trained,
    image: Annotated[Path, typer.Argument(metavar="IMAGE", help="An image file.")],
    top: Annotated[int, typer.Option(min=1, metavar="K", help="Show this many.")] = 5,
    data: Source = None,
    out: Picture = None,
    as_csv: AsCsv = False,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """List the training images that are most like an image."""
    _require_usable(out, as_csv, as_json)
    _print(builder.similar(run, image, top, data=data, progress=Display(verbose)), out, as_csv, as_json)


def _require_usable(out: Path | None, as_csv: bool, as_json: bool) -> None:
    require_one_form(as_csv, as_json)
    if out:
        from builder.report.figures import require_picture_name

        require_picture_name(out)


def _print(found: "Found", out: Path | None, as_csv: bool, as_json: bool) -> None:
    if out:
        from builder.report.figures import save_figure

        save_figure(found.figure(), out)
        complain(f"Wrote {out}")
    if as_json:
        print_json(list(found))
    elif as_csv:
        found.write_csv(sys.stdout)
    else:
        print(found.text())
