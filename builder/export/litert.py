"""LiteRT, in float32 or int8, with the standard metadata. The class names are in a zip at the file's end."""

import copy
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema

from builder.data.dataset import Array, Split
from builder.export import litert_metadata, litert_rule, savedmodel
from builder.export.card import CARD_NAME
from builder.export.serving import Served

OPERATION_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}


def write(served: Served, path: Path, *, calibration: Split | None = None) -> None:
    """With `calibration` images, weights and activations are integers, from the pixels to the outputs."""
    if calibration and not served.card.rule.is_empty:
        model = _converted(served, litert_rule.up_to_the_rule(served), calibration)
        litert_rule.append_rule(model, served)
    else:
        model = _converted(served, served.numbers, calibration)
    _name_tensors(model, served)
    _refuse_other_sizes(model, served.card.input)
    files = litert_metadata.add_to(model, served.card)
    packer = flatbuffers.Builder()
    packer.Finish(model.Pack(packer), file_identifier=b"TFL3")
    path.write_bytes(packer.Output())
    with zipfile.ZipFile(path, "a") as archive:
        for name, text in (files | {CARD_NAME: served.card.model_dump_json()}).items():
            archive.writestr(name, text)


def float_operations(path: Path) -> list[str]:
    """The kinds of operation in a file that work on floats."""
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    graph, found = model.subgraphs[0], set()
    for operation in graph.operators:
        if any(graph.tensors[index].type == schema.TensorType.FLOAT32 for index in operation.outputs):
            found.add(OPERATION_NAMES[model.operatorCodes[operation.opcodeIndex].builtinCode])
    return sorted(found - {"DEQUANTIZE"})


def _converted(served: Served, function: Callable[[Any], Any], calibration: Split | None) -> Any:
    # The converter makes an integer input of a float one only.
    spec = served.image_spec("float32" if calibration else "uint8")
    with savedmodel.plain_path() as source:
        savedmodel.write_endpoints(served.model, {"serving_default": (function, spec)}, source)
        converter = tf.lite.TFLiteConverter.from_saved_model(str(source))
        if calibration:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = lambda: _calibration_batches(calibration)
            converter.inference_input_type = converter.inference_output_type = tf.uint8
        return schema.ModelT.InitFromPackedBuf(bytes(converter.convert()))


def _calibration_batches(split: Split) -> Iterator[list[Array]]:
    for number, image in enumerate(split.batches(1)):
        pixels = image.astype(np.float32)
        if number == 0:  # with black and white among the values, the input's integers are the pixels themselves
            pixels.flat[0], pixels.flat[-1] = 0, 255
        yield [pixels]


def _name_tensors(model: Any, served: Served) -> None:
    """The outputs get their names and their order. Other names go: they can be a tenth of a small file."""
    graph, signature = model.subgraphs[0], model.signatureDefs[0]
    for number, tensor in enumerate(graph.tensors):
        tensor.name = str(number)
    places = {entry.name.decode(): entry.tensorIndex for entry in (*signature.inputs, *signature.outputs)}
    for name, index in places.items():
        graph.tensors[index].name = name
    graph.outputs = [places[name] for name in served.card.outputs.values()]
    signature.outputs = [entry for entry in signature.outputs if entry.tensorIndex in graph.outputs]


def _refuse_other_sizes(model: Any, shape: tuple[int, ...]) -> None:
    """LiteRT resizes its input to whatever it is given, and a network that ends in a pool then answers, badly.

    So the input is first split into one part of the right height, and then of the right width, which others fail.
    """
    graph = model.subgraphs[0]
    image = graph.tensors[graph.inputs[0]]
    code = schema.OperatorCodeT()
    code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.SPLIT_V
    model.operatorCodes.append(code)

    def added(tensor: Any, name: str) -> int:
        tensor.name = name
        graph.tensors.append(tensor)
        return len(graph.tensors) - 1

    def constant(values: Array, name: str) -> int:
        tensor, buffer = schema.TensorT(), schema.BufferT()
        buffer.data = np.frombuffer(values.astype("<i4").tobytes(), np.uint8)
        tensor.shape, tensor.type, tensor.buffer = list(values.shape), schema.TensorType.INT32, len(model.buffers)
        model.buffers.append(buffer)
        return added(tensor, name)

    for axis, name in ((1, "height"), (2, "width")):
        check = schema.OperatorT()
        check.opcodeIndex = len(model.operatorCodes) - 1
        check.inputs = [graph.inputs[0], constant(np.array([shape[axis - 1]]), name), constant(np.array(axis), "axis")]
        check.outputs = [added(copy.copy(image), f"checked {name}")]
        check.builtinOptionsType = schema.BuiltinOptions.SplitVOptions
        check.builtinOptions = schema.SplitVOptionsT(numSplits=1)
        graph.operators.insert(0, check)
