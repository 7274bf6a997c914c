"""Copies that were shrunk so far, or so roughly, that their fine detail is no longer the original's.

Their outlines still match. So do those of look-alikes, but look-alikes are about equally sharp.
"""

import numpy as np

from builder.data.copies.index import Index
from builder.data.copies.matching import CHUNK, PIXELS, Pairs
from builder.data.dataset import THUMBNAIL_SIDE, Array, Images

MOST_MISMATCH = 0.1  # of two outlines
NEIGHBOUR_RATIO = 4  # a copy's mismatch is this many times smaller than that of the third nearest picture
SHARPNESS_RATIO = 2
COARSE_FREQUENCIES = 12  # along each side; all others are fine detail


def coarse_copies(thumbnails: Images, index: Index) -> Pairs:
    others, similarity = index.nearest
    mismatch, third_mismatch = 1 - similarity[:, 0], 1 - similarity[:, 2]
    stands_out = (mismatch < MOST_MISMATCH) & (NEIGHBOUR_RATIO * mismatch < third_mismatch)
    pairs = Pairs(index.rows, index.rows[others[:, 0]], np.zeros(len(others), bool)).chosen(stands_out)
    first, second = _sharpness(thumbnails[pairs.first]), _sharpness(thumbnails[pairs.second])
    return pairs.chosen(np.maximum(first, second) > SHARPNESS_RATIO * np.minimum(first, second))


def _sharpness(thumbnails: Images) -> Array:
    """The share of each picture's variance that is fine detail."""
    basis = np.cos(np.outer(np.arange(COARSE_FREQUENCIES), PIXELS) * np.pi / THUMBNAIL_SIDE)
    basis /= np.linalg.norm(basis, axis=1, keepdims=True)
    smoothing = basis.T @ basis
    shares = []
    for part in np.array_split(thumbnails, len(thumbnails) // CHUNK + 1):
        detail = part - smoothing @ part @ smoothing
        shares.append(detail.var(axis=(1, 2)) / part.var(axis=(1, 2)).clip(1))
    return np.concatenate(shares)
