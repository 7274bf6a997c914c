"""Finds the device, and chooses the precision and the compiler that are fastest on it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import metadata
from types import ModuleType
from typing import Literal

import keras

from builder.errors import InputError
from builder.plan import Plan
from builder.runs.record import Device
from builder.spec import Config
from builder.support.hardware import (
    core_count,
    cpu_batch_size,
    gpu_batch_size,
    has_nvidia_card,
    multiplies_in_bfloat16,
    processor_name,
)

FIRST_WITH_BFLOAT16 = 8  # NVIDIA's compute capability; older cards need float16 and loss scaling
CUDNN, NEW_CUDNN, FIRST_WITH_NEW_CUDNN = "nvidia-cudnn-cu12", (9, 11), 7.5
LEAST_MACS_FOR_BFLOAT16 = 2_000_000  # on a CPU; in a lighter network the casts cost what the products save
LEAST_BATCH_TO_HALVE, LEAST_MACS_TO_HALVE = 100, 10**9  # a half still has sound statistics, and enough work
SMALL_CARD_BYTES = 4_000_000_000  # for a GPU that does not tell its size


def backend() -> ModuleType:
    """The module with the few things that keras.ops cannot say: gradients, compiling, and finding a GPU."""
    if keras.backend.backend() == "tensorflow":
        from builder.training import on_tensorflow

        return on_tensorflow
    if keras.backend.backend() == "jax":
        from builder.training import on_jax

        return on_jax
    raise InputError(f"training needs KERAS_BACKEND=tensorflow or jax, not {keras.backend.backend()}")


def choose_device(plan: Plan, began_on: Device | None = None, *, batch_size: int = 0) -> Device:
    """A run that is resumed on the kind of device that it `began_on` keeps its precision, and its halves."""
    config = plan.config
    wanted, framework = config.train.device, keras.backend.backend()
    gpu = None if wanted == "cpu" else backend().find_gpu()
    remedy = 'pip install ".[gpu]" (on Windows, under WSL2)' if framework == "tensorflow" else "install its CUDA build"
    if gpu is None and wanted == "auto" and has_nvidia_card():
        logging.getLogger(__name__).warning(
            f"This machine has an NVIDIA driver, but {framework} can use no GPU, so the CPU trains. "
            f"To use the card, {remedy}; --verbose shows the cause"
        )
    if gpu is None and wanted == "gpu":
        raise config.error("train.device", f"{framework} finds no GPU; check the driver and {remedy}, or use auto")
    kind: Literal["cpu", "gpu"] = "gpu" if gpu else "cpu"
    count = _device_count(config, kind)
    if gpu is None:
        name, xla = processor_name(), framework == "jax"
        gains = framework == "tensorflow" and multiplies_in_bfloat16() and plan.macs >= LEAST_MACS_FOR_BFLOAT16
        fastest = "mixed_bfloat16" if gains else "float32"
    else:
        name, capability = gpu
        _require_kernels(config, name, capability)
        # TensorFlow's XLA is for CUDA only, and one compiled call cannot span devices.
        xla = (capability is not None and count == 1) or framework == "jax"
        fastest = "mixed_bfloat16" if (capability or 0) >= FIRST_WITH_BFLOAT16 else "mixed_float16"
    if began_on and began_on.kind == kind:
        fastest = began_on.precision
    precision = fastest if config.train.precision == "auto" else config.train.precision
    name = name if count == 1 else f"{count} × {name}"
    can_halve = kind == "cpu" and framework == "tensorflow" and count == 1
    halves = can_halve and (began_on.halves_batches if began_on else _gains_by_halves(plan, batch_size))
    return Device(
        kind=kind, name=name, backend=framework, precision=precision, xla=xla, count=count, halves_batches=halves
    )


def _gains_by_halves(plan: Plan, batch_size: int) -> bool:
    """A teacher's loss compares all the images of a batch. More cores have not been measured."""
    is_large = batch_size >= LEAST_BATCH_TO_HALVE and batch_size * plan.macs >= LEAST_MACS_TO_HALVE
    return is_large and core_count() == 2 and plan.config.train.teacher is None


def _require_kernels(config: Config, name: str, capability: float | None) -> None:
    """Without them, the first convolution fails with an error that names neither the card nor the library."""
    if capability is None or capability >= FIRST_WITH_NEW_CUDNN:
        return
    for package in metadata.distributions(name=CUDNN):
        if tuple(map(int, package.version.split(".")[:2])) >= NEW_CUDNN:
            message = (
                f"cuDNN {package.version} has no kernels for the {name}; "
                f'run: pip install "{CUDNN}<{NEW_CUDNN[0]}.{NEW_CUDNN[1]}", or use cpu'
            )
            raise config.error("train.device", message)


def gpu_bytes(device: Device) -> int:
    """The memory of the smallest card in use, or 0 on a CPU."""
    if device.kind == "cpu":
        return 0
    return min(backend().gpu_memory_sizes()[: device.count], default=0) or SMALL_CARD_BYTES


def inference_batch_size(plan: Plan, device: Device) -> int:
    if device.kind == "gpu":
        return gpu_batch_size(plan.activation_bytes, gpu_bytes(device))
    return cpu_batch_size(plan.peak_activations)


def _device_count(config: Config, kind: str) -> int:
    wanted = config.train.devices
    if wanted == 1:
        return 1
    found = len(keras.distribution.list_devices(kind))
    if wanted != "all" and wanted > found:
        cards = "1 GPU" if found == 1 else f"{found} GPUs"
        have = cards if kind == "gpu" else "no GPU in use"
        raise config.error("train.devices", f"is {wanted}, but this machine has {have}; use all, which is any number")
    return found if wanted == "all" else wanted


@contextmanager
def running_on(device: Device, config: Config) -> Iterator[None]:
    try:
        with keras.device("cpu:0") if device.kind == "cpu" else nullcontext():
            yield
    except Exception as error:
        if not backend().is_out_of_memory(error):
            raise
        raise config.error(
            "train.batch_size", f"the {device.kind.upper()} ran out of memory; use a smaller batch"
        ) from None
