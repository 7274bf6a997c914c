"""ONNX, with the class names in the model's metadata."""

from pathlib import Path
from typing import Any

import onnx
import tensorflow as tf

from builder.errors import CheckError
from builder.export.card import CARD_NAME
from builder.export.serving import Served
from builder.startup import first_use

OPSET = 17


def write(served: Served, path: Path) -> None:
    with first_use("tf2onnx"):
        import tf2onnx.convert

    card, function = served.card, tf.function(served.numbers, autograph=False)
    converted, _ = tf2onnx.convert.from_function(function, [served.image_spec()], opset=OPSET)
    _rewrite_erfc(converted.graph)
    for node in converted.graph.node:  # tf2onnx leaves what it cannot convert in the graph
        if not onnx.defs.has(node.op_type, node.domain):
            raise CheckError(f"ONNX cannot express {node.op_type}, in {node.name}")
    onnx.helper.set_model_props(converted, {CARD_NAME: card.model_dump_json()})
    path.write_bytes(converted.SerializeToString())


def _rewrite_erfc(graph: Any) -> None:
    """TensorFlow's GELU uses erfc, and ONNX has only erf."""
    for index in reversed(range(len(graph.node))):
        node = graph.node[index]
        if node.op_type == "Erfc":
            result, one = node.output[0], f"{node.name}/one"
            node.op_type, node.output[0] = "Erf", f"{node.name}/erf"
            graph.initializer.append(onnx.helper.make_tensor(one, onnx.TensorProto.FLOAT, [], [1]))
            graph.node.insert(index + 1, onnx.helper.make_node("Sub", [one, node.output[0]], [result]))
