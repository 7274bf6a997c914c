"""What a run has trained or validated on, kept as hashes so that no score includes it."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import PurePath

import numpy as np

from builder.data.cache import remembered
from builder.data.copies import copy_groups
from builder.data.copies.hashes import HASH_BYTES, has_copy_among, hashes
from builder.data.dataset import THUMBNAIL_SIDE, Array, Collection, Dataset, Split, digest
from builder.support.findings import Finding

THUMBNAIL = np.dtype([("digest", "<u8"), ("pixels", np.uint8, (THUMBNAIL_SIDE, THUMBNAIL_SIDE))])


@dataclass(frozen=True)
class Seen:
    digests: Array  # of the exact pixels
    places: Array = field(default_factory=lambda: np.empty(0, np.uint64))  # of the files' paths, and of their names
    looks: Array = field(default_factory=lambda: np.empty((0, HASH_BYTES), np.uint8))

    @classmethod
    def of(cls, dataset: Dataset) -> "Seen":
        split = dataset.known
        return cls(split.digests, np.concatenate([_paths(split), _names(split)]), _looks(split))

    def joined(self, other: "Seen") -> "Seen":
        return Seen(
            np.union1d(self.digests, other.digests),
            np.union1d(self.places, other.places),
            np.unique(np.concatenate([self.looks, other.looks]), axis=0),
        )

    def has_exactly(self, split: Split) -> Array:
        return np.isin(split.digests, self.digests)

    def has(self, collection: Collection, fetch_thumbnails: Callable[[], Array]) -> Array:
        """Which of a source's images are seen: also copies that are not exact, and pictures edited where they lay.

        `fetch_thumbnails` gives a row of THUMBNAIL for each seen picture that is still to be had.
        """
        everything = collection.everything
        found = self.has_exactly(everything)
        absent = np.setdiff1d(self.digests, collection.digests)
        if len(absent) and collection.copies is not None:
            thumbnails = fetch_thumbnails()
            found |= self._has_copies(collection, thumbnails[np.isin(thumbnails["digest"], absent)])
        if len(absent) and collection.files:
            found |= np.isin(_paths(everything), self.places)
            # Where most familiar names are familiar pictures, the folder was moved, and the others are too.
            is_named = np.isin(_names(everything), self.places)
            if 2 * np.sum(found & is_named) > np.sum(is_named):
                found |= is_named
        return np.isin(collection.copy_groups, collection.copy_groups[found])

    def _has_copies(self, collection: Collection, absent: Array) -> Array:
        """Of seen pictures that the source lacks. They are found as if all were in one folder, or else by hashes."""
        assert collection.thumbnails is not None
        count = len(collection.digests)
        found = np.zeros(count, bool)
        if len(absent):
            digests = np.concatenate([collection.digests, absent["digest"]])
            groups = remembered(
                f"copies among {digest(digests.tobytes())}",
                lambda: copy_groups(digests, np.concatenate([collection.thumbnails, absent["pixels"]])),
            )
            found = np.isin(groups[:count], groups[count:])
        present = collection.thumbnails[self.has_exactly(collection.everything)]
        at_hand = np.concatenate([hashes(present), hashes(absent["pixels"])])
        return np.asarray(found | has_copy_among(collection.thumbnails, self.looks, cleared=at_hand))


def thumbnails_of(collection: Collection) -> Array:
    """A row of THUMBNAIL for each image, where the source has them."""
    if collection.thumbnails is None:
        return np.empty(0, THUMBNAIL)
    thumbnails = np.empty(len(collection.digests), THUMBNAIL)
    thumbnails["digest"], thumbnails["pixels"] = collection.digests, collection.thumbnails
    return thumbnails


def without_test_images(dataset: Dataset, is_known: Array) -> Dataset:
    """For a run that starts from another's weights, or learns from them. What those know is no fair test of it."""
    if not is_known.any():
        return dataset
    message = f"Left {is_known.sum():,} images out of test, as the starting weights have learned from them"
    finding = Finding(kind="seen", message=message, count=int(is_known.sum()))
    test = Split(dataset.test.collection, dataset.test.rows[~is_known])
    return replace(dataset, test=test, findings=(*dataset.findings, finding))


def _paths(split: Split) -> Array:
    return _digests(_files(split))


def _names(split: Split) -> Array:
    """Each with its folder's name, and without its ending."""
    return _digests([f"{path.parent.name}/{path.stem}" for path in map(PurePath, _files(split))])


def _files(split: Split) -> list[str]:
    files = split.collection.files
    return [files[row] for row in split.rows] if files else []


def _digests(texts: list[str]) -> Array:
    return np.array([digest(os.fsencode(text)) for text in texts], np.uint64)


def _looks(split: Split) -> Array:
    thumbnails = split.collection.thumbnails
    if thumbnails is None or split.collection.copies is None:
        return np.empty((0, HASH_BYTES), np.uint8)
    return hashes(thumbnails)[split.rows]
