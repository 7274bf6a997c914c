"""Holding images out, once and by index."""

import hashlib

import numpy as np

from builder.data.dataset import Array, Collection, Dataset, Rows, Split
from builder.errors import InputError
from builder.spec.recipe import Data


def split_collection(collection: Collection, data: Data) -> Dataset:
    """Keeps the source's own parts, and takes the missing ones out of its training images."""
    parts = dict(collection.parts)
    for name, share in (("test", data.test), ("validation", data.validation)):
        if name not in parts:
            available = parts["train"]
            parts["train"], parts[name] = _hold_out(collection, available, share, f"{name} {data.seed}")
            if not len(parts[name]):
                raise InputError(
                    f"{data.source}: {len(available)} training images are too few to hold out a {name} set; "
                    "a class needs at least three different images"
                )
    return Dataset(**{name: Split(collection, rows) for name, rows in parts.items()})


def _hold_out(collection: Collection, rows: Rows, share: float, seed: str) -> tuple[Rows, Rows]:
    """A stratified split in which copies of a picture stay together.

    Pictures are ranked by a hash of their pixels and the seed. Unlike a library's shuffle, that gives the same
    split in any order of files and any version of NumPy, which a stored run relies on.
    """
    pictures, first, picture_of_row = np.unique(collection.digests[rows], return_index=True, return_inverse=True)
    rank = np.array([hashlib.sha256(f"{seed} {picture}".encode()).digest() for picture in pictures.tolist()])
    strata = _strata(collection.targets[rows[first]])
    order = np.lexsort((rank, strata))
    held = np.zeros(len(pictures), bool)
    for members in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        # Every class is scored if it can be, but never at the cost of its last training image.
        held[members[: min(max(1, round(share * len(members))), len(members) - 1)]] = True
    return rows[~held[picture_of_row]], rows[held[picture_of_row]]


def _strata(targets: Array) -> Array:
    return targets
