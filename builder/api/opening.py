"""Which trained model a name or a path stands for."""

from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from builder.api.designing import load, zoo_name
from builder.catalogue import catalogue, imagenet_classes, known_names, weights
from builder.errors import InputError, suggest
from builder.importing import is_keras
from builder.models import PretrainedModel, Run
from builder.report.display import progress_for
from builder.runs.record import is_run, read_record
from builder.spec.overrides import ZOO_PREFIX
from builder.spec.pretrained import IMAGENET, PINS, REPOSITORIES
from builder.spec.recipe import YOUR_IMAGES
from builder.support.files import numbers_in
from builder.support.findings import some
from builder.support.progress import Progress
from builder.training.weight_sources import HubWeights, KerasFile

Trained: TypeAlias = str | Path | Run | PretrainedModel


def open(run: Trained, *, progress: Progress | bool = True) -> Run | PretrainedModel:
    """A run folder, `runs/small` for the latest in it, the name of a trained zoo model, or a Keras file."""
    if isinstance(run, Run | PretrainedModel):
        return run
    if not isinstance(run, str | Path):
        raise InputError(f"expected a run, its folder or a trained zoo model's name, but got a {type(run).__name__}")
    if own := _namesake(run):
        progress_for(progress).note(f"Using the zoo's weights for {own.parent.name}. Your own latest run is {own}")
    return model_named(run)


def open_run(run: Trained, progress: Progress | bool) -> Run:
    """For what needs the images that a model was trained on."""
    model = open(run, progress=progress)
    if isinstance(model, PretrainedModel):
        raise model.lacking("no training images here")
    return model


def is_trained(model: str | Path) -> bool:
    """Whether this stands for weights that ship or download. A file or a run of the same name wins."""
    return zoo_name(model) in known_names().runs and not Path(model).is_file() and not is_run(model)


def model_named(model: str | Path) -> Run | PretrainedModel:
    name, trained = zoo_name(model), known_names().runs
    if is_keras(model):
        return _keras_file(KerasFile(Path(model)))
    if is_trained(model) and name in REPOSITORIES:
        return _imagenet_model(name)
    if is_trained(model):
        return replace(Run.open(weights()[name]), is_shipped=True)
    if not Path(model).exists() and name in catalogue():
        raise InputError(f"{model}: ships no weights; train it and name the run, or use one of: {', '.join(trained)}")
    if not Path(model).exists() and Path(model).name == str(model):
        raise InputError(f"{model}: no such run or trained zoo model; {suggest(name, trained)}")
    return Run.open(model)


def _imagenet_model(name: str) -> PretrainedModel:
    repository, classes = REPOSITORIES[name], tuple(imagenet_classes().values())
    outputs = PINS[repository].outputs
    config = load(catalogue()[name], {"head.outputs": outputs}).config.with_data(source=YOUR_IMAGES)
    return PretrainedModel(config, HubWeights(repository), IMAGENET, classes if outputs == len(classes) else ())


def _keras_file(file: KerasFile) -> Run | PretrainedModel:
    if file.run:  # which knows its classes, and the images that it may not be scored on
        return Run.open(file.path.parent)
    found = file.imported()
    if found.plan.config.head is None:
        raise InputError(f"{file.path}: ends in no output layer, so it gives no answers; fine-tune it with a head")
    config = found.plan.config.with_data(source=YOUR_IMAGES, normalize=None)
    return PretrainedModel(config, file, None if found.scaling.is_assumed else found.scaling.normalize)


def _namesake(model: str | Path) -> Path | None:
    """The user's latest run of a shipped model's bare name. With other classes, that name is refused as unclear."""
    if not is_trained(model) or str(model).lower().startswith(ZOO_PREFIX):
        return None
    name = zoo_name(model)
    home = Path("runs", name)
    own = [home / str(number) for number in numbers_in(home) if is_run(home / str(number))]
    shipped_classes = (
        read_record(weights()[name]).data.classes if name in weights() else tuple(imagenet_classes().values())
    )
    for folder in reversed(own):
        classes = read_record(folder).data.classes
        if classes != shipped_classes:
            raise InputError(
                f"{model}: could mean two models. For your own, which knows {some(classes)}, write {folder}; "
                f"for the zoo's, which knows {some(shipped_classes)}, write {ZOO_PREFIX}{name}"
            )
    return own[-1] if own else None
