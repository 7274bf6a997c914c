"""Using a trained model: scoring it on labelled images, and labelling new ones."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from builder.data import ARRAYS, Collection, Dataset, Split, load_dataset
from builder.data.dataset import Array, Images
from builder.data.images import UnreadableError
from builder.data.lighting import warnings_about
from builder.data.sources.arrays import Labelled, read_arrays
from builder.data.splits import dataset_of_rows
from builder.errors import InputError
from builder.export.card import Card
from builder.export.origin import run_behind
from builder.inference.inputs import Inputs, fitted
from builder.inference.opening import Predictors, opened
from builder.inference.prediction import Prediction
from builder.inference.pretrained import score_pretrained
from builder.runs.folder import READING_SETTINGS, RunFolder, require_only
from builder.runs.images import Unseen, images_to_score, source_to_score
from builder.runs.migrations import first_reading
from builder.runs.model import TrainedModel
from builder.runs.predictor import Predictor
from builder.spec.overrides import Settings
from builder.spec.recipe import Lighting
from builder.support.progress import SILENT, Progress
from builder.support.wording import argument
from builder.tasks.scores import Scores
from builder.training.pretrained import Pretrained
from builder.training.weight_sources import HubWeights


def evaluate(
    model: TrainedModel | Path | str,
    data: Path | str | Dataset | Labelled | None = None,
    progress: Progress = SILENT,
    *,
    settings: Settings = (),
    names: Sequence[str] = (),
    kept: Predictors | None = None,
) -> Scores:
    """Scores a run or an export on the source's test images; where it has none, on all that the run has not seen."""
    if isinstance(model, Pretrained):
        return score_pretrained(model, data, settings, names, progress)
    require_only(READING_SETTINGS, settings)
    predictor, origin = opened(model, progress, kept, may_use_export=False)
    run = run_behind(Path(str(model)), origin) if isinstance(origin, Card) else origin
    if not isinstance(run, RunFolder):
        assert isinstance(origin, Card)
        unseen = Unseen(_published_test_images(Path(str(model)), origin, data, settings, progress))
    else:
        unseen = images_to_score(run, _source(run, data, settings, names, progress), progress)
    scores = predictor.score(unseen.split, predictor.answers(unseen.split, progress))
    scores.left_out = unseen.left_out
    return scores


def _source(
    run: RunFolder,
    data: Path | str | Dataset | Labelled | None,
    settings: Settings,
    names: Sequence[str],
    progress: Progress,
) -> Collection | Dataset:
    if isinstance(data, Dataset):
        return data
    if data is None or isinstance(data, Path | str):
        return source_to_score(run, run.config_with(data, settings), progress)
    config = run.config_with(None, settings)
    config = config.with_data(pixel_range=run.decoder.pixel_range)
    collection = read_arrays(config, {"train": data}, names, run.record.data.label_names or ())
    are_bare_numbers = not collection.label_names and all(name.isdecimal() for name in collection.classes)
    if not are_bare_numbers or any(name.isdecimal() for name in run.classes):
        return collection
    _require_one_numbering(run, collection)
    return read_arrays(config, {"train": data}, run.classes)


def _require_one_numbering(run: RunFolder, collection: Collection) -> None:
    """Numbers count through the run's classes, unless they could also count through other names."""
    advice = f"say what each number stands for with {argument('names')}"
    if run.config.data.positive is not None and list(run.classes) != sorted(run.classes):
        raise InputError(f"label 0 could be '{run.classes[0]}', as in the model, or '{run.classes[1]}'; {advice}")
    has_lost_its_names = run.record.data.label_names is None and run.config.data.source == ARRAYS
    if has_lost_its_names and collection.classes != tuple(map(str, range(len(run.classes)))):
        raise InputError(f"{run.folder}: does not say which number each of its classes had; {advice}")


def _published_test_images(path: Path, card: Card, data: object, settings: Settings, progress: Progress) -> Split:
    """All that an export alone is known not to have learned from."""
    if card.public_data is None or not (data is None or (isinstance(data, str) and data == card.public_data.source)):
        raise InputError(
            f"{path}: only its run knows which images it has learned from, and that is not in a runs/ folder here or "
            "beside it. Evaluate the run, or put the export back. If it was made of a Keras file or an ImageNet model, "
            "evaluate that"
        )
    config = card.config(path, settings)
    if card.has_first_reading:
        collection = first_reading.read(config, progress)
        return dataset_of_rows(collection, first_reading.rows(collection, config.data), config.data).test
    return load_dataset(config, progress).test


def predict(
    model: TrainedModel | Path | str,
    images: Inputs,
    top: int = 1,
    progress: Progress = SILENT,
    *,
    kept: Predictors | None = None,
) -> Iterator[Prediction]:
    """One result for each image, as it is ready. That of an unreadable file has an `error`."""
    if top < 1:
        raise InputError(f"{argument('top')} should be 1 or more")
    if isinstance(model, Pretrained) and isinstance(model.weights, HubWeights) and not model.names:
        raise model.lacking(f"no names for their {len(model.classes):,} classes")
    predictor, origin = opened(model, progress, kept, may_use_export=True)
    remaining = fitted(images, predictor.decoder)
    while batch := list(itertools.islice(remaining, predictor.batch_size)):
        readable = [pixels for _, pixels in batch if not isinstance(pixels, UnreadableError)]
        results = _predictions(predictor, origin.lighting, np.stack(readable), top) if readable else iter(())
        for path, pixels in batch:
            result = Prediction() if path is None else Prediction(path=path)
            if isinstance(pixels, UnreadableError):
                result["error"] = str(pixels)
            else:
                result.update(next(results))
            yield result


def _predictions(predictor: Predictor, lighting: Lighting | None, images: Images, top: int) -> Iterator[dict[str, Any]]:
    warnings = warnings_about(images, lighting)
    for prediction, warning in zip(predictor.predictions(images, top), warnings, strict=True):
        yield prediction | {"warning": warning} if warning else prediction


def features(
    model: TrainedModel | Path | str, images: Inputs, progress: Progress = SILENT, *, kept: Predictors | None = None
) -> Array:
    """A row for each image."""
    predictor, origin = opened(model, progress, kept, may_use_export=False)
    if isinstance(origin, Card) and not origin.has_features:
        raise InputError(f"{model}: gives no features; export its run again with {argument('features')}")
    remaining, rows = fitted(images, predictor.decoder), []
    while batch := list(itertools.islice(remaining, predictor.batch_size)):
        readable = []
        for path, pixels in batch:
            if isinstance(pixels, UnreadableError):
                raise InputError(f"{path}: {pixels}" if path else str(pixels))
            readable.append(pixels)
        rows.append(predictor.answer(np.stack(readable))["features"])
    if not rows:
        raise InputError("there are no images to describe")
    return np.concatenate(rows)
