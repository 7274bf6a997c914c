"""What training needs from JAX itself."""

from collections.abc import Callable
from typing import Any

import jax

from builder.model.network import Assembler
from builder.record import Device


def is_out_of_memory(error: Exception) -> bool:
    return "RESOURCE_EXHAUSTED" in str(error)


def find_gpu() -> tuple[str, float | None] | None:
    """The first GPU's name and CUDA compute capability."""
    for device in jax.local_devices():
        if device.platform == "gpu":
            capability = str(getattr(device, "compute_capability", ""))
            return device.device_kind, float(capability) if capability[:1].isdigit() else None
    return None


def assembler(device: Device) -> Assembler:
    return Assembler(device.precision)


def gradients(loss_of: Callable[[list[Any]], tuple[Any, Any]], weights: list[Any]) -> tuple[list[Any], Any]:
    """The gradients of the function's first result, and its second result."""
    return jax.grad(loss_of, has_aux=True)(weights)  # type: ignore[no-any-return]


def compiled(function: Callable[..., Any], device: Device) -> Callable[..., Any]:
    return jax.jit(function)  # type: ignore[no-any-return]
