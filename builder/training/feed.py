"""Hands an epoch to the compiled loop, in calls of many steps."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from keras import ops

from builder.data.augment import POSITION, draw_epoch
from builder.data.dataset import Split
from builder.record import Device
from builder.spec import Config
from builder.training.engine import UNROLLED_STEPS
from builder.training.schedules import Length, rate_factors

RESIDENT_BYTES = 2**31 - 1  # a training set up to this size stays on the GPU
RESIDENT_STEPS = 1_000
STEPS_WORTH_UNROLLING = 20_000  # it saves half a millisecond a step, and takes seconds longer to trace
STREAMED_BYTES = 256_000_000


class Feed:
    def __init__(self, split: Split, config: Config, length: Length, device: Device) -> None:
        self.split, self.config, self.length = split, config, length
        self.targets = split.targets
        image_bytes = math.prod(config.input)
        self.resident = None
        if device.kind == "gpu" and len(split) * image_bytes <= RESIDENT_BYTES:
            self.resident = ops.convert_to_tensor(split.images()), ops.convert_to_tensor(self.targets)
            most = RESIDENT_STEPS
        elif device.kind == "gpu":
            most = max(1, STREAMED_BYTES // (length.batch_size * image_bytes))
        else:
            # No loop: inside one, TensorFlow swaps oneDNN's pooling gradient for one that is ten times slower.
            most = UNROLLED_STEPS if length.steps >= STEPS_WORTH_UNROLLING else 1
        # A divisor, so that every call has the same shape and is compiled once.
        most = min(most, length.steps_per_epoch)
        self.steps_per_call = next(steps for steps in range(most, 0, -1) if length.steps_per_epoch % steps == 0)

    def epoch(self, epoch: int) -> Iterator[tuple[Any, Any, Any, Any]]:
        """The images, targets, draws and rate factors for each call. Epochs count from 0."""
        config, (_, batch_size, steps) = self.config, self.length
        draws = draw_epoch(len(self.split), config.input, config.data.augment, config.train.seed, epoch)
        calls = draws[: steps * batch_size].reshape(-1, self.steps_per_call, batch_size, draws.shape[-1])
        factors = rate_factors(config.train.schedule, epoch * steps + np.arange(steps), self.length.steps)
        for call, call_factors in zip(calls, factors.reshape(len(calls), -1), strict=True):
            if self.resident:
                yield *self.resident, call, call_factors
            else:
                positions = call[..., POSITION].flatten().astype(np.intp)
                call[..., POSITION] = np.arange(len(positions)).reshape(call.shape[:2])
                yield self.split.images(positions), self.targets[positions], call, call_factors
