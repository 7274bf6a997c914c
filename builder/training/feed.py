"""Hands an epoch to the compiled loop, in calls of many steps."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import psutil
from keras import ops

from builder.data.augment import POSITION, draw_epoch
from builder.data.dataset import Images, Split
from builder.model.network import Tensor
from builder.plan import Plan
from builder.runs.record import Device
from builder.training.devices import gpu_bytes
from builder.training.engine import UNROLLED_STEPS
from builder.training.schedules import Length, rate_factors

DATA_SHARE = 0.5  # of the GPU's memory that a step leaves free, and of the host's, which the images pass through
STEP_MEMORY_FACTOR = 2  # gradients and work space come on top of the activations
WEIGHT_COPIES = 8  # with gradients and optimizer slots, before and after a call, and the best so far
STREAMED_BYTES = 256_000_000
# Ctrl-C waits for the end of a call, so a call has about a second's work for a modest card, at most.
CALL_STEPS = 100
CALL_MACS = 2 * 10**12  # of the forward passes
STEPS_WORTH_UNROLLING = 20_000  # it saves half a millisecond a step, and takes seconds longer to trace


class Feed:
    def __init__(self, copies: list[Split], plan: Plan, length: Length, device: Device) -> None:
        """`copies` has the training images, and perhaps the same again without antialiasing."""
        self.copies, self.config, self.length = copies, plan.config, length
        self.count = len(copies[0])
        self.answers = [copies[0].targets]  # a teacher's targets are added before the first epoch
        # Outside XLA, TensorFlow would gather uint8 on the host. float16 holds every pixel value exactly.
        self.pixel_type = "float16" if device.kind == "gpu" and not device.xla else "uint8"
        self.resident = None
        if device.kind == "gpu":
            image_bytes = math.prod(copies[0].collection.images.shape[1:]) * np.dtype(self.pixel_type).itemsize
            room = _room_for_images(plan, length, device)
            most = min(CALL_STEPS, CALL_MACS // max(1, length.batch_size * plan.macs))
            if len(copies) * self.count * image_bytes <= room:
                self.resident = self._for_device(np.concatenate([copy.images() for copy in copies]))
            else:  # one part is in use while the next arrives
                most = min(most, min(STREAMED_BYTES, room // 2) // (length.batch_size * image_bytes))
        else:
            # No loop: inside one, TensorFlow swaps oneDNN's pooling gradient for one that is ten times slower.
            most = UNROLLED_STEPS if length.steps >= STEPS_WORTH_UNROLLING else 1
        # A divisor, so that every call has the same shape and is compiled once.
        most = max(1, min(most, length.steps_per_epoch))
        self.steps_per_call = next(steps for steps in range(most, 0, -1) if length.steps_per_epoch % steps == 0)

    def epoch(self, epoch: int) -> Iterator[tuple[Any, Any, Any, Any]]:
        """The images, answers, draws and rate factors for each call. Epochs count from 0."""
        config, (_, batch_size, steps) = self.config, self.length
        draws = draw_epoch(self.count, config.input, config.data.augment, config.train.seed, epoch)
        if len(self.copies) > 1:  # positions go on counting through the second copy
            is_aliased = np.random.default_rng([config.train.seed, 3, epoch]).random(self.count)
            draws[is_aliased < config.data.augment.aliasing, POSITION] += self.count
        calls = draws[: steps * batch_size].reshape(-1, self.steps_per_call, batch_size, draws.shape[-1])
        factors = rate_factors(config.train.schedule, epoch * steps + np.arange(steps), self.length.steps)
        for call, call_factors in zip(calls, factors.reshape(len(calls), -1), strict=True):
            if self.resident is not None:
                yield self.resident, self._resident_answers, call, call_factors
            else:
                copy_numbers, positions = np.divmod(call[..., POSITION].flatten().astype(np.intp), self.count)
                call[..., POSITION] = np.arange(len(positions)).reshape(call.shape[:2])
                images = self.copies[0].images(positions)
                if copy_numbers.any():
                    images[copy_numbers > 0] = self.copies[1].images(positions[copy_numbers > 0])
                yield self._for_device(images), [each[positions] for each in self.answers], call, call_factors

    @cached_property
    def _resident_answers(self) -> list[Tensor]:
        return [ops.convert_to_tensor(np.concatenate([each] * len(self.copies))) for each in self.answers]

    def _for_device(self, images: Images) -> Tensor:
        return ops.cast(ops.convert_to_tensor(images), self.pixel_type)


def _room_for_images(plan: Plan, length: Length, device: Device) -> int:
    activations = math.ceil(length.batch_size / device.count) * plan.activation_bytes
    free = gpu_bytes(device) - STEP_MEMORY_FACTOR * activations - WEIGHT_COPIES * plan.weight_bytes
    return int(DATA_SHARE * min(free, psutil.virtual_memory().available))
