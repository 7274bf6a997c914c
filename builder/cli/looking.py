"""The commands that compare and draw."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import builder
from builder.cli.options import AsJson, Formats, Settings, Source, Verbose
from builder.cli.terminal import print_json, width
from builder.errors import InputError
from builder.report.display import complain
from builder.report.text import printable
from builder.startup import import_keras

commands = typer.Typer()


@commands.command()
def compare(
    models: Annotated[list[str], typer.Argument(metavar="A B...", help="Configs, zoo names, runs, folders of runs.")],
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a report with pictures.")] = None,
    with_images: Annotated[bool, typer.Option("--with-images", help="Put your own test images in the report.")] = False,
    latency: Annotated[bool, typer.Option("--latency", help="Time them as exports, trained or not.")] = False,
    formats: Formats = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Set models, runs or a mix side by side."""
    from builder.report import tables

    if as_csv + as_markdown + as_json > 1:
        raise InputError("--csv, --markdown and --json are forms of one output; choose one")
    if with_images and not html:
        raise InputError("--with-images is for the report; add --html FILE")
    comparison = builder.compare(
        models, set=settings or (), html=html, with_images=with_images, latency=formats or latency
    )
    if as_json:
        print_json(comparison.data())
    elif as_csv or as_markdown:
        print((tables.comparison_csv if as_csv else tables.comparison_markdown)(comparison))
    else:
        print(tables.comparison_text(comparison, width() or 120))
    if as_csv:  # the other forms have the notes in them
        for note in comparison.notes:
            complain(note)
    if html:
        complain(f"Wrote {html}")


class What(StrEnum):
    architecture = "architecture"
    field = "field"
    convolution = "convolution"
    pooling = "pooling"
    data = "data"
    channels = "channels"
    filters = "filters"
    activations = "activations"
    saliency = "saliency"
    mistakes = "mistakes"


OPTIONS_OF = {
    What.architecture: {"--set", "--layer"},
    What.field: {"--set", "--layer"},
    What.convolution: {"--set"},
    What.pooling: {"--set"},
    What.data: {"--set", "--data"},
    What.channels: {"--set", "--data", "IMAGE"},
    What.filters: set(),
    What.activations: {"--set", "--data", "IMAGE", "--layer"},
    What.saliency: {"--set", "--data", "IMAGE", "--layer"},
    What.mistakes: {"--set", "--data"},
}


@commands.command()
def show(
    what: Annotated[What, typer.Argument(metavar="WHAT", case_sensitive=False, help=", ".join(What))],
    model: Annotated[
        str | None, typer.Argument(metavar="[MODEL]", help="A config, or a run or trained zoo model to look into.")
    ] = None,
    image: Annotated[str | None, typer.Argument(metavar="[IMAGE]", help="A file, or a test image's number.")] = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="FILE", help="A .png or .svg file; a grid can be a .gif.")
    ] = None,
    layer: Annotated[str | None, typer.Option(metavar="NAME", help="A layer, as `summary` names it.")] = None,
    data: Source = None,
    settings: Settings = None,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Draw a model, its data, or what it has learned."""
    from builder.api.opening import is_trained
    from builder.report.figures import require_picture_name, save_figure
    from builder.runs.record import is_run
    from builder.support.files import latest_run

    for option, value in {"IMAGE": image, "--layer": layer, "--data": data, "--set": settings}.items():
        if value and option not in OPTIONS_OF[what]:
            raise InputError(f"show {what} takes no {option}")
    is_grid = what in (What.convolution, What.pooling)
    if is_grid == (model is not None):
        raise InputError(
            f"show {what} takes no MODEL; use --set, as in --set stride=2" if is_grid else f"show {what} needs a MODEL"
        )
    if model is None:
        return _say_written(_show_grid(what, out or _free_name(what), settings or []), as_json)
    if out:
        require_picture_name(out)
    subject: Any
    if what in (What.architecture, What.field, What.data) or (
        what is What.channels and (settings or not (is_trained(model) or is_run(latest_run(Path(model)))))
    ):
        subject = builder.load(model, settings or (), data=data)
    else:
        subject = builder.open(model)
        subject.config = subject.config_with(data, settings or ())
    options: dict[str, Any] = {"layer": layer} if layer else {}
    if image:
        options["picture"] = int(image) if image.isdecimal() and not Path(image).exists() else image
    if "--data" in OPTIONS_OF[what]:
        from builder.report.display import Display

        options["progress"] = Display(verbose)
    if what not in (What.architecture, What.field, What.mistakes):
        import_keras(verbose)
    from builder import show as figures

    path = out or _free_name(f"{subject.config.name}-{what}")
    save_figure(getattr(figures, what)(subject, **options), path)
    _say_written(path, as_json)


def _show_grid(what: What, path: Path, settings: list[str]) -> Path:
    from builder import show as figures
    from builder.report.figures import ENDINGS, require_picture_name, save_figure

    require_picture_name(path, (*ENDINGS, ".gif"))
    values = {key.strip(): value.strip() for key, _, value in (setting.partition("=") for setting in settings)}
    if {"what", "path"} & values.keys():
        raise InputError("--set takes size, kernel, stride, padding, dilation, type, seed and step")
    if path.suffix.lower() == ".gif":
        figures.animation(what, path, **values)
    else:
        save_figure(getattr(figures, what)(**values), path)
    return path


@commands.command()
def practice(
    model: Annotated[str | None, typer.Argument(metavar="[MODEL]", help="By default, the seed makes one up.")] = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="The same seed gives the same sheet.")] = 0,
    out: Annotated[Path | None, typer.Option("--out", "-o", metavar="FILE", help="An .html file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write a sheet of shapes and counts to work out, with its answer key."""
    from builder.support.files import replacing

    path = out or _free_name(f"practice-{seed}", ".html")
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: the sheet's name ends in .html")
    sheet = builder.practice(model, seed)
    with replacing(path) as draft:
        draft.write_text(sheet, encoding="utf-8")
    _say_written(path, as_json)


@commands.command()
def explore(
    model: Annotated[
        str, typer.Argument(metavar="[MODEL or RUN]", help="A YAML file, a zoo name or a run.")
    ] = "zoo:small",
    port: Annotated[
        int,
        typer.Option(min=0, max=65535, metavar="N", help="By default, one that is free, and the same for each file."),
    ] = 0,
    no_open: Annotated[bool, typer.Option("--no-open", help="Only print the address.")] = False,
) -> None:
    """Open a live page on which a network's arithmetic follows its config."""
    builder.explore(model, port=port, open_browser=not no_open)


def _say_written(path: Path, as_json: bool) -> None:
    if as_json:
        print_json({"path": str(path)})
    else:
        print(printable(f"Wrote {path}"))


def _free_name(stem: str, ending: str = ".png") -> Path:
    path, number = Path(f"{stem}{ending}"), 1
    while path.exists():
        number += 1
        path = Path(f"{stem}-{number}{ending}")
    return path
