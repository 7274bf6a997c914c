"""Follows a Keras model's graph, into the models that it holds, and makes a step of each layer."""

from collections.abc import Iterator
from typing import Any

import keras

from builder.importing.layers import LAYERS, TRAINING_ONLY, Call, is_stock
from builder.importing.operations import OPERATIONS
from builder.importing.steps import InexpressibleError, Step

UNKNOWN = "a config has no such layer"


class Walk:
    def __init__(self, is_keras_2: bool) -> None:
        self.is_keras_2 = is_keras_2
        self.problems: list[str] = []
        self.layers: list[Any] = []  # all that were met, models included

    def through(self, model: Any, inputs: list[Step]) -> list[Step]:
        self.layers.append(model)
        steps = {id(tensor): step for tensor, step in zip(model.inputs, inputs, strict=True)}
        for node in _nodes(model):
            arguments = keras.tree.map_structure(lambda value: steps.get(id(value), value), _arguments(node))
            sources = [steps[id(tensor)] for tensor in node.input_tensors]
            call = Call(node.operation, arguments, sources, tuple(node.outputs[0].shape[1:]), self.is_keras_2)
            try:
                results = self.results(call, node)
            except InexpressibleError as reason:
                self.problems.append(f"{call.layer.name} ({type(call.layer).__name__}): {reason}")
                results = [call.step("unknown", {})] * len(node.outputs)
            steps.update(zip(map(id, node.outputs), results, strict=True))
        return [steps[id(tensor)] for tensor in model.outputs]

    def results(self, call: Call, node: Any) -> list[Step]:
        layer, kind = call.layer, type(call.layer).__name__
        # Keras 3.13 notes training=True for each call of a layer that prepares pictures.
        if node.arguments.kwargs.get("training") and not kind.startswith(("Random", "Resizing", "CenterCrop")):
            raise InexpressibleError("is called with training=True, so it never behaves as in prediction")
        if has_graph(layer):
            return self.through(layer, call.inputs)
        if isinstance(layer, keras.Layer) and layer.weights and any(layer is met for met in self.layers):
            raise InexpressibleError("is used twice, and layers of a config do not share weights")
        if getattr(layer, "data_format", None) == "channels_first":
            raise InexpressibleError("has its channels first")
        self.layers.append(layer)
        known = LAYERS if isinstance(layer, keras.Layer) else OPERATIONS
        if is_stock(layer) and kind in TRAINING_ONLY:
            return call.inputs[:1]
        if not is_stock(layer) or kind not in known:
            raise InexpressibleError(UNKNOWN)
        return [known[kind](call)]


def has_graph(layer: Any) -> bool:
    """Whether this is a model whose layers are wired up, and not one that is Python code or not yet built."""
    is_plain = isinstance(layer, keras.Model) and type(layer).call.__module__.startswith("keras.")
    return is_plain and bool(getattr(layer, "inputs", None))


def _arguments(node: Any) -> list[Any]:
    return [*node.arguments.args, *node.arguments.kwargs.values()]


def _nodes(model: Any) -> Iterator[Any]:
    """Each call of a layer, after those that it reads."""
    ready = {id(tensor) for tensor in model.inputs}
    waiting = list(model.outputs)
    while waiting:
        if id(waiting[-1]) in ready:
            waiting.pop()
            continue
        operation, index, _ = waiting[-1]._keras_history  # Keras has no public way to a layer's single calls
        node = operation._inbound_nodes[index]
        missing = [tensor for tensor in node.input_tensors if id(tensor) not in ready]
        waiting += reversed(missing)
        if not missing:
            ready.update(map(id, node.outputs))
            yield node
