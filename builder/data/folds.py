"""Folds of the training and validation images, cut as the test images were cut from them."""

import re
from pathlib import PurePath

import numpy as np

from builder.data.dataset import Array, Dataset, Rows, Split
from builder.data.splits import hold_out

FOLDS, RUNS_IN_A_FOLD = 5, 2
LEAST_OWN_NUMBERS = 0.9  # the share of files whose number no other has, where all classes are numbered together


def folds_of(dataset: Dataset) -> list[Rows]:
    """Positions among the `known` images. A group stays whole, so that no copy is held out from its twin.

    Where the user's test files are runs of neighbouring numbers, so are the folds, as neighbours often share a source.
    """
    known = dataset.known
    if "test" not in known.collection.parts or not known.collection.files:
        return _at_random(known)
    everything = Split(known.collection, np.concatenate([known.rows, dataset.test.rows]))
    numbers, classes = _file_numbers(everything), _classes(everything)
    if not _is_in_runs(np.arange(len(everything)) >= len(known), numbers, classes):
        return _at_random(known)
    numbers, classes = numbers[: len(known)], classes[: len(known)]
    if len(np.unique(numbers)) >= LEAST_OWN_NUMBERS * len(known):
        # Cut class by class, a fold would hold out one class of a source, and train on the source's other class.
        together = _in_runs(known.groups, numbers, np.zeros(len(known), int))
        if all(_leaves_most_of_each_class(fold, classes) for fold in together):
            return together
    return _in_runs(known.groups, numbers, classes)


def _at_random(split: Split) -> list[Rows]:
    remaining, folds = split.rows, []
    for count in range(FOLDS, 1, -1):
        remaining, held = hold_out(split.collection, remaining, 1 / count, f"fold {count}")
        folds.append(held)
    return [np.flatnonzero(np.isin(split.rows, rows)) for rows in (*folds, remaining) if len(rows)]


def _leaves_most_of_each_class(fold: Rows, classes: Array) -> bool:
    sizes = np.bincount(classes)
    return bool(np.all(2 * np.bincount(classes[fold], minlength=len(sizes)) <= sizes))


def _classes(split: Split) -> Array:
    return split.targets if split.targets.ndim == 1 else np.zeros(len(split), int)


def _file_numbers(split: Split) -> Array:
    """For each file, the rank of the numbers in its name."""
    stems = (PurePath(split.collection.files[row]).stem for row in split.rows)
    numbers = [tuple(map(int, re.findall(r"[0-9]+", stem))) for stem in stems]
    ranks = {number: rank for rank, number in enumerate(sorted(set(numbers)))}
    return np.array([ranks[number] for number in numbers])


def _is_in_runs(is_test: Array, numbers: Array, classes: Array) -> bool:
    """Whether test files follow each other within their classes far more often than scattered ones would."""
    if len(np.unique([classes, numbers], axis=1).T) < LEAST_OWN_NUMBERS * len(numbers):
        return False  # the numbers start again in each split, or there are none
    in_order = np.lexsort((numbers, classes))
    changes = np.sum((np.diff(is_test[in_order]) != 0) & (np.diff(classes[in_order]) == 0))
    changes_by_chance = 2 * is_test.sum() * (1 - is_test.mean())
    return bool(changes < changes_by_chance / 2)


def _in_runs(groups: Rows, numbers: Array, classes: Array) -> list[Rows]:
    _, first, group_of = np.unique(groups, return_index=True, return_inverse=True)
    runs = []
    for number in np.unique(classes[first]):
        members = np.flatnonzero(classes[first] == number)
        in_order = members[np.argsort(numbers[first[members]], kind="stable")]
        runs += np.array_split(in_order, min(len(members), RUNS_IN_A_FOLD * FOLDS))
    fold_of = np.zeros(len(first), int)
    for number, run in enumerate(runs):
        fold_of[run] = number % FOLDS
    return [np.flatnonzero(fold_of[group_of] == fold) for fold in np.unique(fold_of)]
