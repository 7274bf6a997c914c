"""Knowing a picture again from a short hash, which a run can keep without keeping the picture.

It is for a picture that is no longer at hand. A hash cannot clear every look-alike, and errs towards a copy.
"""

import numpy as np

from builder.data.dataset import THUMBNAIL_SIDE, Array, Images

FREQUENCIES = 16  # along each side; a hash has one bit for each pair
HASH_BYTES = FREQUENCIES**2 // 8
POSITIVE = 0.5  # and not 0, so that rounding cannot give a flat picture a pattern
MOST_DISAGREEMENT = 0.15  # unrelated photographs disagree by 0.24 or more
CROWD_RANK, CROWD_RATIO = 8, 3.5  # a copy is this much nearer to its original than to the picture of this rank
SCENE_RATIO = 15  # or this much nearer than to the usual picture, as a frame of a long scene is
CHUNK = 256


def hashes(thumbnails: Images) -> Array:
    """The signs of each picture's lowest cosine coefficients."""
    found = np.empty((len(thumbnails), HASH_BYTES), np.uint8)
    for start in range(0, len(thumbnails), CHUNK):
        found[start : start + CHUNK] = np.packbits(_coefficients(thumbnails[start : start + CHUNK]) > POSITIVE, axis=1)
    return found


def has_copy_among(thumbnails: Images, known: Array, cleared: Array) -> Array:
    """For each picture, whether a known hash that is not `cleared` is much nearer to it than mere look-alikes are."""
    is_copy = np.zeros(len(thumbnails), bool)
    known = np.unique(known, axis=0)
    cleared_hashes = set(map(bytes, cleared))
    is_open = np.array([bytes(each) not in cleared_hashes for each in known], bool)
    if not is_open.any():
        return is_copy
    signs = 2 * np.unpackbits(known, axis=1).astype(np.float32) - 1
    mirror = np.tile(np.array([1, -1], np.float32), FREQUENCIES**2 // 2)  # it negates the odd frequencies across
    rank = min(CROWD_RANK, len(signs) - 1)
    for start in range(0, len(thumbnails), CHUNK):
        coefficients = _coefficients(thumbnails[start : start + CHUNK])
        # Noise turns the signs of small coefficients, so those count for less.
        votes = np.sign(coefficients) * np.sqrt(np.abs(coefficients))
        votes /= np.abs(votes).sum(axis=1, keepdims=True).clip(1)
        disagreement = (1 - np.maximum(votes @ signs.T, (votes * mirror) @ signs.T)) / 2
        nearest, crowd = disagreement[:, is_open].min(axis=1), np.partition(disagreement, rank, axis=1)[:, rank]
        stands_out = (CROWD_RATIO * nearest < crowd) | (SCENE_RATIO * nearest < disagreement.mean(axis=1))
        is_copy[start : start + CHUNK] = (nearest < MOST_DISAGREEMENT) & stands_out
    return is_copy


def _coefficients(thumbnails: Images) -> Array:
    positions = (np.arange(THUMBNAIL_SIDE) + 0.5) * np.pi / THUMBNAIL_SIDE
    basis = np.cos(np.outer(np.arange(FREQUENCIES), positions)).astype(np.float32)
    coefficients: Array = (basis @ thumbnails.astype(np.float32) @ basis.T).reshape(len(thumbnails), -1)
    coefficients[:, 0] = 0  # the brightness
    return coefficients
