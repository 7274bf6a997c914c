"""The manual's tables of the zoo, which are generated and never typed."""

import re
from typing import Any

from builder.api.listing import listing
from builder.spec.pretrained import PINS, REPOSITORIES
from builder.support.files import bytes_text

PAGES = ("README.md", "docs/zoo.md")
MARKED_TABLE = re.compile(r"(<!-- generated: (\w+) -->\n\n)(?:\|.*\n)*")


def with_current_tables(page: str) -> str:
    tables = _tables()
    return MARKED_TABLE.sub(lambda found: found[1] + tables[found[2]], page)


def _tables() -> dict[str, str]:
    """By the name of the marker that stands above each."""
    models = listing()
    trained = sorted((model for model in models if model["trained"]), key=lambda model: model["macs"])

    def link(published: dict[str, str] | None) -> str:
        return "{accuracy}, [{source}]({address})".format(**published) if published else ""

    def runs(model: dict[str, Any]) -> list[str]:
        run = model["trained"]
        scores = f"{run['validation']:.2%}", f"{run['test']:.2%}"
        return [
            run["data"],
            *scores,
            bytes_text(run["bytes"]),
            str(run["seed"]),
            f"{run['train_seconds']:,.0f} s",
            run["hardware"],
        ]

    def catalogue(model: dict[str, Any]) -> list[str]:
        ours = "ship" if model["trained"] else "download" if model["download"] else ""
        return [
            "×".join(map(str, model["input"])),
            f"{model['params']:,}",
            f"{model['macs']:,}",
            ours,
            link(model["published"]),
        ]

    def imagenet(model: dict[str, Any]) -> list[str]:
        download = model["download"]
        repository = download["repository"]
        return [
            f"{model['trainable_params']:,}",
            f"[{repository}](https://huggingface.co/{repository}/tree/{download['revision']})",
            bytes_text(download["bytes"]),
            f"{download['classes']:,}",
            str(PINS[repository].crop),
        ]

    def headline(model: dict[str, Any]) -> list[str]:
        return [f"{model['params']:,}", f"{model['accuracy']:.1%}", model["trained"]["data"]]

    layouts = {
        "headline": (["Parameters", "Test accuracy", "Data"], headline, trained),
        "runs": (["Data", "Validation", "Test", "Weights", "Seed", "Training", "Processor"], runs, trained),
        "imagenet": (
            ["Trainable parameters", "Weights", "Download", "Classes", "Crop"],
            imagenet,
            [model for model in models if model["name"] in REPOSITORIES],
        ),
        "catalogue": (
            ["Input", "Parameters", "MACs", "Weights", "Published, on the original CIFAR-10"],
            catalogue,
            models,
        ),
    }
    return {
        marker: _markdown(["Model", *headings], [[f"`{model['name']}`", *cells(model)] for model in rows])
        for marker, (headings, cells, rows) in layouts.items()
    }


def _markdown(headings: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [headings, ["---"] * len(headings), *rows])
