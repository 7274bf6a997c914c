"""Looking through a run's training images by their features: wrong labels, and pictures like a given one."""

import numpy as np
from keras import ops

from builder.data import Dataset, Split
from builder.data.dataset import Array
from builder.data.folds import folds_of
from builder.errors import InputError
from builder.report.found import Found
from builder.runs.folder import RunFolder
from builder.support.progress import Progress
from builder.tasks.rules import Rule
from builder.tasks.thresholds import unit
from builder.trained import trained_model
from builder.training.features import Extractor
from builder.training.head import HeadFit
from builder.training.weight_sources import HubWeights, weight_source

MOST_FEATURE_VALUES = 500_000_000


def audit(run: RunFolder, dataset: Dataset, progress: Progress) -> Found:
    """Each label is held against a classifier that has not seen its image."""
    known, task = dataset.known, run.task
    # Tuned weights have learned the wrong labels too, so the ImageNet weights judge where there are any.
    start = weight_source(run.config)
    weights = start if isinstance(start, HubWeights) else trained_model(run)
    features = _features(Extractor.of(run, weights), dataset, progress)
    objective = task.objective(run.config, known.targets, ops)
    logits = HeadFit(features, known, task, objective, run.config.train, folds_of(dataset)).out_of_fold
    logits = logits * objective.calibration(logits, known.targets)
    outputs = ops.convert_to_numpy(objective.outputs(ops.convert_to_tensor(logits, "float32")))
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
    cosines = unit(_features(Extractor.of(run, trained_model(run)), dataset, progress)) @ unit(wanted)[0]
    order = np.argsort(-cosines, kind="stable")[:top]
    rows = [_row(run, known, position) | {"similarity": float(cosines[position])} for position in order]
    nearest = Split(known.collection, known.rows[order])
    return Found("The nearest training images", ("file", "label", "similarity"), rows, nearest)


def _features(extractor: Extractor, dataset: Dataset, progress: Progress) -> Array:
    length = extractor.plan.features.output[0]
    if length * len(dataset.known) > MOST_FEATURE_VALUES:
        raise InputError(
            f"{len(dataset.known):,} images with {length:,} features each pass the limit of "
            f"{MOST_FEATURE_VALUES:,} values; use a model whose head has `pool: avg`"
        )
    return np.concatenate([extractor(split, progress) for split in (dataset.train, dataset.validation)])


def _row(run: RunFolder, split: Split, position: int) -> dict[str, str | float]:
    row = split.rows[position]
    return {
        "file": split.collection.name(row),
        "label": run.task.target_text(split.collection.targets[row], run.classes),
    }
