"""Shuffling and augmentation: the random draws for an epoch, and applying them inside the compiled step.

The draws depend only on the seed and the epoch's number. So a resumed run, and a run under another backend or
on another device, sees the same pictures in the same order.
"""

import math
from typing import Any

import numpy as np
from keras import ops
from numpy.typing import NDArray

from builder.spec.recipe import Augment

POSITION, FLIP, DOWN, ACROSS, HOLE_ROW, HOLE_COLUMN = range(6)
# Only where a config asks for one of the augmentations for photographs. Each is a share of `ONE`.
UPSIDE_DOWN, AREA, ASPECT, TOP, LEFT, ANGLE, BRIGHTNESS, CONTRAST, SATURATION, TINT, MIX_KIND, MIX_SHARE = range(6, 18)
ONE = 2**20
MOST_STRETCH = 4 / 3  # of a crop's shape
TINT_SHARE = 0.25  # of `colour`


def draw_epoch(count: int, shape: tuple[int, ...], augment: Augment, seed: int, epoch: int) -> NDArray[np.int32]:
    """One row for each of `count` images, in the epoch's order."""
    random = np.random.default_rng([seed, 1, epoch])
    draws = np.zeros((count, MIX_SHARE + 1 if augment.is_for_photos else UPSIDE_DOWN), np.int32)
    draws[:, POSITION] = order = random.permutation(count)
    if augment.flip == "random":
        draws[:, FLIP] = random.integers(2, size=count)
    elif augment.flip == "alternate":  # any two epochs in a row show both sides of every image
        draws[:, FLIP] = (np.random.default_rng([seed, 2]).integers(2, size=count)[order] + epoch) % 2
    draws[:, [DOWN, ACROSS]] = random.integers(-augment.shift, augment.shift + 1, (count, 2))
    draws[:, [HOLE_ROW, HOLE_COLUMN]] = random.integers(shape[:2], size=(count, 2))
    draws[:, UPSIDE_DOWN:] = random.integers(ONE, size=draws[:, UPSIDE_DOWN:].shape)
    return draws


def augmented(images: Any, draws: Any, augment: Augment, fill: tuple[float, ...], size: tuple[int, ...]) -> Any:
    """uint8 images to float32 ones in 0..255, of this height and width. `fill` is the colour of a cut-out, in 0..1."""
    if augment.warps:
        images = _warped(images, draws, augment, size)
    elif augment.shift or augment.flip != "none" or augment.flip_vertical:
        images = _moved(images, draws, augment)
    images = ops.cast(images, "float32")
    if augment.most_brightness or augment.contrast or augment.colour:
        images = _recoloured(images, draws, augment)
    if augment.cutout:
        hole = _box(draws, size, augment.cutout, augment.cutout)
        images = ops.where(hole, 255 * np.array(fill, np.float32), images)
    return images


def mixed(images: Any, draws: Any, augment: Augment) -> tuple[Any, Any]:
    """MixUp and CutMix of each image with its `partners` one, and the share of each result that is still its own."""
    size = images.shape[1:3]
    kind = _share(draws, MIX_KIND)[:, None, None, None]
    foreign = _share(draws, MIX_SHARE) / 2
    height, width = (ops.cast(ops.sqrt(foreign) * side, "int32")[:, None] for side in size)
    patch = ops.cast(_box(draws, size, height, width), "float32")
    blend = ops.where(kind < augment.mixup, foreign[:, None, None, None], 0.0)
    weights = ops.where(kind >= 1 - augment.cutmix, patch, blend)
    return images + weights * (partners(images) - images), 1 - ops.mean(weights, axis=(1, 2, 3))


def partners(batch: Any) -> Any:
    return ops.concatenate([batch[1:], batch[:1]], axis=0)


