"""Scoring a model that was trained elsewhere, on the user's labelled images."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from builder.data import Dataset, Split
from builder.data.dataset import Array
from builder.data.sources.arrays import Labelled, read_arrays
from builder.errors import InputError
from builder.inference.opening import opened
from builder.spec.overrides import Settings
from builder.support.findings import some
from builder.support.progress import Progress
from builder.support.wording import argument
from builder.tasks.scores import Scores
from builder.training.pretrained import Pretrained

MOST_GAIN_BY_ORDER = 0.2  # of the accuracy. With more, the outputs stand for the classes in another order


def score_pretrained(
    model: Pretrained,
    data: Path | str | Dataset | Labelled | None,
    settings: Settings,
    names: Sequence[str],
    progress: Progress,
) -> Scores:
    """On the source's test images, or on all where it has none. `names` are those of a Keras file's outputs."""
    if data is None:
        raise InputError(f"{model.location}: has no labelled images of its own; name some with {argument('data')}")
    if isinstance(data, Dataset):
        split = data.test
    elif isinstance(data, Path | str):
        model = model.on(data, settings)
        collection = model.read_data(progress)
        split = Split(collection, collection.parts["test"]) if "test" in collection.parts else collection.everything
    else:
        model = model.on(None, settings)
        split = read_arrays(model.config, {"train": data}, names or model.names).everything
    if names and not model.names:
        model = replace(model, names=tuple(names))
    named = model.named_for(split.collection)
    named.require_right_pixels(split)
    predictor, _ = opened(named, progress, None, may_use_export=False)
    predictor.targets_by_name(split)  # an unknown class is refused before the wait for the model
    scores = predictor.score(split, predictor.answers(split, progress))
    if not model.names and scores.confusion:
        _require_best_order(named, np.array(scores.confusion))
    return scores


def _require_best_order(model: Pretrained, confusion: Array) -> None:
    from scipy.optimize import linear_sum_assignment

    outputs, classes = linear_sum_assignment(confusion.T, maximize=True)
    if confusion[classes, outputs].sum() - confusion.trace() > MOST_GAIN_BY_ORDER * confusion.sum():
        raise InputError(
            f"{model.location}: its outputs could be {some(model.classes)}, as Keras numbers folders, but its answers "
            f"fit {some([model.classes[number] for number in classes])}; give their order as `names`, in Python"
        )
