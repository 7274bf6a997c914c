"""Finds pictures that are copies of each other: saved again, resized, a little cropped, brightened or mirrored.

An index of coarse outlines names a few suspects for each picture. Each suspect is then laid over the picture, and has
to match its fine detail much better than mere look-alikes do. This is the one rule for copies, in a split
and in an evaluation alike.
"""

import numpy as np

from builder.data.copies.coarse import coarse_copies
from builder.data.copies.index import Index, close_pairs
from builder.data.copies.matching import LEAST_MATCH, Pairs, matches
from builder.data.copies.scenes import still_scenes
from builder.data.dataset import Array, Images, Rows, joined

CROWD_RATIO = 3  # a copy's mismatch is this many times smaller than a look-alike's
FIXED_CAMERA_RATIO = 12  # or this many, where even the look-alikes would pass for copies
USUAL_CROWD = 0.9


def copy_groups(digests: Array, thumbnails: Images) -> Rows:
    """A number for each picture, which it shares with its copies. The order of the pictures does not matter."""
    _, rows, picture_of_row = np.unique(digests, return_index=True, return_inverse=True)
    groups = rows[picture_of_row]
    index = Index(thumbnails, rows)
    pairs, closeness = close_pairs(thumbnails, index)
    copies = _beyond_the_crowd(thumbnails, index, pairs, closeness)
    coarse = coarse_copies(thumbnails, index)
    groups = joined(groups, coarse.first, coarse.second)
    scene_of = still_scenes(thumbnails, index, pairs)
    if np.any(scene_of[rows] != rows):  # each scene now counts as one picture, and no longer as its own crowd
        groups = joined(groups, rows, scene_of[rows])
        index = Index(thumbnails, rows[scene_of[rows] == rows])
        further = _beyond_the_crowd(thumbnails, index, *close_pairs(thumbnails, index))
        groups = joined(groups, further.first, further.second)
    return joined(groups, copies.first, copies.second)


def _beyond_the_crowd(thumbnails: Images, index: Index, pairs: Pairs, closeness: Array) -> Pairs:
    """The pairs that match much better than their pictures' look-alikes do."""
    suspects, places = np.unique([pairs.first, pairs.second], return_inverse=True)
    crowd = index.crowd(suspects)
    # One look-alike says little. Where many pictures have a close one, as drawings and digits do, all are held to that.
    usual = np.quantile(crowd, USUAL_CROWD) if len(crowd) else 0
    # A picture that matches its own mirror image, as a disc does, is plain enough to match others by chance.
    crowd = np.maximum(
        crowd, matches(thumbnails, Pairs(suspects, suspects, np.ones(len(suspects), bool))).clip(max=LEAST_MATCH)
    )
    crowd_of_pair = crowd[places.reshape(2, -1)].max(axis=0, initial=usual)
    ratio = np.where(crowd_of_pair > LEAST_MATCH, FIXED_CAMERA_RATIO, CROWD_RATIO)
    return pairs.chosen(ratio * (1 - closeness) < 1 - crowd_of_pair)
