"""A model's methods as functions, which take its name or its path too. Some take the path of an export."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from builder import inference
from builder.api.designing import locate
from builder.api.opening import Trained, is_trained, model_named, open, open_run
from builder.catalogue import catalogue, known_names
from builder.data.dataset import Array
from builder.errors import InputError, require_extra
from builder.export.formats import is_export
from builder.importing import is_keras
from builder.inference.inputs import Inputs
from builder.inference.opening import Predictors
from builder.inference.prediction import Prediction, Predictions
from builder.models import Data, Model, Run
from builder.report.display import shown_call
from builder.report.found import Found
from builder.runs.folder import CONFIG
from builder.runs.record import Export, is_run
from builder.spec.overrides import Settings
from builder.support.progress import Progress
from builder.tasks.scores import Scores


def evaluate(
    model: Trained,
    data: Data | None = None,
    *,
    names: Sequence[str] = (),
    set: Settings = (),
    progress: Progress | bool = True,
) -> Scores:
    """Scores a model or an export on its test images, or on those of other data that it has not seen."""
    with shown_call(progress) as shown:
        subject, _ = _model_or_export(model, shown)
        if isinstance(subject, Model):
            return subject.evaluate(data, names=names, set=set, progress=shown)
        return inference.evaluate(subject, data, shown, settings=set, names=names)


def predict(model: Trained, images: Inputs, top: int = 1) -> Predictions:
    """One prediction for each image. It takes paths, folders, bytes, Pillow images and arrays, one or many."""
    with predicting(model, images, top) as predictions:
        return Predictions.of_readable(predictions)


@contextmanager
def predicting(
    model: Trained, images: Inputs, top: int = 1, *, progress: Progress | bool = True
) -> Iterator[Iterator[Prediction]]:
    """The predictions one by one, as they are ready. That of an unreadable file has an `error`."""
    with shown_call(progress) as shown:
        subject, kept = _model_or_export(model, shown)
        results = inference.predict(subject, images, top, shown, kept=kept)

    def next_result() -> Prediction | None:
        with shown_call(shown):  # and not around the caller's own code
            return next(results, None)

    yield iter(next_result, None)


def features(model: Trained, images: Inputs) -> Array:
    """A row for each image: what the output layer reads. Images that look alike have a large cosine."""
    with shown_call(False) as shown:
        subject, kept = _model_or_export(model, shown)
        return inference.features(subject, images, kept=kept)


def similar(
    run: Trained,
    image: Inputs,
    top: int = 5,
    *,
    data: Data | None = None,
    set: Settings = (),
    progress: Progress | bool = True,
) -> Found:
    """The training images that are nearest to one image in the model's features."""
    return open_run(run, progress).similar(image, top, data=data, set=set, progress=progress)


def audit(run: Trained, *, data: Data | None = None, set: Settings = (), progress: Progress | bool = True) -> Found:
    """Training labels that are probably wrong, the likeliest first."""
    return open_run(run, progress).audit(data=data, set=set, progress=progress)


def decide(
    run: Trained,
    *,
    accuracy: float | str | None = None,
    recall: float | str | None = None,
    find: str | Sequence[str] | None = None,
    familiar: float | str | None = None,
    data: Data | None = None,
    out: str | Path = ".",
    set: Settings = (),
    progress: Progress | bool = True,
) -> Run:
    """A new run with the same weights and a decision rule, which is chosen on the validation images."""
    return open_run(run, progress).decide(
        accuracy=accuracy, recall=recall, find=find, familiar=familiar, data=data, out=out, set=set, progress=progress
    )


def export_model(
    run: Trained,
    format: str = "savedmodel",
    *,
    data: Data | None = None,
    out: str | Path | None = None,
    features: bool = False,
    max_loss: float | None = None,
    set: Settings = (),
    progress: Progress | bool = True,
) -> Export:
    """Writes and verifies a savedmodel, litert, litert-int8 or onnx. The result's `path` leads to it."""
    model = open(run, progress=progress)
    return model.export(format, data=data, out=out, features=features, max_loss=max_loss, set=set, progress=progress)


def keras_model(run: Trained) -> Any:
    """A model's best weights, in a Keras model that takes raw pixels."""
    return open(run).keras_model()


def explore(model: Trained = "zoo:small", *, port: int = 0, open_browser: bool = True) -> None:
    """Serves the live page for a config or a run, prints its address, and returns at Ctrl-C."""
    require_extra("explore", "nicegui")
    name = model.location if isinstance(model, Model) else model
    if is_keras(name):
        raise InputError(f"{name}: is a Keras model; turn it into a config with `import`, and explore that")
    path = locate(name)
    is_a_runs = path.name == CONFIG and is_run(path.parent)
    trained = model_named(path.parent if is_a_runs else name) if is_a_runs or is_trained(name) else None
    is_writable = trained is None and (Path(name).is_file() or path not in catalogue().values())
    from builder.classroom.page.server import serve

    serve(path, known_names(), trained, is_writable=is_writable, port=port, open_browser=open_browser)


def _model_or_export(model: Trained, progress: Progress) -> tuple[Model | Path, Predictors | None]:
    """With the predictors that it has loaded already."""
    if isinstance(model, str | Path) and is_export(Path(model)):
        return Path(model), None
    opened = open(model, progress=progress)
    return opened, opened.predictors
