"""Holding images out, once and by index. Copies of a picture, and the images of a group, stay in one split."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from builder.data.copies.index import CROWD_RANK
from builder.data.dataset import SPLITS, Array, Collection, Dataset, Rows, Split
from builder.errors import InputError, suggest
from builder.spec.recipe import Data
from builder.support.findings import Finding, some
from builder.support.wording import plural, setting

VALUE_RANGES = 10
ANY_CLASS_FOLDER = "**/{label}/*"
LEAST_SCENES = 3  # one for each split
LEAST_DISPUTED = 5  # pictures of one class, below which other labels are slips
FEW_VALIDATION_IMAGES = 50
MOST_VALIDATION_SHARE = 0.2  # that `min_validation` may take


def split_collection(collection: Collection, data: Data) -> Dataset:
    """Keeps the source's own parts, and takes the missing ones out of its training images."""
    parts = dict(collection.parts)
    if "train" not in parts:
        raise InputError(f"{data.source}: has {' and '.join(parts)} images, but no train folder or rows")
    findings = [*collection.findings, *([] if data.is_public else _copy_findings(collection))]
    _require_training_images(collection, data)
    if data.is_public and parts.keys() == {"train", "validation"}:
        parts["test"] = parts.pop("validation")  # its authors report their scores on it
    if not data.is_public:
        _require_own_pictures(collection, data)
        findings += _remove_overlap(collection, parts, data)
        if "test" not in parts:
            _require_several_scenes(collection, parts["train"], data)
    parts = with_held_out(collection, parts, data)
    count = len(parts["validation"])
    if count < FEW_VALIDATION_IMAGES:
        message = (
            f"The validation set has only {plural(count, 'image')}, so the choice of the best epoch is partly luck"
        )
        findings.append(Finding(kind="few_images", message=message, count=count))
    return replace(dataset_of_rows(collection, parts, data), findings=tuple(findings))


def with_held_out(collection: Collection, given: Mapping[str, Rows], data: Data) -> dict[str, Rows]:
    """The rows of all three splits."""
    parts = dict(given)
    for name in ("test", "validation"):
        if name not in parts:
            available = parts["train"]
            share = data.test if name == "test" else _validation_share(data, len(available))
            parts["train"], parts[name] = hold_out(collection, available, share, f"{name} {data.seed}")
            if not len(parts[name]):
                raise InputError(f"{data.source}: {_too_few(collection, available, name)}")
    return parts


def dataset_of_rows(collection: Collection, rows: dict[str, Rows], data: Data) -> Dataset:
    """`rows` has those of each split. The classes are ordered last, so that their order cannot change a split."""
    collection = _with_positive_last(collection, data.positive)
    train, validation, test = (Split(collection, rows[name]) for name in SPLITS)
    return Dataset(data.source, train, validation, test)


def _validation_share(data: Data, available: int) -> float:
    if data.is_public:
        return data.validation
    return max(data.validation, min(data.min_validation / available, MOST_VALIDATION_SHARE))


def _too_few(collection: Collection, rows: Rows, name: str) -> str:
    problem = f"{len(rows)} training images are too few to hold out a {name} set"
    if not collection.grouped_by:
        return f"{problem}; a class needs at least three different images"
    groups = plural(len(np.unique(collection.groups[rows])), "group")
    return f"{problem}, as {collection.grouped_by} makes {groups} of them; add more, or {setting('data.group', 'none')}"


def groups_of_several(groups: Rows) -> list[Rows]:
    """The rows of each group that has more than one."""
    rows = np.flatnonzero(np.bincount(groups)[groups] > 1)
    rows = rows[np.argsort(groups[rows], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(groups[rows])) + 1) if len(rows) else []


def _copy_findings(collection: Collection) -> list[Finding]:
    copies, disputed = [], []
    groups = groups_of_several(collection.copy_groups)
    for first, *others in groups:
        for row in others:
            copies.append(f"{collection.name(first)} = {collection.name(row)}")
            if not np.array_equal(collection.targets[first], collection.targets[row]):
                disputed.append(copies[-1])
    findings = []
    if copies:
        message = f"Found copies of {plural(len(groups), 'picture')}, and kept each picture's copies in one split"
        findings.append(Finding.about("copies", message, copies))
    if disputed:
        findings.append(
            Finding.about(
                "disputed_labels", f"Found a copy with another label {plural(len(disputed), 'time')}", disputed
            )
        )
    if collection.grouped_by:
        count = len(set(collection.named_groups) - {""})
        message = f"By {collection.grouped_by} there are {plural(count, 'group')}, each of which is kept in one split"
        findings.append(Finding(kind="groups", message=message, count=count))
    return findings


