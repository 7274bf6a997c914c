"""From a Keras model to a config, with the weights that belong to its layers."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras

from builder.errors import InputError
from builder.importing.entries import entries_for
from builder.importing.files import Source, refusal
from builder.importing.folding import folded
from builder.importing.fusing import ONLY_AS_PARTS, fuse, mark_stated_relus
from builder.importing.heads import make_classifier_dense, split_head
from builder.importing.layers import TRAINING_ONLY
from builder.importing.nesting import nest
from builder.importing.pixels import Scaling, augmentation, take_resizing, take_scaling, written_normalize
from builder.importing.steps import CONVOLUTIONS, Options, Step, Weights, in_order
from builder.importing.walking import Walk, has_graph
from builder.importing.writing import OneLine, as_yaml, network_values
from builder.plan import Plan, plan_written
from builder.spec import ConfigError
from builder.spec.document import read_document
from builder.spec.layers import BatchNorm
from builder.spec.loading import Written
from builder.spec.places import Place

ASSUMED_SIDE = 224
STATISTICS = ("moving_mean", "moving_variance", "mean", "variance", "count")  # weights that are never trained


@dataclass(frozen=True)
class Imported:
    text: str  # the config, with Keras's own figures as its `expect`
    plan: Plan  # without `expect`, which holds already, so that settings can change the network
    weights: list[Weights]  # for each of the plan's layers that has parameters
    scaling: Scaling
    notes: list[str]  # what the config says in another way than the model did, or not at all
    source: Source


def convert(source: Source, *, with_head: bool = True) -> Imported:
    notes = list(source.notes)
    data: Options = {}
    image, last, layers = _steps(source)
    take_resizing(image, last, data, notes)
    if None in image.shape:
        image.shape = tuple(size or ASSUMED_SIDE for size in image.shape)
        notes.append(f"The model takes pictures of any size; `input` has {ASSUMED_SIDE} pixels where it left one open.")
    scaling = take_scaling(image, last, layers, notes)
    is_frozen_alike = _take_frozen(in_order(last), notes)
    fuse(last)
    make_classifier_dense(last)
    mark_stated_relus(last)
    stray = [step for step in in_order(last) if step.kind in ONLY_AS_PARTS]
    stray = [step for step in stray if step.kind != "more_channels"]
    nest(last)
    stray += [step for step in _with_inner(in_order(last)) if step.kind == "more_channels"]
    if stray:
        raise refusal(source.label, [f"{step.name}: {ONLY_AS_PARTS[step.kind]}" for step in stray])

    weights = [each for step in in_order(last) for each in step.weights]
    body_end, head = split_head(last, source.loss, notes) if with_head else (last, None)
    if scaling.is_stated:
        data["normalize"] = OneLine(written_normalize(scaling.normalize))
    in_training = [layer for layer in layers if type(layer).__name__ in (*TRAINING_ONLY, "RandomCrop")]
    if augment := augmentation(in_training, image, (head or {}).get("task") != "regression", notes):
        data["augment"] = OneLine(augment)
    notes += _training_notes(layers)

    start: Options = {"input": image.shape}
    network = network_values(*folded(entries_for(in_order(body_end))), head)
    ending = {"data": data} if data else {}
    plan = _planned(source, start, network | ending)
    expect = _figures(source.model, is_frozen_alike)
    if plan.params != expect["params"]:
        raise refusal(source.label, [f"Keras counts {expect['params']:,} parameters, and its layers {plan.params:,}"])
    return Imported(as_yaml(start | network | {"expect": expect} | ending), plan, weights, scaling, notes, source)


def _steps(source: Source) -> tuple[Step, Step, list[Any]]:
    """The image, the last step, and all of Keras's layers."""
    model = source.model
    if isinstance(model, keras.Sequential) and not model.built:
        raise InputError(f"{source.label}: does not say the size of its input; give its first layer an input_shape")
    if not has_graph(model):
        raise InputError(
            f"{source.label}: has no graph of layers; it must be a Sequential or Functional model with a keras.Input"
        )
    if len(model.inputs) != 1 or len(model.outputs) != 1:
        counts = f"{len(model.inputs)} and {len(model.outputs)}"
        raise InputError(f"{source.label}: a config has one input and one output, and this model has {counts}")
    shape = tuple(model.inputs[0].shape[1:])
    image, walk = Step("image", {}, [], shape, "image"), Walk(source.is_keras_2)
    (last,) = walk.through(model, [image])
    if len(shape) == 2 and None not in shape:
        _read_as_grey(image, last)
    if len(image.shape) != 3 or image.shape[-1] is None:
        walk.problems.insert(0, f"the input: is {list(shape)}, and not [height, width, channels]")
    if walk.problems:
        raise refusal(source.label, walk.problems)
    return image, last, walk.layers


