"""A run or an export as a predictor, in the runtime that answers soonest."""

import sys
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
from builder.inference.light_copy import light_answer
from builder.runs.folder import RunFolder
from builder.runs.integrity import checksum
from builder.runs.model import TrainedModel
from builder.runs.predictor import Answers, Predictor, predictor_of
from builder.startup import import_keras
from builder.support.hardware import has_nvidia_card
from builder.support.progress import Progress

LIGHT_FORMATS = ("onnx", "litert")  # each was verified to give the model's own outputs
LEAST_IMAGES_FOR_A_GPU = 100  # fewer are done before Keras has started

KERAS, LIGHT_COPY = "Keras", "light copy"
Predictors: TypeAlias = dict[str, Predictor]  # by their runtime: one of those two, or the recorded path of an export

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
    if may_use_export:
        runtime = (isinstance(trained, RunFolder) and _light_export(trained, kept)) or LIGHT_COPY
    else:  # Keras gives the very figures of the run's record, and once it has started there is no wait to save
        runtime = KERAS if sys.modules.get("keras") else LIGHT_COPY
    with _OPENING:
        if runtime not in kept and runtime in (KERAS, LIGHT_COPY):
            kept[runtime] = predictor_of(trained, _own_runtime(trained, progress, is_light=runtime == LIGHT_COPY))
        elif runtime not in kept:
            kept[runtime] = _from_export(trained, runtime)
    return kept[runtime], trained


def _light_export(run: RunFolder, kept: Predictors) -> str | None:
    """One that can be run here, and is still the very file that was verified."""
    for format in LIGHT_FORMATS:
        export = run.record.exports.get(format)
        if export and (export.path in kept or _is_usable(run.resolved(export.path), export.checksum, format)):
            return export.path
    return None


def _is_usable(path: Path, verified: str | None, format: str) -> bool:
    return bool(find_spec(FORMATS[format].runtime)) and path.is_file() and checksum(path.read_bytes()) == verified


def _from_export(run: TrainedModel, path: str) -> Predictor:
    assert isinstance(run, RunFolder)
    predictor, _ = open_export(run.resolved(path))
    return replace(predictor, decoder=run.decoder)


def _own_runtime(model: TrainedModel, progress: Progress, *, is_light: bool) -> Callable[[Images], Answers]:
    """It is loaded at the first image, so that bad data is refused without the wait for it."""
    has_gpu = model.config.train.device != "cpu" and has_nvidia_card()
    loading, images_so_far = threading.Lock(), 0

    @cache
    def in_keras() -> Callable[[Images], Answers]:
        import_keras(progress.verbose)
        from builder.trained import quick_predictor

        return quick_predictor(model).answer

    @cache
    def on_the_cpu() -> Callable[[Images], Answers]:
        return (light_answer(model, progress) if is_light else None) or in_keras()

    def answer(images: Images) -> Answers:
        nonlocal images_so_far
        with loading:
            images_so_far += len(images)
            runtime = in_keras() if has_gpu and images_so_far > LEAST_IMAGES_FOR_A_GPU else on_the_cpu()
        return runtime(images)

    return answer
