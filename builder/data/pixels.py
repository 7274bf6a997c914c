"""What is black and what is white, in pixels that are not bytes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from builder.data.dataset import Array, Collection, Split
from builder.errors import InputError
from builder.spec.recipe import PixelRange

MOST_OVERSHOOT = 0.35  # of the range, by which a bicubic or Lanczos resize in floats may pass its ends
MEAN_OVERSHOOT = 0.02  # of the range. Normalised pixels lie beyond it by more
LEAST_OVERSHOOTING_WHITE = 32  # in 0..255. Below it, pixels with negative ones among them are standardised
LEAST_WHITE = 8  # in 0..255. Fractions that stay below it may well be 0..1, made brighter
NEAR_BLACK = 0.02
FAR_LARGER = 8  # times; no picture of a model's own range is likely to be this much darker
RANGE_TOLERANCE = 0.05
SELF_EVIDENT = np.dtype(np.uint8), np.dtype(np.uint16)


@dataclass
class _Values:
    """What the numbers of some images say about their range."""

    types: set[np.dtype[Any]] = field(default_factory=set)
    low: float = math.inf
    high: float = -math.inf
    count: int = 0
    negative_sum: float = 0
    fractions: int = 0  # that are greys in 0..1, and nearly black in 0..255
    above_one: int = 0

    def add(self, pixels: Array) -> None:
        if pixels.dtype.kind not in "biuf" or not pixels.size:
            raise InputError(
                f"an image is an array of numbers, and this is one of {pixels.dtype}, of shape {pixels.shape}"
            )
        self.types.add(pixels.dtype)
        if pixels.dtype in SELF_EVIDENT:
            return
        self.low, self.high = float(np.minimum(self.low, pixels.min())), float(np.maximum(self.high, pixels.max()))
        self.count += pixels.size
        if self.low < 0:
            self.negative_sum += float(pixels[pixels < 0].sum(dtype=float))
        self.fractions += int(np.count_nonzero((pixels > NEAR_BLACK) & (pixels < 1)))
        self.above_one += int(np.count_nonzero(pixels > 1))

    def lie_within(self, white: float) -> bool:
        if not all(dtype.kind == "f" for dtype in self.types):
            return 0 <= self.low <= self.high <= white
        extent = min(white, self.high)
        is_slight = self.low >= -MOST_OVERSHOOT * extent and -self.negative_sum <= MEAN_OVERSHOOT * extent * self.count
        return self.high <= (1 + MOST_OVERSHOOT) * white and is_slight


def pixel_scale(arrays: Iterable[Array], pixel_range: PixelRange) -> float | None:
    """What brings the values to 0..255. It is None where their type, or the model's own range, says what is white."""
    values = _Values()
    for pixels in arrays:
        values.add(pixels)
    if len(values.types) > 1:
        raise InputError(f"the images have different types: {', '.join(sorted(map(str, values.types)))}")
    if values.types <= set(SELF_EVIDENT):
        return None
    if isinstance(pixel_range, tuple):
        return _beside_own_range(values, *pixel_range)
    span = f"pixels run from {values.low:g} to {values.high:g}"
    if values.lie_within(1):
        return 255.0
    if not values.lie_within(255) or (values.low < 0 and values.high < LEAST_OVERSHOOTING_WHITE):
        raise InputError(f"{span}; give raw ones, in 0..255 or 0..1, as the model normalises")
    if values.fractions > values.above_one or (values.fractions and values.high < LEAST_WHITE):
        raise InputError(
            f"{span}, which is very dark for 0..255. If they are in 0..1, clip them to that; if in 0..255, give uint8"
        )
    return 1.0


def _beside_own_range(values: _Values, black: float, white: float) -> float | None:
    """For a model of deep pictures, whose raw values these are, unless they are far too small for that."""
    span = f"pixels run from {values.low:g} to {values.high:g}, and this model's from {black:g} to {white:g}"
    advice = "give the raw values, as uint16 if they are this dark, or scale the model's range to uint8"
    if values.high <= 0 or black < 0:
        return None
    if values.lie_within(1) and white > FAR_LARGER:
        full_scale = 2 ** math.ceil(math.log2(white))
        is_whole_range = max(black, full_scale - white) <= RANGE_TOLERANCE * full_scale
        # They may be shares of the model's range, of the sensor's, or of all 16 bits.
        if is_whole_range and (full_scale == 2**16 or values.high > full_scale / 2**16):
            return 255.0
        raise InputError(f"{span}, so 1 could stand for {white:g} or for all of the bits; {advice}")
    if values.lie_within(255) and white > FAR_LARGER * 255:
        raise InputError(f"{span}, so they could be in 0..255, or raw and very dark; {advice}")
    return None


def scaled(pixels: Array, scale: float | None) -> Array:
    return pixels if scale is None else np.rint(pixels * scale).clip(0, 255).astype(np.uint8)


def has_deep_pictures(collection: Collection) -> bool:
    return collection.originals is not None and not np.isnan(collection.originals["extent"]).all()


def measured_range(train: Split) -> PixelRange:
    """Black and white for pictures of more than 8 bits."""
    assert train.collection.originals is not None
    originals = train.collection.originals[train.rows]
    deep = originals[~np.isnan(originals["extent"][:, 0])]
    if not len(deep):
        return "type"
    black, white = float(deep["extent"].min()), float(deep["extent"].max())
    if deep["is_16_bit"].all() and white >= 2**14:  # it uses its type's range
        return "type"
    return (black, white) if white > black else (black, black + 1)
