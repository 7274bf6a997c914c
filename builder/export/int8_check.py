"""Holds an int8 export against its run. Its outputs cannot match, so its answers and its score have to."""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from builder.data.dataset import Array, Dataset, Split
from builder.errors import CheckError
from builder.export.verify import described
from builder.runs.predictor import Answers, Predictor, joined_answers, some_answers
from builder.runs.record import Export
from builder.support.wording import argument

INT8_POINTS = 2.0
CHANGES_FOR_A_POINT = 5  # of the answers, in points. Most changes are between near ties, and cost nothing
MOST_VALIDATION_IMAGES = 10_000
LEAST_IMAGES = 1_000
MOST_COPIES, DARKEST_COPY = 20, 0.85
RESAMPLINGS = 100


def verify_int8(trained: Predictor, exported: Predictor, dataset: Dataset, path: Path, most_points: float) -> Export:
    """`most_points` is what it may lose of its score."""
    validation = dataset.validation.sample(MOST_VALIDATION_IMAGES)
    splits = _enough_images(validation, dataset.train)
    expected, found = (joined_answers([model.answers(split) for split in splits]) for model in (trained, exported))
    if not np.isfinite(found["outputs"]).all():
        raise _refusal("gives outputs that are not numbers")
    result = described(trained, exported, expected, found, path)

    targets, labelled = trained.targets_by_name(validation), slice(len(validation))
    before, after = some_answers(expected, labelled), some_answers(found, labelled)
    name, result.points_lost = _points_lost(trained, targets, before, after)
    if result.points_lost > most_points and _surely_lost(trained, targets, before, after) > most_points:
        raise _refusal(
            f"loses {result.points_lost:.2f} points of {name} on {len(validation):,} validation images, "
            f"over the limit of {most_points:g} by more than chance"
        )

    least_agreement = 1 - CHANGES_FOR_A_POINT * max(most_points, INT8_POINTS) / 100
    if result.agreement is not None and result.agreement < least_agreement:
        raise _refusal(
            f"agrees with its run on only {result.agreement:.1%} of {result.images:,} images, "
            f"under the limit of {least_agreement:.0%}"
        )
    theirs, ours = trained.decisions(expected).chosen, trained.decisions(found).chosen
    result.points_at_risk = 100 * trained.task.expected_loss(expected["outputs"], theirs, ours)
    if len(validation) < LEAST_IMAGES and result.points_at_risk > max(most_points, INT8_POINTS):
        raise _refusal(
            f"changes answers of which its run is so sure that it would lose {result.points_at_risk:.2f} points on "
            f"{result.images:,} images, over the limit of {most_points:g}"
        )
    return result


def _refusal(cause: str) -> CheckError:
    return CheckError(
        f"int8 {cause}, so it was not published; "
        f"use {argument('format', 'litert')}, or accept more with {argument('max_loss')}"
    )


def _enough_images(validation: Split, train: Split) -> list[Split]:
    """Agreement needs no labels. So a small validation set is joined by training images, and by darker copies of both.

    Each copy is rounded anew in every layer. The training images are at most a half, as a model is surer of them.
    """
    if len(validation) >= LEAST_IMAGES:
        return [validation]
    splits = []
    for split in (validation, train.sample(LEAST_IMAGES // 2)):
        copies = min(MOST_COPIES, math.ceil(LEAST_IMAGES / 2 / len(split)))
        for brightness in np.linspace(1, DARKEST_COPY, copies, dtype=np.float32):
            images = np.stack([np.rint(brightness * image).astype(np.uint8) for image in split.images()])
            splits.append(Split(replace(split.collection, images=images), np.arange(len(images))))
    return splits


def _surely_lost(trained: Predictor, targets: Array, before: Answers, after: Answers) -> float:
    """The low end of the loss's 95% interval, by resampling the images. On few images, a few flips look like much."""
    samples = np.random.default_rng(0).integers(len(targets), size=(RESAMPLINGS, len(targets)))
    losses = []
    for rows in samples:
        with suppress(CheckError):
            losses.append(
                _points_lost(trained, targets[rows], some_answers(before, rows), some_answers(after, rows))[1]
            )
    return float(np.quantile(losses, 0.025))


def _points_lost(trained: Predictor, targets: Array, before: Answers, after: Answers) -> tuple[str, float]:
    theirs, ours = (trained.quick_score(targets, answers).overall for answers in (before, after))
    name = next((name for name in ("balanced_accuracy", "accuracy", "f1", "r2") if name in theirs), None)
    if name is None:
        raise CheckError("the validation targets are all the same, so int8 cannot be judged on them")
    names = [name, "accuracy"] if "accuracy" in theirs else [name]
    return max(((name, 100 * (theirs[name] - ours[name])) for name in names), key=lambda loss: loss[1])
