"""Shuffling and augmentation: the random draws for an epoch, and applying them inside the compiled step.

The draws depend only on the seed and the epoch's number. So a resumed run, and a run under another backend or
on another device, sees the same pictures in the same order.
"""

from typing import Any

import numpy as np
from keras import ops
from numpy.typing import NDArray

from builder.spec.recipe import Augment

POSITION, FLIP, DOWN, ACROSS, HOLE_ROW, HOLE_COLUMN = range(6)


def draw_epoch(count: int, shape: tuple[int, ...], augment: Augment, seed: int, epoch: int) -> NDArray[np.int32]:
    """One row for each of `count` images, in the epoch's order."""
    random = np.random.default_rng([seed, 1, epoch])
    draws = np.zeros((count, 6), np.int32)
    draws[:, POSITION] = order = random.permutation(count)
    if augment.flip == "random":
        draws[:, FLIP] = random.integers(2, size=count)
    elif augment.flip == "alternate":  # any two epochs in a row show both sides of every image
        draws[:, FLIP] = (np.random.default_rng([seed, 2]).integers(2, size=count)[order] + epoch) % 2
    draws[:, [DOWN, ACROSS]] = random.integers(-augment.shift, augment.shift + 1, (count, 2))
    draws[:, [HOLE_ROW, HOLE_COLUMN]] = random.integers(shape[:2], size=(count, 2))
    return draws


def augmented(images: Any, draws: Any, augment: Augment, fill: tuple[float, ...]) -> Any:
    """uint8 images to float32 ones in 0..255. `fill` is the colour of a cut-out, in 0..1."""
    count, height, width, channels = images.shape
    rows, columns = ops.arange(height, dtype="int32")[None], ops.arange(width, dtype="int32")[None]
    if augment.shift or augment.flip != "none":
        # One gather does the flip, the shift and the reflected edge.
        from_rows = _reflected(rows + draws[:, DOWN, None], height)
        from_columns = _reflected(columns + draws[:, ACROSS, None], width)
        from_columns = ops.where(draws[:, FLIP, None] > 0, width - 1 - from_columns, from_columns)
        row_starts = (ops.arange(count, dtype="int32")[:, None] * height + from_rows) * width
        images = ops.take(ops.reshape(images, (-1, channels)), row_starts[:, :, None] + from_columns[:, None], axis=0)
    images = ops.cast(images, "float32")
    if augment.cutout:
        hole_rows = _within(rows - draws[:, HOLE_ROW, None], augment.cutout)
        hole_columns = _within(columns - draws[:, HOLE_COLUMN, None], augment.cutout)
        hole = ops.logical_and(hole_rows[:, :, None, None], hole_columns[:, None, :, None])
        images = ops.where(hole, 255 * np.array(fill, np.float32), images)
    return images


def _reflected(positions: Any, size: int) -> Any:
    return size - 1 - ops.abs(size - 1 - ops.abs(positions))


def _within(offsets: Any, side: int) -> Any:
    return ops.logical_and(offsets >= -(side // 2), offsets < side - side // 2)
