"""Puts the weights of a Keras model into one that we built."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import keras

from builder.errors import InputError
from builder.importing import require_file
from builder.importing.conversion import Imported, convert
from builder.importing.files import Source, read_source
from builder.importing.saved import TEXT_SUFFIXES, WEIGHTS_SUFFIXES
from builder.importing.steps import Weights
from builder.plan import Node, Plan
from builder.plan.bodies import body_difference
from builder.plan.graph import Dense
from builder.spec.layers import Conv, Crop, Dropout, Pad, Pool, Rescale


def copy_all(imported: Imported, model: keras.Model) -> None:
    """Into a model that was built from the imported plan."""
    for node, weights in zip(_weighted(imported.plan), imported.weights, strict=True):
        _assign(weights, model.get_layer(node.name))


def require_fitting(plan: Plan, path: Path) -> None:
    config, theirs = plan.config, without_head(path).plan
    if config.input[2] != theirs.config.input[2]:
        message = f"has {config.input[2]} channels, but the starting weights take {theirs.config.input[2]}"
        raise config.error("input", f"{message}; give it as many, as pictures are read in grey or colour to suit")
    difference = body_difference(plan, theirs)
    for our, their in zip(_weighted(plan), _weighted(theirs), strict=False):
        if not difference and not our.in_head and our.account.params != their.account.params:
            difference = f"{our.name}, whose weights are for an input of {list(theirs.config.input)}"
    if difference:
        message = f"the layers of {path} differ from these at {difference}; import it and train that"
        raise config.error("train.start_from", message)


def load_starting_weights(model: keras.Model, plan: Plan, path: Path) -> None:
    """The body, and those hidden layers of the head that are as they were. The output layer starts anew."""
    require_fitting(plan, path)
    imported = without_head(path)
    ours, theirs = list(_weighted(plan)), list(_weighted(imported.plan))
    for our, their, weights in zip(ours, theirs, imported.weights, strict=False):
        is_hidden = our is not ours[-1] and their is not theirs[-1] and isinstance(their.operation, Dense)
        is_alike = (our.account.params, our.inputs[0].output) == (their.account.params, their.inputs[0].output)
        if our.in_head and not (is_hidden and is_alike):
            break
        _assign(weights, model.get_layer(our.name))
    read_as_rgb(model, plan, imported)


def read_as_rgb(model: keras.Model, plan: Plan, imported: Imported) -> None:
    """Turns the weights of a model that was trained on blue, green, red."""
    if not (plan.config.data.normalize or imported.scaling.normalize).bgr:
        return
    if not can_turn_colours(plan):
        message = "bgr needs a model whose first layer with weights is one convolution of three colours"
        raise plan.config.error("data.normalize", message)
    kernel = model.get_layer(next(_weighted(plan)).name).kernel
    kernel.assign(kernel.numpy()[:, :, ::-1])


def can_turn_colours(plan: Plan) -> bool:
    """Whether one kernel is all that tells the colours apart."""
    node = plan.input
    while len(readers := [reader for reader in plan.layers if node in reader.inputs]) == 1:
        node, operation = readers[0], readers[0].operation
        is_colour_blind = isinstance(operation, Rescale) and len(operation.scale) == len(operation.offset) == 1
        if not is_colour_blind and not isinstance(operation, Pad | Crop | Pool | Dropout):
            return isinstance(operation, Conv) and operation.groups == 1 and plan.input.output[-1] == 3
    return False


def whole(path: Path) -> Imported:
    return _with_weights(path, with_head=True)


def without_head(path: Path) -> Imported:
    """So that it does not matter where the config that is trained lets its own head begin."""
    return _with_weights(path, with_head=False)


def _with_weights(path: Path, with_head: bool) -> Imported:
    require_file(path)
    halves = [file for file in path.parent.glob("*") if file.suffix.lower() in (*WEIGHTS_SUFFIXES, *TEXT_SUFFIXES)]
    stamps = tuple((file, file.stat().st_mtime_ns) for file in (path, *halves) if file.is_file())
    imported = _imported(_source(path, stamps), with_head)
    if imported.source.why_no_weights:
        raise InputError(imported.source.why_no_weights)
    return imported


@lru_cache(maxsize=1)  # a training asks several times
def _source(path: Path, _stamps: object) -> Source:
    return read_source(path)


@lru_cache(maxsize=2)
def _imported(source: Source, with_head: bool) -> Imported:
    return convert(source, with_head=with_head)


def _weighted(plan: Plan) -> Iterator[Node]:
    return (node for node in plan.layers if node.account.params)


def _assign(weights: Weights, layer: keras.Layer) -> None:
    for weight in layer.weights:
        # A 1×1 convolution may have become a dense layer, or a grouped one depthwise. The values keep their order.
        weight.assign(weights[weight.name].numpy().reshape(weight.shape))
    if isinstance(layer, keras.layers.Normalization):
        layer.finalize_state()  # it computes with copies of its weights
