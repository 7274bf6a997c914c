"""What training needs from TensorFlow itself."""

from collections.abc import Callable
from typing import Any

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
    # Nothing here branches on a tensor, and AutoGraph would double the time to the first step.
    return tf.function(function, jit_compile=device.xla, autograph=False)  # type: ignore[no-any-return]
