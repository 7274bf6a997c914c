"""Images that are given in Python: NumPy arrays, or a tf.data.Dataset."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from builder.data.copies import copy_groups
from builder.data.dataset import ORIGINAL, THUMBNAIL_SIDE, Array, Collection
from builder.data.images import Decoder, Picture, original_of
from builder.data.pixels import pixel_scale, scaled
from builder.data.sources.classes import cuts_numbers, relabelled_collection
from builder.errors import InputError
from builder.spec import Config

Labelled: TypeAlias = tuple[ArrayLike, ArrayLike] | Any  # images and labels, or a tf.data.Dataset of them

ENDLESS = -1  # tf.data's cardinality after repeat()


def is_tf_dataset(data: object) -> bool:
    return hasattr(data, "as_numpy_iterator")


def read_arrays(
    config: Config, parts: Mapping[str, Labelled], names: Sequence[str], earlier_names: Sequence[str] = ()
) -> Collection:
    """`earlier_names` are those that a run was trained with. They hold for numbers that are given no others."""
    decoder = Decoder.of(config)
    all_images = (image for part, data in parts.items() for image, _ in _examples(part, data))
    scale = pixel_scale(all_images, decoder.pixel_range)
    pictures: list[Picture] = []
    labels, rows = [], {}
    for part, data in parts.items():
        examples = [(decoder.from_array(scaled(image, scale)), label) for image, label in _examples(part, data)]
        if not examples:
            raise InputError(f"{part}: has no images")
        if is_tf_dataset(data):  # it may shuffle anew on each pass, and a resumed run needs the same order
            examples.sort(key=lambda example: (example[0].digest, example[1].tolist()))
        rows[part] = len(pictures) + np.arange(len(examples))
        pictures += [picture for picture, _ in examples]
        labels += [label for _, label in examples]
    if len({label.shape for label in labels}) > 1:
        raise InputError("the labels have different shapes; give every image's in the same form")
    names = tuple(names) or tuple(getattr(parts.get("train", parts.get("test")), "class_names", ()))
    table = np.stack(labels).reshape(len(labels), -1)
    if not names and table.dtype.kind in "biuf":
        names = tuple(earlier_names)
    targets, classes = _targets(table, names, config)
    joined = b"".join(picture.thumbnail for picture in pictures)
    thumbnails = np.frombuffer(joined, np.uint8).reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)
    digests = np.array([picture.digest for picture in pictures], np.uint64)
    collection = Collection(
        np.stack([picture.pixels for picture in pictures]),
        digests,
        targets,
        classes,
        rows,
        thumbnails=thumbnails,
        layout="arrays",
        originals=np.array([original_of(picture) for picture in pictures], ORIGINAL),
        copies=copy_groups(digests, thumbnails) if config.data.copies == "near" else None,
        label_names=tuple(map(str, names)),
    )
    return relabelled_collection(collection, config)


def _examples(part: str, data: Labelled) -> Iterator[tuple[Array, Array]]:
    if is_tf_dataset(data):
        yield from _tf_examples(part, data)
        return
    if not isinstance(data, tuple | list) or len(data) != 2:
        name = "data" if part == "train" else part
        raise InputError(
            f"{name}: expected a path, a data set's name, (images, labels) or a tf.data.Dataset, "
            f"but got a {type(data).__name__}"
        )
    images = data[0] if isinstance(data[0], list) else np.asarray(data[0])  # in a list, sizes may differ
    labels = np.asarray(data[1])
    shape = (len(images), *np.shape(images[0])) if isinstance(images, list) and images else np.shape(images)
    if len(shape) not in (3, 4) or labels.shape[:1] != shape[:1]:
        raise InputError(
            f"{part}: expected images as [count, height, width, channels] and as many labels, "
            f"but got shapes {shape} and {labels.shape}"
        )
    for image, label in zip(images, labels, strict=True):
        yield np.asarray(image), np.asarray(label)


def _tf_examples(part: str, dataset: Any) -> Iterator[tuple[Array, Array]]:
    if int(dataset.cardinality()) == ENDLESS:
        raise InputError(f"{part}: the data set never ends; leave out its repeat(), as training counts the epochs")
    for element in dataset.as_numpy_iterator():
        if isinstance(element, dict) and {"image", "label"} <= element.keys():
            element = element["image"], element["label"]
        if not isinstance(element, tuple) or len(element) != 2:
            raise InputError(f"{part}: each element of the data set should be an image and its label")
        images, labels = map(np.asarray, element)
        is_grey_batch = images.ndim == 3 and images.shape[2] > 4 and labels.shape[:1] == images.shape[:1]
        if images.ndim == 4 or is_grey_batch:
            yield from _examples(part, (images, labels))
        else:
            yield images, labels


def _targets(table: Array, names: tuple[str, ...], config: Config) -> tuple[Array, tuple[str, ...]]:
    kind = config.task_kind.labels
    if kind == "class":
        if cuts_numbers(config) and table.dtype.kind == "f" and table.shape[1] == 1:
            return _classes(table.astype(str), (), config.task)
        return _classes(table, names, config.task)
    if table.dtype.kind not in "biuf" or not np.isfinite(table).all():
        raise InputError(f"{config.task} takes finite numbers as labels")
    if kind == "tags" and not np.isin(table, (0, 1)).all():
        raise InputError(f"{config.task} takes a 0 or a 1 for each image and tag")
    if names and len(set(names)) != table.shape[1]:
        raise InputError(f"the labels have {table.shape[1]} columns, but there are {len(set(names))} different names")
    return table.astype(np.uint8 if kind == "tags" else np.float32), names or tuple(map(str, range(table.shape[1])))


def _classes(table: Array, names: tuple[str, ...], task: str) -> tuple[Array, tuple[str, ...]]:
    if table.shape[1] > 1 and np.isin(table, (0, 1)).all() and (table.sum(axis=1) == 1).all():  # one-hot
        table = table.argmax(axis=1, keepdims=True)
    if table.shape[1] != 1 or (table.dtype.kind == "f" and np.any(table % 1 != 0)):
        raise InputError(f"{task} takes one whole number or name for each image; is head.task right?")
    labels = table[:, 0].astype(int) if table.dtype.kind == "f" else table[:, 0]
    unique, targets = np.unique(labels, return_inverse=True)
    values: list[Any] = [
        value.decode(errors="replace") if isinstance(value, bytes) else value for value in unique.tolist()
    ]
    if names and not set(values) <= set(range(len(names))):
        raise InputError(f"with {len(names)} names, labels have to be numbers from 0 to {len(names) - 1}")
    return targets.astype(np.int32), tuple(str(names[value] if names else value) for value in values)
