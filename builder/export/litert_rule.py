"""A decision rule at the end of an int8 network, in float32.

A probability in 8 bits is too coarse for a threshold such as 0.002 or 0.999. So the rule starts from the logits.
"""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema

from builder.export.serving import Served
from builder.model.network import OUTPUT_LAYER

LARGEST = {"ruled": 1, "familiar": 1, "distance": 2}  # what the rule gives, and the value of each that becomes 255


def up_to_the_rule(served: Served) -> Callable[[Any], dict[str, Any]]:
    """The outputs that need no rule, and what the rule reads."""
    logits = served.model.get_layer(OUTPUT_LAYER).input
    network = keras.Model(served.model.input, [*served.model.outputs, logits])
    names = {key: name for key, name in served.card.outputs.items() if key not in LARGEST}

    def numbers(image: Any) -> dict[str, Any]:
        outputs, features, logits = network(image, training=False)
        read = {"logits": logits, "features": features}
        return served.named(outputs, features, names) | {name: read[name] for name in _read_by_rule(served)}

    return numbers


def _read_by_rule(served: Served) -> list[str]:
    return [name for name, key in (("logits", "ruled"), ("features", "distance")) if key in served.card.outputs]


def append_rule(model: Any, served: Served) -> None:
    """To the converted `up_to_the_rule`."""
    graph, signature = model.subgraphs[0], model.signatureDefs[0]
    places = {entry.name.decode(): entry.tensorIndex for entry in signature.outputs}
    names = {key: name for key, name in served.card.outputs.items() if key in LARGEST}
    rule = _converted_rule(served, names, {name: graph.tensors[places[name]] for name in _read_by_rule(served)})

    rule_graph, rule_signature = rule.subgraphs[0], rule.signatureDefs[0]
    moved = {index: len(graph.tensors) + index for index in range(len(rule_graph.tensors))} | {-1: -1}
    moved |= {entry.tensorIndex: places[entry.name.decode()] for entry in rule_signature.inputs}
    for tensor in rule_graph.tensors:
        tensor.buffer += len(model.buffers)
    for operation in rule_graph.operators:
        operation.opcodeIndex += len(model.operatorCodes)
        operation.inputs = [moved[index] for index in operation.inputs]
        operation.outputs = [moved[index] for index in operation.outputs]
    graph.tensors += rule_graph.tensors
    graph.operators += rule_graph.operators
    model.buffers += rule.buffers
    model.operatorCodes += rule.operatorCodes

    largest = {name: LARGEST[key] for key, name in names.items()}
    for entry in rule_signature.outputs:
        entry.tensorIndex = moved[entry.tensorIndex]
        step = largest[entry.name.decode()] / 255
        graph.tensors[entry.tensorIndex].quantization = schema.QuantizationParametersT(scale=[step], zeroPoint=[0])
        signature.outputs.append(entry)


def _converted_rule(served: Served, names: dict[str, str], inputs: dict[str, Any]) -> Any:
    """From bytes to bytes. `inputs` has the network's tensors, which say what their bytes stand for."""

    def rule(**given: Any) -> dict[str, Any]:
        values = {}
        for name, tensor in inputs.items():
            step, zero = float(tensor.quantization.scale[0]), float(tensor.quantization.zeroPoint[0])
            values[name] = (tf.cast(given[name], tf.float32) - zero) * step
        outputs = served.model.get_layer(OUTPUT_LAYER).activation(values["logits"]) if "logits" in values else None
        results = served.named(outputs, values.get("features"), names)
        steps = {name: tf.round(results[name] * (255 / LARGEST[key])) for key, name in names.items()}
        return {name: tf.cast(tf.maximum(each, 0), tf.uint8) for name, each in steps.items()}

    specs = {name: tf.TensorSpec((None, *tensor.shape[1:]), tf.uint8, name) for name, tensor in inputs.items()}
    holder = tf.Module()
    holder.rule = tf.function(rule, autograph=False)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([holder.rule.get_concrete_function(**specs)], holder)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]  # only the typical features are large, and become int8
    return schema.ModelT.InitFromPackedBuf(bytes(converter.convert()))
