"""What training needs from TensorFlow itself."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from builder.model.network import Assembler
from builder.record import Device
from builder.training.cpu_layers import CpuAssembler


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, tf.errors.ResourceExhaustedError)


def find_gpu() -> tuple[str, float | None] | None:
    """The first GPU's name and CUDA compute capability."""
    for device in tf.config.get_visible_devices("GPU"):
        details = tf.config.experimental.get_device_details(device)
        return details.get("device_name", device.name), details.get("compute_capability", (None,))[0]
    return None


def assembler(device: Device) -> Assembler:
    is_plain_cpu = device.kind == "cpu" and device.precision == "float32" and not device.xla
    return CpuAssembler() if is_plain_cpu else Assembler(device.precision)


def gradients(loss_of: Callable[[list[Any]], tuple[Any, Any]], weights: list[Any]) -> tuple[list[Any], Any]:
    """The gradients of the function's first result, and its second result."""
    with tf.GradientTape() as tape:
        tape.watch(weights)
        loss, extra = loss_of(weights)
    return tape.gradient(loss, weights), extra


def compiled(function: Callable[..., Any], device: Device) -> Callable[..., Any]:
    """For a pure function whose tensors keep their shapes from call to call; its NumPy arguments may not."""
    graphs: dict[object, Any] = {}

    def call(*arguments: Any) -> Any:
        leaves = tf.nest.flatten(arguments)
        shapes = tuple(leaf.shape for leaf in leaves if isinstance(leaf, np.ndarray))
        tensors = [tf.constant(leaf) if isinstance(leaf, np.ndarray) else leaf for leaf in leaves]
        if shapes not in graphs:
            graphs[shapes] = tf.function(
                lambda flat: function(*tf.nest.pack_sequence_as(arguments, flat)),
                jit_compile=device.xla,
                autograph=False,  # nothing here branches on a tensor, and it would double the time to trace
            ).get_concrete_function(tensors)
        graph = graphs[shapes]
        # Calling the tf.function itself spends milliseconds on checking a hundred tensors' types again.
        results = graph.inference_fn.call_flat(*tensors, *graph.captured_inputs)
        return tf.nest.pack_sequence_as(graph.structured_outputs, list(results))

    return call
