"""Using a trained model: scoring it on labelled images, and labelling new ones."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from builder.data import Collection, Dataset, Split, read_source
from builder.data.dataset import Array
from builder.data.images import UnreadableError
from builder.data.listing import PICTURE_NAME, files_under, some
from builder.errors import InputError
from builder.predictor import Predictor
from builder.progress import SILENT, Progress
from builder.record import Scores
from builder.runs import Run
from builder.scores import THRESHOLD, score
from builder.trained import keras_predictor


def evaluate(run: Run, data: Path | str | Dataset | None = None, progress: Progress = SILENT) -> Scores:
    """Scores the source's test images; where it has none, all that the run has not seen."""
    predictor = keras_predictor(run)
    if isinstance(data, Dataset):
        split = data.test
    else:
        split = _images_to_score(read_source(run.config_with(data), progress), run.seen(), progress)
    return _scored(predictor, split, progress)


def _images_to_score(collection: Collection, seen: Array, progress: Progress) -> Split:
    for note in collection.notes:
        progress.note(note)
    rows = collection.parts.get("test", np.arange(len(collection.targets)))
    is_seen = np.isin(collection.digests[rows], seen)
    if "test" not in collection.parts and is_seen.any() and not is_seen.all():
        progress.note(f"Left out {is_seen.sum():,} images that the run trained or validated on")
        rows = rows[~is_seen]
    elif is_seen.any():
        progress.note(f"The run trained or validated on {is_seen.sum():,} of these images, which flatters the scores")
    return Split(collection, rows)


def _scored(predictor: Predictor, split: Split, progress: Progress) -> Scores:
    targets = targets_by_name(split, predictor)
    return score(predictor.task, predictor.outputs(split, progress), targets, predictor.classes)


def targets_by_name(split: Split, predictor: Predictor) -> Array:
    """In the model's own order of classes, which other data may order differently, or lack some of."""
    names, targets = split.collection.classes, split.targets
    if predictor.task == "regression" and len(names) == len(predictor.classes) == 1:
        return targets
    numbers = {name: number for number, name in enumerate(predictor.classes)}
    used = [names[index] for index in np.unique(targets)] if targets.ndim == 1 else names
    if unknown := [name for name in used if name not in numbers]:
        raise InputError(f"the data has {some(unknown)}, which the model does not know: {some(predictor.classes)}")
    if targets.ndim == 1:
        return np.array([numbers.get(name, -1) for name in names])[targets]
    if predictor.task == "regression" and (missing := [name for name in numbers if name not in names]):
        raise InputError(f"the data has no column for {some(missing)}")
    ordered = np.zeros((len(targets), len(numbers)), targets.dtype)
    ordered[:, [numbers[name] for name in names]] = targets
    return ordered


def predict(run: Run, paths: Iterable[Path | str], top: int = 1) -> Iterator[dict[str, Any]]:
    """One result for each file, as it is ready. That of an unreadable file has an `error`."""
    predictor = keras_predictor(run)
    files = _picture_files([Path(path) for path in paths])
    while batch := list(itertools.islice(files, predictor.batch_size)):
        decoded = list(predictor.decoder.from_files(batch))
        images = [image.pixels for image in decoded if not isinstance(image, UnreadableError)]
        outputs = iter(predictor.call(np.stack(images)) if images else ())
        for file, image in zip(batch, decoded, strict=True):
            failed = isinstance(image, UnreadableError)
            yield {"path": file} | ({"error": str(image)} if failed else _described(predictor, next(outputs), top))


def _picture_files(paths: list[Path]) -> Iterator[str]:
    for path in paths:
        files = filter(PICTURE_NAME.search, files_under(path)) if path.is_dir() else iter([str(path)])
        if (first := next(files, None)) is None:
            raise InputError(f"{path}: has no images in it")
        yield first
        yield from files


def _described(predictor: Predictor, outputs: Array, top: int) -> dict[str, Any]:
    if predictor.task == "regression":
        return {"values": dict(zip(predictor.classes, outputs.tolist(), strict=True))}
    chances = np.array([1 - outputs[0], outputs[0]]) if predictor.task == "binary" else outputs
    order = np.argsort(-chances, kind="stable")
    tags = int(np.sum(chances > THRESHOLD)) if predictor.task == "multilabel" else 0
    ranked = [{"label": predictor.classes[i], "probability": float(chances[i])} for i in order[: max(top, tags)]]
    best = {"tags": [entry["label"] for entry in ranked[:tags]]} if predictor.task == "multilabel" else ranked[0]
    return best | {"top": ranked}