def _read_as_grey(image: Step, last: Step) -> None:
    """A picture without an axis for channels is a grey one, if it is flattened or given that axis at once."""
    steps = in_order(last)
    source = steps[1] if len(steps) > 1 and steps[1].kind == "rescale" else image
    readers = [step for step in steps if source in step.inputs]
    if len(readers) == 1 and readers[0].kind in ("flatten", "as_grey"):
        image.shape = (*image.shape, 1)
        for step in steps:
            step.inputs = [source if each.kind == "as_grey" else each for each in step.inputs]


def _with_inner(steps: list[Step]) -> list[Step]:
    found = list(steps)
    for step in steps:
        for path in step.options.get("branches") or [step.options.get("layers", [])]:
            found += _with_inner(path)
    return found


def _take_frozen(steps: list[Step], notes: list[str]) -> bool:
    """Whether the config trains just the weights that Keras trains. It can freeze only whole convolutions."""
    frozen = []
    for step in steps:
        learned = [value for each in step.weights for key, value in each.items() if key not in STATISTICS]
        trainable = {weight.trainable for weight in learned if weight is not None}
        if False in trainable and (step.kind not in CONVOLUTIONS or True in trainable):
            notes.append("Its frozen layers are trainable here. To train only the head, set train.freeze_body.")
            return False
        if False in trainable:
            frozen.append(step)
    for step in frozen:
        step.options["frozen"] = True
    return True


def _training_notes(layers: list[Any]) -> list[str]:
    notes = []
    ours = BatchNorm.model_fields["momentum"].default
    if any(getattr(layer, "momentum", ours) != ours for layer in layers):
        notes.append(f"Batch norm has a momentum of {ours} here, which suits short runs. Predictions do not change.")
    attributes = [(key, value) for layer in layers for key, value in vars(layer).items()]
    if any(key.endswith(("_regularizer", "_constraint")) and value for key, value in attributes):
        notes.append("Regularizers and constraints are left out; train.weight_decay is the nearest setting.")
    return notes


def _planned(source: Source, start: Options, rest: Options) -> Plan:
    """Adds to `start` the `allow` that the design rules ask for."""
    while True:
        document = read_document(as_yaml(start | rest).encode(), Place(source.label, Path()), [])
        try:
            return plan_written(Written(document, source.name))
        except ConfigError as error:
            allowed = set(start.get("allow", ()))
            asked = set(re.findall(r"any_filters|uneven_stride|any_input", str(error)))
            if asked <= allowed:
                raise
            start["allow"] = tuple(sorted(allowed | asked))


def _figures(model: keras.Model, with_trainable: bool) -> OneLine:
    output = tuple(model.outputs[0].shape[1:])
    figures = OneLine() if None in output else OneLine(output=output if len(output) > 1 else output[0])
    figures["params"] = model.count_params()
    if with_trainable:
        figures["trainable_params"] = sum(math.prod(weight.shape) for weight in model.trainable_weights)
    return figures
