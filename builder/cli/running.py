"""The commands that make and use a run."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from builder.cli.options import AsJson, Model, RunFolder, Settings, Source, Verbose
from builder.cli.terminal import interruptible, print_json, start_keras, width
from builder.report.text import labelled, table

if TYPE_CHECKING:
    from builder.runs import Run

commands = typer.Typer()


@commands.command()
def train(
    model: Model,
    data: Source = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where runs/ and saved_models/ go.")] = Path(),
    settings: Settings = None,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Check, train, test, and export a verified SavedModel."""
    import zoo
    from builder.cli.display import Display
    from builder.training.readiness import require_trainable

    plan = zoo.plan(model, settings or (), data=data)
    require_trainable(plan)  # before the wait for Keras
    start_keras(verbose)
    from builder import workflow

    with interruptible():
        _print_run(workflow.train(plan, out, Display()), as_json)


def _print_run(run: "Run", as_json: bool) -> None:
    from builder.report.results import run_data, run_text

    if as_json:
        print_json(run_data(run))
    else:
        print(run_text(run))


@commands.command()
def evaluate(run: RunFolder, data: Source = None, as_json: AsJson = False, verbose: Verbose = False) -> None:
    """Score a run: overall, for each class, and as a confusion matrix."""
    from builder.cli.display import Display
    from builder.report.results import scores_text
    from builder.runs import Run

    opened = Run.open(run)
    start_keras(verbose)
    from builder import inference

    scores = inference.evaluate(opened, data, Display())
    if as_json:
        print_json(scores.flat())
    else:
        print(scores_text(scores, width()))


@commands.command()
def predict(
    run: RunFolder,
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Image files or folders.")],
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Label image files."""
    from builder.runs import Run

    opened = Run.open(run)
    start_keras(verbose)
    from builder import inference

    results = list(inference.predict(opened, paths))
    if as_json:
        return print_json(results)
    rows = [[result["path"], result["label"], f"{result['probability']:.1%}"] for result in results]
    print(table(["File", "Label", "Probability"], rows, left=2))


@commands.command()
def export(
    run: RunFolder,
    format: Annotated[str, typer.Option(help="savedmodel")] = "savedmodel",
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Write a run's model in a format for serving, and verify it."""
    from builder.report.results import export_line
    from builder.runs import Run

    opened = Run.open(run)
    os.environ["KERAS_BACKEND"] = "tensorflow"
    start_keras(verbose)
    from builder import export as exports

    result = exports.export(opened, format)
    path = os.path.normpath(opened.folder / result.path)
    if as_json:
        print_json(result.model_dump() | {"path": path})
    else:
        print(labelled({"Exported": path, "Verified": export_line(result)}))
