"""How well two thumbnails match, once one is stretched to lie over the other."""

from collections.abc import Callable
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from builder.data.dataset import THUMBNAIL_SIDE, Array, Images, Rows

PIXELS = np.arange(THUMBNAIL_SIDE) + 0.5
SHIFTS = np.linspace(-0.14, 0.14, 15)  # by which each edge may have moved, as a share of the side
NOISE_RADIUS, DETAIL_RADIUS = 0.6, 1.5  # in pixels; detail is what lies between these two blurs
FLAT = 32  # pictures with less detail than this match nothing
BUSY, MOST_PENALTY = 0.35, 4
CHUNK = 512
LEAST_MATCH = 0.86  # of a copy


class Pairs(NamedTuple):
    first: Rows
    second: Rows
    is_mirrored: Array

    def chosen(self, which: Array | slice) -> "Pairs":
        return Pairs(self.first[which], self.second[which], self.is_mirrored[which])


def matches(thumbnails: Images, pairs: Pairs) -> Array:
    """Up to 1, for the same picture."""
    return _in_chunks(_matches, thumbnails, pairs)


def largest_differences(thumbnails: Images, pairs: Pairs) -> Array:
    """In grey levels of detail, whatever the exposure. Noise keeps it small, and one scratch makes it large."""
    return _in_chunks(_largest_differences, thumbnails, pairs)


def shading_shares(thumbnails: Images, pairs: Pairs) -> Array:
    """The share of two pictures' difference that is smooth, whatever the exposure. Of noise, hardly any is."""
    return _in_chunks(_shading_shares, thumbnails, pairs)


def _in_chunks(measure: Callable[[Array, Array], Array], thumbnails: Images, pairs: Pairs) -> Array:
    results = [np.empty(0, np.float32)]
    for start in range(0, len(pairs.first), CHUNK):
        part = pairs.chosen(slice(start, start + CHUNK))
        first, second = thumbnails[part.first].astype(np.float32), thumbnails[part.second].astype(np.float32)
        first[part.is_mirrored] = first[part.is_mirrored, :, ::-1]
        results.append(measure(first, second))
    return np.concatenate(results)


def _overlaid(first: Array, second: Array) -> tuple[Array, list[Array]]:
    """The detail of the second pictures, and that of the first in two ways: stretched to fit, and as it is."""
    moving, fixed = _detail(first), _detail(second)
    still = stretching(0, 0)
    from_edge = np.minimum(PIXELS, PIXELS[::-1])
    inner = (from_edge / 4 - 0.6).clip(0, 1).astype(np.float32)
    window = np.outer(inner, inner)  # a crop has lost the edges
    fixed = still @ fixed @ still.T * window
    moved = _laid_over(moving, fixed * window) * window
    unmoved = still @ moving @ still.T * window
    return fixed, [moved, unmoved]


def _largest_differences(first: Array, second: Array) -> Array:
    fixed, overlays = _overlaid(first, second)
    return np.asarray(np.min([np.abs(_unexplained(fixed, each)).max(axis=(1, 2)) for each in overlays], axis=0))


def _shading_shares(first: Array, second: Array) -> Array:
    difference = _unexplained(*(each - each.mean(axis=(1, 2), keepdims=True) for each in (first, second)))
    return np.asarray(np.sum(_shading(difference) ** 2, axis=(1, 2)) / np.sum(difference**2, axis=(1, 2)).clip(1))


def _unexplained(images: Array, others: Array) -> Array:
    """What is left of the images, once the others are taken off at the exposure that fits best."""
    gain = np.sum(others * images, axis=(1, 2)) / np.sum(others * others, axis=(1, 2)).clip(1e-6)
    return np.asarray(images - gain[:, None, None] * others)


def _matches(first: Array, second: Array) -> Array:
    fixed, overlays = _overlaid(first, second)
    mismatch = 1 - np.max([_correlation(overlay, fixed) for overlay in overlays], axis=0)
    # Any two discs on a plain ground nearly match, so a picture with its detail in few places has to match better.
    spread = np.abs(fixed).mean(axis=(1, 2)) ** 2 / np.square(fixed).mean(axis=(1, 2)).clip(1e-6)
    return np.asarray(1 - mismatch * np.square(BUSY / spread.clip(1e-6)).clip(1, MOST_PENALTY))


def _detail(images: Array) -> Array:
    return np.asarray(images - _shading(images))


def _shading(images: Array) -> Array:
    blur = _blurring(PIXELS, DETAIL_RADIUS)
    return np.asarray(blur @ images @ blur.T)


def _laid_over(moving: Array, fixed: Array) -> Array:
    """Finds the best stretch down, given the one across, and then the other way round; and all that twice."""
    stretches = _stretches()
    table = stretches.reshape(len(stretches), -1).T / np.linalg.norm(stretches, axis=(1, 2))

    def best(overlaps: Array) -> Array:
        return np.asarray(stretches[(overlaps.reshape(len(overlaps), -1) @ table).argmax(axis=1)])

    across = stretching(0, 0)
    for _ in range(2):
        down = best(fixed @ across @ moving.swapaxes(1, 2))
        across = best(fixed.swapaxes(1, 2) @ down @ moving)
    return np.asarray(down @ moving @ across.swapaxes(1, 2))


def _correlation(first: Array, second: Array) -> Array:
    products, first_squares, second_squares = (
        np.einsum("nij,nij->n", one, other) for one, other in ((first, second), (first, first), (second, second))
    )
    return np.asarray(products / np.sqrt(first_squares * second_squares).clip(FLAT))


def stretching(start: float, end: float) -> Array:
    """The matrix that stretches a row of pixels, whose two ends are moved by these shares of its length."""
    return _blurring(start * THUMBNAIL_SIDE + PIXELS * (1 + end - start), NOISE_RADIUS)


def _blurring(centres: Array, radius: float) -> Array:
    weights = np.exp(-0.5 * ((centres.clip(0, THUMBNAIL_SIDE)[:, None] - PIXELS) / radius) ** 2)
    weights[weights < 1e-6] = 0  # or they would end as denormal numbers, which are very slow
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


@cache
def _stretches() -> Array:
    return np.stack([stretching(start, end) for start, end in product(SHIFTS, SHIFTS)])
