"""The HTML report: one file that opens offline."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from builder.errors import InputError
from builder.plan import Plan
from builder.plan.outline import folds
from builder.report.comparison import Comparison, Contest
from builder.report.figures import embedded, embedded_figure
from builder.report.figures.architecture import Scale, architecture_figure
from builder.report.figures.charts import confusion_figure, costs_figure, curves_figure
from builder.report.results import score_text, score_title
from builder.report.tables import comparison_tables
from builder.report.templates import template
from builder.runs.images import own_test_images
from builder.support.files import replacing

MOST_DISPUTES = 24
THUMBNAIL = 128
CLASS_SCORES = {
    "accuracy": "recall",
    "balanced_accuracy": "recall",
    "f1": "average_precision",
    "rmse": "rmse",
    "r2": "r2",
}


def write_report(
    comparison: Comparison, path: Path, *, with_images: bool = False, search: dict[str, Any] | None = None
) -> None:
    """Reports are sent on, so test images go in only `with_images`, or from a public data set."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: the report's name ends in .html")
    page = template("page.html").render(
        entries=comparison.entries,
        search=search,
        notes=comparison.notes,
        tables=list(comparison_tables(comparison)),
        architectures=_architectures(comparison),
        contests=[_contest(contest, with_images) for contest in comparison.contests],
    )
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _architectures(comparison: Comparison) -> list[dict[str, str]]:
    plans: dict[str, Plan] = {}
    for entry in comparison.entries:
        if not any(entry.plan.config.network == other.config.network for other in plans.values()):
            plans[entry.name] = entry.plan
    scale, drawings = Scale.of([plan for plan in plans.values() if not folds(plan)] or list(plans.values())), []
    for name, plan in plans.items():
        try:
            drawings.append({"name": name, "picture": embedded_figure(architecture_figure(plan, name, scale))})
        except InputError as error:  # too large to draw, which should not cost the user the rest
            drawings.append({"excuse": str(error)})
    return drawings


def _contest(contest: Contest, with_images: bool) -> dict[str, Any]:
    entries = contest.entries
    classes = entries[0].runs[0].record.data.classes
    tests = [[run.record.test for run in entry.runs if run.record.test] for entry in entries]
    key = CLASS_SCORES[entries[0].score_name]
    per_class = []
    for name in classes:
        if key in tests[0][0].per_class[name]:
            values = [float(np.mean([scores.per_class[name][key] for scores in seeds])) for seeds in tests]
            per_class.append(
                (name, [(score_text(key, value), value, 0 if key == "rmse" else max(value, 0)) for value in values])
            )
    confusions = []
    for entry, seeds in zip(entries, tests, strict=True):
        if seeds[0].confusion:
            summed = np.sum([scores.confusion for scores in seeds], axis=0)
            confusions.append(
                (entry.name, embedded_figure(confusion_figure(entry.name, entry.runs[0].classes, summed)))
            )
    return {
        "title": contest.title,
        "names": [entry.name for entry in entries],
        "curves": embedded_figure(curves_figure(contest)),
        "costs": embedded_figure(costs_figure(contest)) if len(entries) > 1 else None,
        "class_score": score_title(key),
        "per_class": per_class,
        "confusions": confusions,
        "disputes": _disputes(contest, with_images) if confusions and len(entries) > 1 else None,
    }


def _disputes(contest: Contest, with_images: bool) -> dict[str, Any]:
    """The test images on which the entries' first runs are most evenly and most confidently split."""
    runs = [entry.runs[0] for entry in contest.entries]
    classes, results = runs[0].classes, [run.test_results() for run in runs]
    # By name, as runs may order their classes differently. A withheld answer is -1, and so the last name.
    names = [np.array([*run.classes, "no answer"]) for run in runs]
    predicted = np.array([own[result["predicted"]] for own, result in zip(names, results, strict=True)])
    confidence = np.array([result["confidence"] for result in results])
    largest_camp = (predicted[:, None] == predicted[None]).sum(0).max(0)
    disputed = np.flatnonzero(largest_camp < len(runs))
    chosen = disputed[np.lexsort((-confidence.min(0)[disputed], largest_camp[disputed]))[:MOST_DISPUTES]]
    may_show = with_images or runs[0].config.data.is_public
    images = own_test_images(runs[0], chosen) if may_show else None
    cases = []
    for number, position in enumerate(chosen):
        camps: dict[str, list[str]] = {}
        for entry, label in zip(contest.entries, predicted[:, position], strict=True):
            camps.setdefault(str(label), []).append(entry.name)
        camps = dict(sorted(camps.items(), key=lambda camp: -len(camp[1])))
        picture = None if images is None else _thumbnail(images[number])
        cases.append({"picture": picture, "truth": classes[results[0]["target"][position]], "camps": camps})
    return {"count": f"{len(disputed):,}", "cases": cases, "has_pictures": images is not None, "may_show": may_show}


def _thumbnail(pixels: np.ndarray) -> str:
    image, buffer = Image.fromarray(pixels if pixels.shape[-1] == 3 else pixels[..., 0]), io.BytesIO()
    image.thumbnail((THUMBNAIL, THUMBNAIL))
    image.save(buffer, "PNG")
    return embedded(buffer.getvalue(), "png")