def _moved(images: Any, draws: Any, augment: Augment) -> Any:
    """One gather does the flips, the shift and the reflected edge."""
    height, width = images.shape[1:3]
    rows = _reflected(ops.arange(height, dtype="int32")[None] + draws[:, DOWN, None], height)
    columns = _reflected(ops.arange(width, dtype="int32")[None] + draws[:, ACROSS, None], width)
    columns = ops.where(draws[:, FLIP, None] > 0, width - 1 - columns, columns)
    if augment.flip_vertical:
        rows = ops.where(draws[:, UPSIDE_DOWN, None] < ONE // 2, height - 1 - rows, rows)
    return _gathered(images, rows[:, :, None], columns[:, None])


def _warped(images: Any, draws: Any, augment: Augment, size: tuple[int, ...]) -> Any:
    """One bilinear sampling does the crop, the turn, the flips and the shift. Places are shares of a side."""
    height, width = size

    def each(values: Any) -> Any:
        return ops.cast(values, "float32")[:, None, None]

    side = ops.sqrt(augment.crop + (1 - augment.crop) * each(_share(draws, AREA)))
    most_stretch = math.sqrt(MOST_STRETCH) if augment.crop < 1 else 1
    stretch = ops.exp(math.log(most_stretch) * each(_either_way(draws, ASPECT)))
    tall, wide = ops.minimum(side / stretch, 1.0), ops.minimum(side * stretch, 1.0)
    down = ((np.arange(height, dtype=np.float32) + 0.5) / height - 0.5)[None, :, None] + each(draws[:, DOWN]) / height
    across = ((np.arange(width, dtype=np.float32) + 0.5) / width - 0.5)[None, None] + each(draws[:, ACROSS]) / width
    across = across * wide * (1 - 2 * each(draws[:, FLIP]))
    down = down * tall
    if augment.flip_vertical:
        down = down * (1 - 2 * each(draws[:, UPSIDE_DOWN] < ONE // 2))
    angle = math.radians(augment.rotate) * each(_either_way(draws, ANGLE))
    cosine, sine = ops.cos(angle), ops.sin(angle)
    rows = cosine * down + sine * across * (width / height) + each(_either_way(draws, TOP)) * (1 - tall) / 2
    columns = cosine * across - sine * down * (height / width) + each(_either_way(draws, LEFT)) * (1 - wide) / 2
    return _sampled(images, (rows + 0.5) * images.shape[1] - 0.5, (columns + 0.5) * images.shape[2] - 0.5)


def _sampled(images: Any, rows: Any, columns: Any) -> Any:
    """Between the pixels, with reflected edges."""
    height, width = images.shape[1:3]
    rows = ops.clip(_reflected(rows, height), 0, height - 1)
    columns = ops.clip(_reflected(columns, width), 0, width - 1)
    top, left = ops.cast(rows, "int32"), ops.cast(columns, "int32")
    bottom, right = ops.minimum(top + 1, height - 1), ops.minimum(left + 1, width - 1)
    downwards, rightwards = (rows - ops.floor(rows))[..., None], (columns - ops.floor(columns))[..., None]

    def along(row: Any) -> Any:
        first, second = (ops.cast(_gathered(images, row, column), "float32") for column in (left, right))
        return first + rightwards * (second - first)

    upper, lower = along(top), along(bottom)
    return upper + downwards * (lower - upper)


def _recoloured(images: Any, draws: Any, augment: Augment) -> Any:
    def factor(column: int, strength: float) -> Any:
        return 1 + strength * _either_way(draws, column)[:, None, None, None]

    if augment.colour and images.shape[-1] == 3:
        grey = (images[..., :1] + images[..., 1:2] + images[..., 2:]) / 3
        images = grey + (images - grey) * factor(SATURATION, augment.colour)
        images = images * (1 + (factor(TINT, TINT_SHARE * augment.colour) - 1) * np.array([1, 0, -1], np.float32))
    if augment.contrast:
        mean = ops.mean(images, axis=(1, 2, 3), keepdims=True)
        images = mean + (images - mean) * factor(CONTRAST, augment.contrast)
    return ops.clip(images * factor(BRIGHTNESS, augment.most_brightness), 0, 255)


def _gathered(images: Any, rows: Any, columns: Any) -> Any:
    count, height, width, channels = images.shape
    first_rows = ops.arange(count, dtype="int32")[:, None, None] * height
    return ops.take(ops.reshape(images, (-1, channels)), (first_rows + rows) * width + columns, axis=0)


def _box(draws: Any, size: tuple[int, ...], height: Any, width: Any) -> Any:
    """For each image, a mask round its drawn pixel."""
    rows = _within(ops.arange(size[0], dtype="int32")[None] - draws[:, HOLE_ROW, None], height)
    columns = _within(ops.arange(size[1], dtype="int32")[None] - draws[:, HOLE_COLUMN, None], width)
    return ops.logical_and(rows[:, :, None, None], columns[:, None, :, None])


def _share(draws: Any, column: int) -> Any:
    return ops.cast(draws[:, column], "float32") / ONE


def _either_way(draws: Any, column: int) -> Any:
    return 2 * _share(draws, column) - 1


def _reflected(positions: Any, size: int) -> Any:
    return size - 1 - ops.abs(size - 1 - ops.abs(positions))


def _within(offsets: Any, side: Any) -> Any:
    return ops.logical_and(offsets >= -(side // 2), offsets < side - side // 2)
