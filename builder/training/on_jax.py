"""What training needs from JAX itself."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import jax
import keras

from builder.model.gpu_layers import GpuAssembler
from builder.model.network import Assembler
from builder.runs.record import Device
from builder.support.hardware import tells_of_full_memory


def is_out_of_memory(error: Exception) -> bool:
    return tells_of_full_memory(str(error))


def gpu_memory_sizes() -> list[int]:
    """The bytes that JAX may use on each GPU."""
    gpus = [device for device in jax.local_devices() if device.platform == "gpu"]
    return [(gpu.memory_stats() or {}).get("bytes_limit", 0) for gpu in gpus]


def find_gpu() -> tuple[str, float | None] | None:
    """The first GPU's name and CUDA compute capability."""
    for device in jax.local_devices():
        if device.platform == "gpu":
            capability = str(getattr(device, "compute_capability", ""))
            return device.device_kind, float(capability) if capability[:1].isdigit() else None
    return None


def assembler(device: Device) -> Assembler:
    return GpuAssembler(device.precision) if device.kind == "gpu" else Assembler(device.precision)


def gradients(loss_of: Callable[..., tuple[Any, Any]], weights: list[Any], *rest: Any) -> tuple[list[Any], Any]:
    """The gradients of the function's first result, and its second result."""
    return jax.grad(loss_of, has_aux=True)(weights, *rest)  # type: ignore[no-any-return]


def shared_gradients(device: Device) -> Callable[..., tuple[list[Any], Any]]:
    """`gradients` of a training step, with the batch dealt out. XLA keeps the sums and statistics global."""
    distribution = _distribution(device)

    def dealt(tensor: Any) -> Any:
        return keras.distribution.distribute_tensor(tensor, distribution.get_data_layout(tensor.shape))

    return lambda loss_of, weights, others, batch: gradients(loss_of, weights, others, jax.tree.map(dealt, batch))


def compiled(function: Callable[..., Any], device: Device) -> Callable[..., Any]:
    if device.count == 1:
        return jax.jit(function)  # type: ignore[no-any-return]
    everywhere = keras.distribution.TensorLayout([], _distribution(device).device_mesh).backend_layout
    return jax.jit(function, in_shardings=everywhere, out_shardings=everywhere)  # type: ignore[no-any-return]


def _distribution(device: Device) -> Any:
    return keras.distribution.DataParallel(devices=keras.distribution.list_devices(device.kind)[: device.count])


def in_one_pass(function: Callable[..., Any]) -> Callable[..., Any]:
    return function  # JAX compiles the whole step


def full_float32() -> AbstractContextManager[Any]:
    """Left alone, a newer GPU multiplies float32 with only 10 bits of precision (TF32)."""
    return jax.default_matmul_precision("highest")  # type: ignore[no-any-return]
