"""Looking through a run's training images by their features: wrong labels, and pictures like a given one."""

import numpy as np

from builder.data import Dataset, Split
from builder.data.cache import remembered
from builder.data.dataset import Array
from builder.data.folds import folds_of
from builder.errors import InputError
from builder.plan import make_plan
from builder.report.found import Found
from builder.runs.folder import RunFolder
from builder.startup import import_keras
from builder.support.progress import Progress
from builder.tasks.rules import Rule
from builder.tasks.thresholds import unit
from builder.training.weight_sources import HubWeights, weight_source

MOST_FEATURE_VALUES = 500_000_000


def audit(run: RunFolder, dataset: Dataset, progress: Progress) -> Found:
    """Each label is held against a classifier that has not seen its image."""
    from builder.training.head import HeadFit  # scikit-learn is slow to import

    known, task = dataset.known, run.task
    # Tuned weights have learned the wrong labels too, so the ImageNet weights judge where there are any.
    start = weight_source(run.config)
    features = _features(run, start if isinstance(start, HubWeights) else None, dataset, progress)
    objective = task.objective(run.config, known.targets, np)
    logits = HeadFit(features, known, task, objective, run.config.train, folds_of(dataset)).out_of_fold
    logits = logits * objective.calibration(logits, known.targets)
    outputs = objective.outputs(logits)
    doubts = task.doubts(outputs, known.targets)
    suggested = task.choice(outputs, Rule(), run.classes, np).predicted
    order = np.argsort(-doubts, kind="stable")[: np.count_nonzero(doubts)]
    rows = [
        _row(run, known, position)
        | {"suggested": task.target_text(suggested[position], run.classes), "score": float(doubts[position])}
        for position in order
    ]
    title = f"{len(rows):,} of {len(known):,} training labels may be wrong; the likeliest first"
    return Found(title, ("file", "label", "suggested", "score"), rows, Split(known.collection, known.rows[order]))


def similar(run: RunFolder, dataset: Dataset, wanted: Array, top: int, progress: Progress) -> Found:
    """The images whose features are nearest to the `wanted` ones, by their cosine."""
    known = dataset.known
    cosines = unit(_features(run, None, dataset, progress)) @ unit(wanted)[0]
    order = np.argsort(-cosines, kind="stable")[:top]
    rows = [_row(run, known, position) | {"similarity": float(cosines[position])} for position in order]
    nearest = Split(known.collection, known.rows[order])
    return Found("The nearest training images", ("file", "label", "similarity"), rows, nearest)


def _features(run: RunFolder, start: HubWeights | None, dataset: Dataset, progress: Progress) -> Array:
    """By the run's own weights, or by those that it started from. Keras is needed only the first time."""

    def computed() -> Array:
        import_keras(progress.verbose)
        from builder.trained import trained_model
        from builder.training.features import Extractor

        extractor = Extractor.of(run, start or trained_model(run))
        return np.concatenate([extractor(split, progress) for split in (dataset.train, dataset.validation)])

    length = make_plan(run.config).features.output[0]
    if length * len(dataset.known) > MOST_FEATURE_VALUES:
        raise InputError(
            f"{len(dataset.known):,} images with {length:,} features each pass the limit of "
            f"{MOST_FEATURE_VALUES:,} values; use a model whose head has `pool: avg`"
        )
    return remembered(f"features {run.network_identity} {start} {dataset.known.pixels_checksum}", computed)


def _row(run: RunFolder, split: Split, position: int) -> dict[str, str | float]:
    row = split.rows[position]
    return {
        "file": split.collection.name(row),
        "label": run.task.target_text(split.collection.targets[row], run.classes),
    }
