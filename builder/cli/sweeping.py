"""The commands that run many trainings."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import builder
from builder.cli.options import AsJson, Cluster, Model, Settings, Source, SweepsHome, Verbose
from builder.cli.terminal import interruptible, print_json, width
from builder.errors import CheckError, InputError
from builder.report.display import Display, complain
from builder.report.text import labelled, printable, table

if TYPE_CHECKING:
    from builder.sweep.variants import Study

commands = typer.Typer()


@commands.command()
def sweep(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A sweep's YAML file.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the variants and their cost; train none.")] = False,
    ray: Cluster = None,
    data: Source = None,
    out: SweepsHome = Path(),
    settings: Settings = None,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Train many variants and seeds, and compare them."""
    from builder.api import studies

    if dry_run:
        study = studies.study(file, settings or (), data=data)
        for note in study.notes:
            complain(note)
        return print_json(study.data()) if as_json else print(_listing(study))
    from builder.report.tables import results_text
    from builder.sweep.running import Outcome

    with interruptible():
        outcome = builder.run_sweep(file, data, out=out, ray=ray, set=settings or (), progress=Display(verbose))
    if not isinstance(outcome, Outcome):
        return print_json(outcome.data()) if as_json else print(outcome.text())
    if as_json:
        print_json(outcome.data())
    elif outcome.comparison:
        print(results_text(outcome.comparison, width() or 120), end="\n\n")
        print(labelled({"Report": str(outcome.report_file)}))
    if failures := outcome.failures:
        lines = [f"{len(failures):,} of {len(outcome.trials):,} trials failed:"]
        raise CheckError("\n".join([*lines, *(f"{trial}: {trial.error}" for trial in failures)]))


@commands.command()
def search(
    model: Model,
    more: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    budget: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE...", help="The most params, macs, memory, bytes or latency; and their format."),
    ] = None,
    trials: Annotated[int | None, typer.Option(metavar="N", help="How many candidates to train.")] = None,
    minutes: Annotated[float | None, typer.Option(metavar="M", help="How long to take, in place of --trials.")] = None,
    ray: Cluster = None,
    data: Source = None,
    out: SweepsHome = Path(),
    settings: Settings = None,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Find the best network for your data within a budget."""
    limits: dict[str, str] = {}
    for limit in [*(budget or ()), *(more or ())]:  # one --budget may be followed by several
        key, equals, value = (part.strip() for part in limit.partition("="))
        if not (equals and value and budget) or key.lower() in limits:
            raise InputError(
                f"--budget takes KEY=VALUE, once for each key, as in: --budget bytes=100kB latency=1ms; not {limit}"
            )
        limits[key.lower()] = value
    with interruptible():
        outcome = builder.search(
            model,
            data,
            budget=limits,
            trials=trials,
            minutes=minutes,
            out=out,
            ray=ray,
            set=settings or (),
            progress=Display(verbose),
        )
    if as_json:
        print_json(outcome.data())
    else:
        print(outcome.text())


def _listing(study: "Study") -> str:
    kept, dropped = study.kept, [variant for variant in study.variants if variant.dropped]
    rows = [[variant.title, f"{variant.params:,}", f"{variant.macs:,}"] for variant in kept]
    totals = {
        "Variants": len(kept),
        "Dropped": len(dropped),
        "Seeds": len(study.seeds) or 1,
        "Trials": study.trial_count,
    }
    parts = [
        printable(study.description),
        table(["Variant", "Parameters", "MACs"], rows, width=width()) if rows else "",
        "\n".join(printable(f"Dropped {variant.title}: {variant.dropped}") for variant in dropped),
        labelled({name: f"{count:,}" for name, count in totals.items()}),
    ]
    return "\n\n".join(filter(None, parts))
