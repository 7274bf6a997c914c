"""The same pictures again, fitted in another way: larger, for another model, or as a phone would shrink them."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from builder.data.cache import Append, cached, file_stamps, require_room
from builder.data.dataset import Collection, Dataset, Split
from builder.data.images import Decoder, UnreadableError
from builder.errors import InputError
from builder.spec import Config
from builder.support.progress import SILENT, Progress

LEAST_SHRINKING = 1.5  # below it, antialiasing changes little
MOST_MARGIN = 1.5


def refitted(split: Split, decoder: Decoder, progress: Progress = SILENT) -> Split:
    """From the original files. Pictures that came from none are fitted from the pixels that we have."""
    collection = split.collection
    if collection.images.shape[1:] == decoder.shape and not collection.files:
        return split
    if decoder in collection.other_fits:
        return Split(replace(collection, images=collection.other_fits[decoder]), split.rows)
    files = [collection.files[row] for row in split.rows] if collection.files else []

    def decode(append: Append) -> dict[str, Any]:
        require_room(len(split), decoder)
        if files:
            pictures = decoder.from_files(files)
        else:
            pictures = (decoder.from_array(np.asarray(collection.images[row])) for row in split.rows)
        with progress.task("Decoding", len(split)) as advance:
            for row, picture in zip(split.rows, pictures, strict=True):
                if isinstance(picture, UnreadableError):
                    raise InputError(f"{collection.name(row)}: {picture}")
                append(picture)
                advance(1)
        return {}

    key = f"refitted {split.fingerprint} from {collection.images.shape[1:]}, antialias {decoder.antialias}"
    entry = cached(key, decoder, lambda: file_stamps(files), decode)
    own = Collection(entry.images, split.digests, split.targets, collection.classes, {}, files=files)
    return Split(own, np.arange(len(split)))


def fitted_for(other: Decoder, split: Split, own: Decoder, progress: Progress = SILENT) -> Split:
    """For another model, which may well fit its pictures as the split's own model does."""
    return split if other == own else refitted(split, other, progress)


def is_shrunk(split: Split, shape: tuple[int, ...], share: float = 0.25) -> bool:
    """Whether these are files of which this share is so much larger than the input that the way of resizing matters."""
    collection = split.collection
    if not collection.files or collection.originals is None:
        return False
    shrinking = (collection.originals["size"][split.rows] / shape[:2]).max(axis=1)
    return bool(np.quantile(shrinking, 1 - share) >= LEAST_SHRINKING)


def without_antialiasing(split: Split, decoder: Decoder, progress: Progress = SILENT) -> Split:
    return refitted(split, replace(decoder, antialias=False), progress)


def training_copies(split: Split, config: Config, progress: Progress = SILENT) -> list[Split]:
    """What training draws from: the images with a margin for cropping, and then the same without antialiasing."""
    own = Decoder.of(config).settled()
    return [fitted_for(decoder, split, own, progress) for decoder in _training_decoders(split, config)]


def _training_decoders(split: Split, config: Config) -> list[Decoder]:
    augment, decoder = config.data.augment, Decoder.of(config).settled()
    height, width, channels = config.input
    if augment.crop < 1 and split.collection.files:
        margin = min(1 / math.sqrt(augment.crop), MOST_MARGIN)
        decoder = replace(decoder, shape=(round(height * margin), round(width * margin), channels))
    if augment.aliasing and is_shrunk(split, config.input):
        return [decoder, replace(decoder, antialias=False)]
    return [decoder]


def self_contained(dataset: Dataset, config: Config, others: Iterable[Decoder]) -> Dataset:
    """In plain arrays, with every fit that a training needs, for a machine that has none of the files."""
    collection, own = dataset.train.collection, Decoder.of(config).settled()
    whole = collection.everything
    needed = {*_training_decoders(dataset.train, config), *others} - {own} if collection.files else set()
    if is_shrunk(whole, config.input, share=0):
        needed.add(replace(own, antialias=False))
    collection = replace(
        collection,
        images=np.asarray(collection.images),
        thumbnails=None if collection.copies is None else np.asarray(collection.thumbnails),
        other_fits={decoder: np.asarray(refitted(whole, decoder).collection.images) for decoder in needed},
    )
    train, validation, test = (Split(collection, split.rows) for split in dataset.splits.values())
    return replace(dataset, train=train, validation=validation, test=test)