def _require_every_class(collection: Collection, rows: Rows, problem: str, advice: str) -> None:
    if collection.targets.ndim == 1:
        present = set(collection.targets[rows].tolist())
        if missing := [name for number, name in enumerate(collection.classes) if number not in present]:
            raise InputError(f"{problem}: {', '.join(missing)}; {advice}")


def _require_training_images(collection: Collection, data: Data) -> None:
    if collection.targets.ndim > 1:
        return
    trained = [collection.classes[number] for number in np.unique(collection.targets[collection.parts["train"]])]
    missing = [name for name in collection.classes if name not in trained]
    if missing and len(trained) == 1:
        raise InputError(
            f"{data.source}: train has only one class, {trained[0]}, as in data for anomaly detection. A classifier "
            f"has to see every class, so move some images of {some(missing)} into train{_pooling(collection)}"
        )
    if missing:
        dropping = setting("data.classes", dict(data.classes) | dict.fromkeys(missing))
        advice = f"is a name misspelt? If not, add some, or leave them out with {dropping}"
        raise InputError(f"{data.source}: no training images of: {', '.join(missing)}; {advice}")


def _pooling(collection: Collection) -> str:
    """Advice that works where every image lies directly in its class's folder."""
    labels = [collection.classes[number] for number in collection.targets]
    if not collection.files or any(
        Path(file).parent.name != name for file, name in zip(collection.files, labels, strict=True)
    ):
        return ""
    return f", or split all images anew with {setting('data.pattern', ANY_CLASS_FOLDER)}"


def _require_own_pictures(collection: Collection, data: Data) -> None:
    """A "class" whose pictures are mostly in other classes too is something else, such as a folder of favourites."""
    if collection.targets.ndim > 1:
        return
    _, picture_of_row = np.unique(collection.digests, return_inverse=True)
    count = len(collection.classes)
    pictures, classes = np.divmod(np.unique(picture_of_row * count + collection.targets), count)
    is_shared = np.bincount(pictures)[pictures] > 1
    shared, sizes = np.bincount(classes[is_shared], minlength=count), np.bincount(classes, minlength=count)
    suspects = np.flatnonzero((shared >= LEAST_DISPUTED) & (2 * shared > sizes))
    if len(suspects):
        worst = max(suspects, key=lambda number: (shared[number] / sizes[number], shared[number]))
        name = collection.classes[worst]
        dropping = setting("data.classes", dict(data.classes) | {name: None})
        raise InputError(
            f"{data.source}: {shared[worst]:,} of the {sizes[worst]:,} pictures of '{name}' have another label too. "
            f"If it is no class, leave it out with {dropping}. If a picture can have several labels, list them in a "
            "label file and set head.task to multilabel"
        )


def _require_several_scenes(collection: Collection, rows: Rows, data: Data) -> None:
    """A still video, and things that look the same under a fixed camera, cannot be told apart by their pixels."""
    targets = collection.targets[rows]
    classes = targets if targets.ndim == 1 else np.zeros(len(rows), int)

    def count_by_class(kinds: Rows) -> Array:
        return np.bincount(np.unique([classes, kinds], axis=1)[0])

    pictures = count_by_class(np.unique(collection.digests[rows], return_inverse=True)[1])
    scenes = count_by_class(collection.copy_groups[rows])
    for number in np.flatnonzero((pictures > CROWD_RANK) & (scenes < LEAST_SCENES)):
        of_class = f" of '{collection.classes[number]}'" if targets.ndim == 1 else ""
        raise InputError(
            f"{data.source}: the {pictures[number]:,} images{of_class} are near-copies of only "
            f"{plural(scenes[number], 'picture')}. If they are frames of a still scene, add other scenes to test on. "
            f"If they are different things under a fixed camera, add {setting('data.copies', 'exact')}"
        )


