"""A run or an export as a predictor, in the runtime that answers soonest."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TypeAlias

from builder.data.dataset import Images
from builder.export.card import Card
from builder.export.formats import FORMATS, is_export, open_export
from builder.runs.folder import RunFolder
from builder.runs.integrity import checksum
from builder.runs.model import TrainedModel
from builder.runs.predictor import Answers, Predictor, predictor_of
from builder.startup import import_keras
from builder.support.progress import Progress

LIGHT_FORMATS = ("onnx", "litert")  # each was verified to give the model's own outputs

Predictors: TypeAlias = dict[Path | None, Predictor]  # by the export that each runs, or under None for Keras

_OPENING = threading.Lock()


def opened(
    model: TrainedModel | Path | str, progress: Progress, kept: Predictors | None, *, may_use_export: bool
) -> tuple[Predictor, TrainedModel | Card]:
    """`kept` has the predictors that earlier calls loaded for this model, and gets the new one."""
    if not isinstance(model, TrainedModel) and is_export(Path(model)):
        if Path(model).is_dir():
            import_keras(progress.verbose)
        return open_export(Path(model))
    trained = model if isinstance(model, TrainedModel) else RunFolder.open(model)
    trained.require_trained()
    kept = {} if kept is None else kept
    export = _light_export(trained, kept) if may_use_export and isinstance(trained, RunFolder) else None
    with _OPENING:
        if export not in kept:
            kept[export] = (
                _from_export(trained, export) if export else predictor_of(trained, _in_keras(trained, progress))
            )
    return kept[export], trained


def _light_export(run: RunFolder, kept: Predictors) -> Path | None:
    """One that can be run here, and is still the very file that was verified."""
    for format in LIGHT_FORMATS:
        export = run.record.exports.get(format)
        if export is None or find_spec(FORMATS[format].runtime) is None:
            continue
        path = run.resolved(export.path)
        if path in kept or (path.is_file() and checksum(path.read_bytes()) == export.checksum):
            return path
    return None


def _from_export(model: TrainedModel, path: Path) -> Predictor:
    predictor, _ = open_export(path)
    return replace(predictor, decoder=model.decoder)


def _in_keras(model: TrainedModel, progress: Progress) -> Callable[[Images], Answers]:
    """Keras starts at the first image, so that bad data is refused without the wait for it."""

    @cache
    def loaded() -> Predictor:
        import_keras(progress.verbose)
        from builder.trained import quick_predictor

        return quick_predictor(model)

    loading = threading.Lock()

    def answer(images: Images) -> Answers:
        with loading:
            predictor = loaded()
        return predictor.answer(images)

    return answer
