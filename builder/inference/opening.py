"""A run or an export as a predictor, in the runtime that answers soonest."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from builder.data.dataset import Images
from builder.export.card import Card
from builder.export.formats import FORMATS, is_export, open_export
from builder.runs.integrity import checksum
from builder.runs.predictor import Answers, Predictor
from builder.runs.run import Run
from builder.startup import import_keras
from builder.support.progress import Progress

LIGHT_FORMATS = ("onnx", "litert")  # each was verified to give the model's own outputs

_OPENING = threading.Lock()


def opened(model: Run | Path | str, progress: Progress, *, may_use_export: bool) -> tuple[Predictor, Run | Card]:
    if not isinstance(model, Run) and is_export(Path(model)):
        if Path(model).is_dir():
            import_keras(progress.verbose)
        return open_export(Path(model))
    run = model if isinstance(model, Run) else Run.open(model)
    run.require_trained()
    export = _light_export(run) if may_use_export else None
    with _OPENING:
        if export not in run.predictors:
            run.predictors[export] = _from_export(run, export) if export else run.predictor(_in_keras(run, progress))
    return run.predictors[export], run


def _light_export(run: Run) -> Path | None:
    """One that can be run here, and is still the very file that was verified."""
    for format in LIGHT_FORMATS:
        export = run.record.exports.get(format)
        if export is None or find_spec(FORMATS[format].runtime) is None:
            continue
        path = run.resolved(export.path)
        if path in run.predictors or (path.is_file() and checksum(path.read_bytes()) == export.checksum):
            return path
    return None


def _from_export(run: Run, path: Path) -> Predictor:
    predictor, _ = open_export(path)
    return replace(predictor, decoder=run.decoder)


def _in_keras(run: Run, progress: Progress) -> Callable[[Images], Answers]:
    """Keras starts at the first image, so that bad data is refused without the wait for it."""

    @cache
    def loaded() -> Predictor:
        import_keras(progress.verbose)
        from builder.trained import quick_predictor

        return quick_predictor(run)

    loading = threading.Lock()

    def answer(images: Images) -> Answers:
        with loading:
            predictor = loaded()
        return predictor.answer(images)

    return answer