def _remove_overlap(collection: Collection, parts: dict[str, Rows], data: Data) -> list[Finding]:
    """What is in two of the user's own splits stays only in the later one."""
    findings = []
    what = "the same pictures or groups" if collection.grouped_by else "the same pictures"
    for name, later in (("train", "test"), ("train", "validation"), ("validation", "test")):
        if name not in parts or later not in parts:
            continue
        is_shared = np.isin(collection.groups[parts[name]], collection.groups[parts[later]])
        shared = [collection.name(row) for row in parts[name][is_shared]]
        if shared:
            message = f"Left {plural(len(shared), 'image')} out of {name}, as {later} has {what}"
            findings.append(Finding.about("leak", message, shared))
        parts[name] = parts[name][~is_shared]
    if "validation" in parts and not len(parts["validation"]):
        del parts["validation"]
    overlap, advice = "a copy", "give each split pictures of its own"
    if len(np.unique(collection.copy_groups)) < len(np.unique(collection.digests)):
        advice += f", or {setting('data.copies', 'exact')} if they are different things under a fixed camera"
    if collection.grouped_by:
        overlap = f"a copy, or the group by {collection.grouped_by},"
        advice += f", or {setting('data.group', 'none')}"
    problem = f"{data.source}: validation or test has {overlap} of every training image"
    _require_every_class(collection, parts["train"], f"{problem} of", advice)
    if not len(parts["train"]):
        raise InputError(f"{problem}; {advice}")
    return findings


def _with_positive_last(collection: Collection, positive: str | None) -> Collection:
    if positive is None or collection.classes[-1] == positive:
        return collection
    if positive not in collection.classes:
        raise InputError(f"data.positive: there is no class '{positive}'; {suggest(positive, collection.classes)}")
    return collection.reversed()


def hold_out(collection: Collection, rows: Rows, share: float, seed: str) -> tuple[Rows, Rows]:
    """A stratified split of whole groups.

    Groups are ranked by a hash of their lowest digest and the seed. Unlike a library's shuffle, that gives the same
    split in any order of files and any version of NumPy, which a stored run relies on.
    """
    pictures, first, picture_of_row = np.unique(collection.digests[rows], return_index=True, return_inverse=True)
    _, leaders, group_of_picture = np.unique(collection.groups[rows[first]], return_index=True, return_inverse=True)
    order = np.argsort(leaders)  # groups are numbered in the order of their lowest digests
    leaders, group_of_picture = leaders[order], np.argsort(order)[group_of_picture]
    sizes = np.bincount(group_of_picture)
    rank = np.array([hashlib.sha256(f"{seed} {picture}".encode()).digest() for picture in pictures[leaders].tolist()])
    targets = collection.targets[rows[first]]
    strata = _rarest_classes(targets, group_of_picture) if targets.ndim == 1 else _strata(targets[leaders], share)
    order = np.lexsort((rank, strata))
    held = np.zeros(len(leaders), bool)
    for members in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        held[members[_taken(sizes[members], share)]] = True
    if targets.ndim == 1:  # a class that shares all its groups with rarer ones keeps one of them too
        for lost in np.setdiff1d(targets, targets[~held[group_of_picture]]):
            held[group_of_picture[targets == lost][0]] = False
    is_held = held[group_of_picture[picture_of_row]]
    return rows[~is_held], rows[is_held]


def _taken(sizes: Array, share: float) -> list[int]:
    """Which groups make up the share, from the first on. Every class is scored if it can be, but keeps a group."""
    missing, taken = max(1, round(share * sizes.sum())), []
    for position, size in enumerate(sizes.tolist()):
        if missing > 0 and size <= 2 * missing:  # a larger one would overshoot by more than it makes up
            taken.append(position)
            missing -= size
    return (taken or [int(sizes.argmin())])[: len(sizes) - 1]


def _rarest_classes(targets: Array, groups: Rows) -> Array:
    """For each group, the rarest of its pictures' classes."""
    by_rarity = np.argsort(np.bincount(targets), kind="stable")
    rarest = np.full(groups.max() + 1, len(by_rarity))
    np.minimum.at(rarest, groups, np.argsort(by_rarity)[targets])
    return rarest


def _strata(targets: Array, share: float) -> Array:
    """Groups that each give their share: the rarest tags, or ranges of the first value."""
    smallest = math.ceil(1 / share)  # a group this large gives one image
    if targets.dtype.kind == "f":
        groups = min(VALUE_RANGES, max(1, len(targets) // smallest))
        return np.argsort(np.argsort(targets[:, 0], kind="stable"), kind="stable") * groups // len(targets)
    by_rarity = targets[:, np.argsort(targets.sum(0), kind="stable")]
    rarest = np.where(by_rarity.any(1), by_rarity.argmax(1) + 1, 0)
    return np.where(np.bincount(rarest)[rarest] < smallest, 0, rarest)
