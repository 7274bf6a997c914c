"""What `show` draws, as Matplotlib figures. Only those that look into a trained model import Keras."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from pydantic import ValidationError

from builder.classroom.figures import cone_canvas, sliding_canvas
from builder.classroom.sliding import Sliding, Worked, worked_out
from builder.data import Split, load_dataset
from builder.data.dataset import Images
from builder.data.images import Decoder, UnreadableError
from builder.errors import InputError, suggest
from builder.inference.opening import opened
from builder.models import Model, Run
from builder.plan import Node, Plan, make_plan
from builder.plan.graph import shape_text
from builder.plan.outline import segments
from builder.report.figures import Arguments, pictures, require_picture_name, save_animation
from builder.report.figures.architecture import architecture_figure as architecture
from builder.runs.images import dataset_of, images_to_score, source_to_score
from builder.spec.layers import BaseConv
from builder.startup import import_keras, library_call
from builder.support.progress import SILENT, Progress
from builder.support.wording import argument
from builder.tasks import task_named

__all__ = [
    "activations",
    "animation",
    "architecture",
    "channels",
    "convolution",
    "data",
    "field",
    "filters",
    "mistakes",
    "pooling",
    "saliency",
]

IMAGES = 20
SLIDING_DEFAULTS: dict[str, dict[str, int | str]] = {
    "convolution": {},
    "pooling": {"type": "max", "size": 4, "kernel": 2},
}
MAPS_EACH, MAPS_ALONE, MOST_FILTERS = 32, 128, 256

ImageChoice = Path | str | int  # a file, or the number of a test image


def _quiet(draw: Callable[Arguments, Figure]) -> Callable[Arguments, Figure]:
    """Starts Keras as the front door does, without its start-up lines."""

    @wraps(draw)
    def quietly(*arguments: Arguments.args, **options: Arguments.kwargs) -> Figure:
        given = (*arguments, *options.values())
        verbose = any(isinstance(value, Progress) and value.verbose for value in given)
        with library_call():
            import_keras(verbose)
            return draw(*arguments, **options)

    return quietly


def convolution(**settings: int | str) -> Figure:
    """One `step` on a small grid; by default the last. It takes size, kernel, stride, padding, dilation and seed."""
    return _at_step("convolution", settings)


def pooling(**settings: int | str) -> Figure:
    """The same for a pool, whose `type` is max or avg."""
    return _at_step("pooling", settings)


def animation(what: str, path: Path | str, **settings: int | str) -> None:
    """Writes every step of a convolution or a pooling as a GIF."""
    require_picture_name(Path(path), (".gif",))
    worked = _worked(what, settings)
    canvases = [sliding_canvas(worked, number) for number in range(len(worked.steps))]
    lefts, bottoms, rights, tops = zip(*(canvas.bounds() for canvas in canvases), strict=True)
    bounds = min(lefts), min(bottoms), max(rights), max(tops)
    save_animation((canvas.figure(bounds) for canvas in canvases), Path(path))


def field(plan: Plan, layer: str | None = None) -> Figure:
    """What one value of a layer sees, as a cone back to the input. By default it is the last feature map."""
    return cone_canvas(plan.layer(layer) if layer else plan.last_map).figure()


def _at_step(what: str, settings: dict[str, int | str]) -> Figure:
    step = settings.pop("step", None)
    worked = _worked(what, settings)
    count = len(worked.steps)
    if step is not None and str(step) not in map(str, range(1, count + 1)):
        raise InputError(f"step: there are {count} steps, numbered from 1, and none is '{step}'")
    return sliding_canvas(worked, int(step or count) - 1).figure()


def _worked(what: str, settings: dict[str, int | str]) -> Worked:
    if what not in SLIDING_DEFAULTS:
        raise InputError(f"'{what}' is not animated; {suggest(what, SLIDING_DEFAULTS)}")
    values = SLIDING_DEFAULTS[what] | settings
    if what == "pooling":
        values.setdefault("stride", values["kernel"])
    try:
        sliding = Sliding.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = str(first["loc"][0])
        cause = (
            first["msg"] if key in Sliding.model_fields else f"is not a setting; {suggest(key, Sliding.model_fields)}"
        )
        raise InputError(f"{key}: {cause}") from None
    if sliding.obstacle:
        raise InputError(sliding.obstacle)
    return worked_out(sliding)


@_quiet
def data(plan: Plan, progress: Progress = SILENT) -> Figure:
    from keras import ops

    from builder.data.augment import POSITION, augmented, draw_epoch, mixed
    from builder.data.keeps_labels import with_settled_augmentation
    from builder.training.weight_sources import normalization

    dataset = load_dataset(plan.config, progress)
    config, _ = with_settled_augmentation(plan.config, dataset)
    augment = config.data.augment
    draws = draw_epoch(len(dataset.train), config.input, augment, config.train.seed, 0)[:IMAGES]
    batch = Split(dataset.train.collection, dataset.train.rows[draws[:, POSITION]])
    changed = augmented(batch.images(), draws, augment, normalization(config, dataset).mean, config.input[:2])
    if augment.mixes:
        changed, _ = mixed(changed, draws, augment)
    title = augment.in_words or "this config has none"
    labels = [task_named(config.task).target_text(target, dataset.classes) for target in batch.targets]
    return pictures.batch_figure(batch.images(), ops.convert_to_numpy(changed), labels, f"With augmentation: {title}")


def channels(model: Plan | Model, picture: ImageChoice = 0, progress: Progress = SILENT) -> Figure:
    if isinstance(model, Model):
        normalize = model.normalize
    else:
        from builder.training.weight_sources import normalization

        normalize = normalization(model.config, load_dataset(model.config, progress))
    return pictures.channels_figure(_image(model, picture, progress), normalize)


@_quiet
def filters(run: Model) -> Figure:
    from builder.trained import trained_model

    first = next((node for node in make_plan(run.config).layers if isinstance(node.operation, BaseConv)), None)
    if first is None:
        raise InputError(f"{run.location}: has no convolution, so no filters to show")
    kernel = np.array(trained_model(run).get_layer(first.name).kernel.numpy())
    if first.type == "depthwise":
        kernel = kernel.reshape(*kernel.shape[:2], 1, -1)
    title = f"{first.name}: {kernel.shape[-1]} filters of {shape_text(kernel.shape[:3])}"
    if kernel.shape[-1] > MOST_FILTERS:
        title += f"; the first {MOST_FILTERS}"
    if kernel.shape[2] not in (1, 3):
        title += "; their first channel"
    return pictures.filters_figure(np.moveaxis(kernel, -1, 0)[:MOST_FILTERS], title)


@_quiet
def activations(run: Model, picture: ImageChoice = 0, layer: str | None = None, progress: Progress = SILENT) -> Figure:
    from builder.model.inside import feature_maps
    from builder.trained import trained_model

    maps = [node for node in make_plan(run.config).layers if len(node.output) == 3]
    rich = [node for node in maps if node.activation != "none" and max(node.output[:2]) > 1] or maps
    nodes = (
        [_chosen(maps, layer, run)]
        if layer or not maps
        else list(dict.fromkeys([rich[0], rich[len(rich) // 2], rich[-1]]))
    )
    image = _image(run, picture, progress)
    layers = {}
    for node, found in zip(nodes, feature_maps(trained_model(run), nodes, image), strict=True):
        liveliest = np.sort(np.argsort(-found.std((0, 1)), kind="stable")[: MAPS_ALONE if layer else MAPS_EACH])
        part = f"; the {len(liveliest)} maps that vary most" if len(liveliest) < node.output[2] else ""
        layers[f"{node.name}: {shape_text(node.output)}{part}"] = np.moveaxis(found[..., liveliest], -1, 0)
    return pictures.activations_figure(image, layers)


@_quiet
def saliency(run: Model, picture: ImageChoice = 0, layer: str | None = None, progress: Progress = SILENT) -> Figure:
    from builder.model.inside import grad_cam
    from builder.trained import keras_predictor, trained_model
    from builder.training.devices import backend

    trunk = [part[-1] for part in segments(make_plan(run.config)) if len(part[-1].output) == 3]
    node = _chosen([node for node in trunk if max(node.output[:2]) > 1], layer, run)
    image, model = _image(run, picture, progress), trained_model(run)
    direction, prediction = keras_predictor(run, model).explained(image)
    heat = grad_cam(model, node, image, direction, backend().gradients)
    return pictures.saliency_figure(image, heat, prediction, node.name)


@library_call()
def mistakes(run: Model, progress: Progress = SILENT) -> Figure:
    if not isinstance(run, Run):
        raise InputError(f"{run.location}: has no test images of its own to show mistakes on")
    predictor, _ = opened(run, progress, run.predictors, may_use_export=False)
    classes = run.classes
    split = images_to_score(run, run.given_data or source_to_score(run, run.config, progress), progress).split
    decisions = predictor.decisions(predictor.answers(split, progress))
    targets = predictor.targets_by_name(split)
    errors = run.task.errors(decisions.chosen, targets)
    wrong = np.flatnonzero(errors * decisions.is_accepted)  # an answer that is withheld is no mistake
    confidence = decisions.confidence if targets.ndim == 1 else None
    worst = wrong[np.argsort(-(errors if confidence is None else confidence)[wrong], kind="stable")[:IMAGES]]
    lines = [
        (
            f"true: {run.task.target_text(targets[index], classes)}",
            f"predicted: {run.task.target_text(decisions.chosen[index], classes)}",
            *([] if confidence is None else [f"{confidence[index]:.1%} sure"]),
        )
        for index in worst
    ]
    kind = "largest" if confidence is None else "most confident"
    title = f"The {kind} of {len(wrong):,} errors" if len(wrong) else "No errors"
    return pictures.mistakes_figure(split.images(worst), lines, f"{title} on {len(targets):,} test images")


def _chosen(nodes: list[Node], name: str | None, run: Model) -> Node:
    """The named one, or else the last."""
    if not nodes:
        raise InputError(f"{run.location}: has no feature maps to show")
    by_name = {node.name: node for node in nodes}
    if name and name.lower() not in by_name:
        raise InputError(
            f"{argument('layer')}: '{name}' is not a feature map that can be shown; {suggest(name, by_name)}"
        )
    return by_name[name.lower()] if name else nodes[-1]


def _image(model: Plan | Model, picture: ImageChoice, progress: Progress) -> Images:
    config, given = model.config, model.given_data if isinstance(model, Model) else None
    if isinstance(picture, int):
        dataset = given or (dataset_of(model, config, progress) if isinstance(model, Run) else None)
        test = (dataset or load_dataset(config, progress)).test
        if not 0 <= picture < len(test):
            raise InputError(f"there are {len(test):,} test images, numbered from 0, so none is number {picture}")
        return test.images(slice(picture, picture + 1))[0]  # type: ignore[no-any-return]
    decoder = model.decoder if isinstance(model, Model) else Decoder.of(config).settled()
    try:
        return decoder.from_file(picture).pixels
    except UnreadableError as error:
        raise InputError(f"{picture}: {error}") from None
