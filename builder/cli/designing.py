"""The commands that work on a config."""

from collections import defaultdict
from typing import Annotated, Any

import typer

import builder
from builder.cli.options import AsJson, Formats, Model, Settings, Verbose
from builder.cli.terminal import print_json, width
from builder.errors import CheckError
from builder.report.text import labelled, printable, table
from builder.startup import import_keras

KERAS_SUMMARY_WIDTH = 110  # narrower, and Keras cuts its numbers short

commands = typer.Typer()


@commands.command("list")
def list_models(as_json: AsJson = False) -> None:
    """List the zoo, and which weights ship and which download."""
    from builder.api.listing import listing
    from builder.support.files import bytes_text

    models = listing()
    if as_json:
        return print_json(models)
    rows, names_by_data = [], defaultdict(list)
    for model in models:
        trained, published = model["trained"], model["published"]
        ours = ["", ""]
        if trained:
            ours = [f"ship {bytes_text(trained['bytes'])}", f"{trained['test']:.2%}"]
        elif model["download"]:
            ours = [f"download {bytes_text(model['download']['bytes'])}", ""]
        rows.append(
            [
                model["name"],
                f"{model['params']:,}",
                f"{model['macs']:,}",
                *ours,
                published["accuracy"] if published else "",
            ]
        )
        if trained:
            names_by_data[trained["data"]].append(model["name"])
    print(table(["Name", "Parameters", "MACs", "Weights", "Accuracy", "Published"], rows, width=width()), end="\n\n")
    sources = "; ".join(f"{', '.join(names)} on {data}" for data, names in names_by_data.items())
    notes = {
        "Weights": "Those that download are timm's, from ImageNet, and are fetched at their first use",
        "Accuracy": f"Of the shipped weights, on test images: {sources}",
        "Published": "By the authors' own recipes, on the original CIFAR-10; --json has the sources",
    }
    print(labelled(notes, width() or 80))


@commands.command()
def summary(
    model: Model,
    explain: Annotated[bool, typer.Option("--explain", help="Show the working, with the numbers in it.")] = False,
    every_layer: Annotated[bool, typer.Option("--all", help="List every layer of a deep network too.")] = False,
    latency: Annotated[bool, typer.Option("--latency", help="Time it untrained, as each export would run.")] = False,
    formats: Formats = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Work out every layer's shape and counts by formula."""
    from builder.plan.outline import folds
    from builder.report.summary import explanation_text, summary_data, summary_text

    plan = builder.load(model, settings or ())
    data, text = {}, ""
    if as_json:
        data = summary_data(plan)
    elif explain:
        text = explanation_text(plan, width())
    else:
        text = summary_text(plan, width(), may_fold=not every_layer)
        if folds(plan) and not every_layer:
            text += "\n\n--all lists every layer."
    if latency or formats:
        from builder.report.tables import latency_text

        timed = builder.compare(plan, latency=formats or True)
        (entry,) = timed.entries
        data |= {"exports": entry.exports, "ms_by_layer": entry.milliseconds_by_layer, "timed_on": timed.timed_on}
        text += f"\n\n{latency_text(timed, width() or 120)}"
    if as_json:
        print_json(data)
    else:
        print(text)
    if plan.wrong_expectations:
        raise CheckError("\n".join(plan.wrong_expectations))


@commands.command()
def check(
    models: Annotated[list[str], typer.Argument(metavar="MODEL...", help="YAML files or zoo names.")],
    settings: Settings = None,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Prove that Keras agrees with the hand calculation."""
    from builder.plan.size import refuse_oversized

    plans = [builder.load(model, settings or ()) for model in models]
    for plan in plans:
        refuse_oversized(plan)
    import_keras(verbose)
    from builder.model.check import check_model
    from builder.model.network import build_model

    results: list[dict[str, Any]] = []
    for plan in plans:
        built = build_model(plan)
        result = check_model(plan, built)
        layers = [
            {"name": row.name, "calculated": row.calculated._asdict(), "keras": row.built._asdict()}
            for row in result.comparisons
        ]
        name, problems = plan.config.name, result.problems
        results.append(
            {"name": name, "ok": not problems, "params": plan.params, "problems": problems, "layers": layers}
        )
        if not as_json:
            built.summary(line_length=KERAS_SUMMARY_WIDTH, print_fn=lambda text, **_: print(text.rstrip()))
            if all(row.agrees for row in result.comparisons):
                agreed = f"Keras agrees with the hand calculation on all {len(plan.layers):,} layers"
                print(f"{printable(name)}: {agreed} ({plan.params:,} parameters)")
    if as_json:
        print_json({"ok": all(result["ok"] for result in results), "models": results})
    if problems := [problem for result in results for problem in result["problems"]]:
        raise CheckError("\n".join(problems))


@commands.command()
def code(model: Model, settings: Settings = None, as_json: AsJson = False) -> None:
    """Print the model as a plain Keras program."""
    program = builder.code(model, settings or ())
    if as_json:
        print_json({"program": program})
    else:
        print(program, end="")


@commands.command()
def new(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The file to write; .yaml is added.")],
    source: Annotated[str, typer.Option("--from", metavar="MODEL", help="What to start from.")] = "small",
) -> None:
    """Start a config of your own."""
    from builder.api.designing import start_config

    print(printable(f"Wrote {start_config(name, source)}"))


@commands.command()
def schema() -> None:
    """Print the config's JSON Schema, for editors."""
    from builder.spec.schema import config_schema

    print_json(config_schema())
