"""The commands that make and use a run."""

import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import builder
from builder.cli.options import (
    AsCsv,
    AsJson,
    Model,
    RunFolder,
    RunsHome,
    Settings,
    Source,
    Trained,
    TrainedOrExport,
    Verbose,
    require_one_form,
)
from builder.cli.terminal import interruptible, print_json, width
from builder.errors import InputError
from builder.report.display import Display
from builder.report.text import labelled
from builder.support.wording import plural

if TYPE_CHECKING:
    from builder.models import Run

commands = typer.Typer()


@commands.command()
def train(
    model: Model,
    data: Source = None,
    out: RunsHome = Path(),
    start: Annotated[
        str | None, typer.Option("--from", metavar="RUN", help="Fine-tune a run, a trained zoo model or a Keras file.")
    ] = None,
    settings: Settings = None,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Check, train, test, and export a verified SavedModel."""
    with interruptible():
        run = builder.train(model, data, set=settings or (), start_from=start, out=out, progress=Display(verbose))
    _print_run(run, as_json)


@commands.command()
def resume(
    run: RunFolder, data: Source = None, settings: Settings = None, as_json: AsJson = False, verbose: Verbose = False
) -> None:
    """Continue an interrupted run."""
    with interruptible():
        finished = builder.resume(run, data, set=settings or (), progress=Display(verbose))
    _print_run(finished, as_json)


@commands.command()
def decide(
    run: Trained,
    accuracy: Annotated[str | None, typer.Option(metavar="SHARE", help="Be right on this share of answers.")] = None,
    recall: Annotated[str | None, typer.Option(metavar="SHARE", help="Find this share of what is sought.")] = None,
    find: Annotated[list[str] | None, typer.Option(metavar="CLASS", help="A class or tag that is sought.")] = None,
    familiar: Annotated[
        str | None, typer.Option(metavar="SHARE", help="Accept this share of your classes, and refuse the unfamiliar.")
    ] = None,
    data: Source = None,
    out: RunsHome = Path(),
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Give a run's weights a decision rule, in a new run."""
    goals: Any = {"accuracy": accuracy, "recall": recall, "find": find or None, "familiar": familiar}
    with interruptible():
        decided = builder.decide(run, data=data, out=out, progress=Display(verbose), **goals)
    _print_run(decided, as_json)


def _print_run(run: "Run", as_json: bool) -> None:
    from builder.report.results import run_data, run_text

    with suppress(BrokenPipeError):  # the run is whole, whether or not anybody still reads
        if as_json:
            print_json(run_data(run))
        else:
            print(run_text(run))


@commands.command()
def evaluate(
    model: TrainedOrExport,
    data: Source = None,
    settings: Settings = None,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Score a run: overall, for each class, and as a confusion matrix."""
    from builder.report.results import scores_text

    scores = builder.evaluate(model, data, set=settings or (), progress=Display(verbose))
    if as_json:
        print_json(scores.flat())
    else:
        print(scores_text(scores, width()))


@commands.command()
def predict(
    model: TrainedOrExport,
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Image files or folders.")],
    top: Annotated[int, typer.Option(min=1, metavar="K", help="Show this many of the likeliest classes.")] = 1,
    as_csv: AsCsv = False,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Label image files."""
    from builder.report import predictions

    require_one_form(as_csv, as_json)
    unreadable: list[str] = []
    warnings: Counter[str] = Counter()
    display = Display(verbose)

    def readable() -> Iterator[predictions.Result]:
        for result in results:
            if "error" in result:
                unreadable.append(result.problem)
                continue
            if "warning" in result:
                warnings[result.warning] += 1
            yield result

    with builder.predicting(model, paths, top, progress=display) as results:
        if as_json:
            predictions.write_json(readable(), sys.stdout)
        else:
            (predictions.write_csv if as_csv else predictions.write_table)(readable(), top, sys.stdout)
    for warning, count in warnings.most_common():
        display.note(f"Do not trust the answers for {plural(count, 'picture')}: {warning}")
    if unreadable:
        raise InputError("\n".join(unreadable))


@commands.command()
def export(
    run: Trained,
    format: Annotated[str, typer.Option(help="savedmodel, litert, litert-int8 or onnx.")] = "savedmodel",
    data: Source = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the export goes, and the copy of a zoo model's run.")
    ] = None,
    max_loss: Annotated[float | None, typer.Option(min=0, help="Points that int8 may lose; 2 by default.")] = None,
    features: Annotated[bool, typer.Option("--features", help="Add the features as an output.")] = False,
    settings: Settings = None,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Write a run's model in a format for serving, and verify it."""
    from builder.report.results import export_line

    os.environ["KERAS_BACKEND"] = "tensorflow"
    progress = Display(verbose)
    with interruptible():
        result = builder.export_model(
            run, format, data=data, out=out, max_loss=max_loss, features=features, set=settings or (), progress=progress
        )
    if as_json:
        print_json(result.model_dump())
    else:
        print(labelled({"Exported": result.path, "Verified": export_line(result)}))
