"""Frames of a still scene, of which there are so many that they would pass for each other's look-alikes.

Things under a fixed camera form such a crowd too. But those have marks or shading of their own, and frames have none.
"""

import numpy as np

from builder.data.copies.index import SUSPECTS, Index, close_pairs
from builder.data.copies.matching import Pairs, largest_differences, shading_shares
from builder.data.dataset import Array, Images, Rows, joined

MOST_NOISE = 10  # grey levels of detail, by which a usual frame differs from its nearest one
MARK_RATIO, LEAST_MARK = 3, 5  # a mark is this many times the usual difference, and at least these grey levels
MOST_MARKED = 0.3  # the share of a scene's frames, as something may pass through it
MOST_SHADING = 0.25  # noise has under half of this
IDLE_ROUNDS = 5  # that join nothing, before the crowds count as whole
LOOK_ALIKE_MATCH = 0.7
MOST_LOOK_ALIKES = 5, 20  # of a short scene, and of a long one


def still_scenes(thumbnails: Images, index: Index, pairs: Pairs) -> Rows:
    """For each picture, the one that stands for its scene. One that is in no long scene stands for itself."""
    crowd_of = _crowds(thumbnails, index.rows, pairs)
    sizes = np.bincount(crowd_of[index.rows], minlength=len(crowd_of))
    # Where all of the pictures are one crowd, that is only how this data looks.
    is_long = (sizes > index.crowd_rank) & (sizes < len(index.rows))
    pairs = pairs.chosen(is_long[crowd_of[pairs.first]])
    differences = _least_of_each(largest_differences(thumbnails, pairs), pairs, len(thumbnails))
    shading = _least_of_each(shading_shares(thumbnails, pairs), pairs, len(thumbnails))
    scene_of, leaders = np.arange(len(thumbnails)), index.rows[sizes[index.rows] > 0]
    for leader in np.flatnonzero(is_long).tolist():
        frames = index.rows[crowd_of[index.rows] == leader]
        nearest, closeness = index.nearest_matches(leader, leaders[leaders != leader])
        look_alikes = nearest[closeness > LOOK_ALIKE_MATCH]
        # A few are frames with something passing through. Many mean that all of this data looks alike.
        are_few = len(look_alikes) <= np.clip(MOST_MARKED * len(frames), *MOST_LOOK_ALIKES)
        if are_few and _differ_by_noise(differences[frames], shading[frames]):
            scene_of[frames] = leader
            scene_of[look_alikes[sizes[look_alikes] == 1]] = leader
    return scene_of


def _differ_by_noise(differences: Array, shading: Array) -> bool:
    usual = np.median(differences)
    is_marked = differences > max(MARK_RATIO * usual, LEAST_MARK)
    return bool(usual <= MOST_NOISE and is_marked.mean() <= MOST_MARKED and np.median(shading) <= MOST_SHADING)


def _crowds(thumbnails: Images, rows: Rows, pairs: Pairs) -> Rows:
    """For each picture, one that stands for all that a chain of close matches leads to."""
    crowd_of, random = np.arange(len(thumbnails)), np.random.default_rng(0)
    idle_rounds = 0
    while idle_rounds < IDLE_ROUNDS:
        has_joined = np.any(crowd_of[pairs.first] != crowd_of[pairs.second])
        idle_rounds = 0 if has_joined else idle_rounds + 1
        crowd_of = joined(crowd_of, pairs.first, pairs.second)
        # A picture has only a few suspects, which its own part of a crowd may have used up. So one picture of each
        # such part is held against those of the others.
        members = random.permutation(rows[np.bincount(crowd_of)[crowd_of[rows]] > SUSPECTS])
        picked = members[np.sort(np.unique(crowd_of[members], return_index=True)[1])]
        if len(picked) < 2:
            break
        pairs, _ = close_pairs(thumbnails, Index(thumbnails, picked))
    return crowd_of


def _least_of_each(values: Array, pairs: Pairs, count: int) -> Array:
    """For each picture, the least value among its pairs."""
    least = np.full(count, np.inf)
    for rows in (pairs.first, pairs.second):
        np.minimum.at(least, rows, values)
    return least
