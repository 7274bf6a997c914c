"""`data.classes`: renames, merges and drops labels, and cuts numbers into classes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from builder.data.dataset import Array, Collection, Rows
from builder.data.sources.listing import Listing, class_name, ordered_classes
from builder.errors import suggest
from builder.spec import Config
from builder.spec.reading import NUMBER, SIGNS, comparisons
from builder.support.findings import Finding, some

KEY = "data.classes"
OTHERS = "*"


class Relabelled(NamedTuple):
    kept: Rows
    targets: Array  # of the rows that are kept
    classes: tuple[str, ...]
    findings: list[Finding]


def _rules(config: Config) -> list[tuple[str, str | None]]:
    """Each label or condition, with the class that it becomes, or None."""
    rules: list[tuple[str, str | None]] = []
    for name, labels in config.data.classes.items():
        rules += [(class_name(label), class_name(name)) for label in labels] if labels else [(class_name(name), None)]
    return rules


def cuts_numbers(config: Config) -> bool:
    return any(comparisons(selector) for selector, _ in _rules(config))


def is_named(label: str, config: Config) -> bool:
    return any(_selects(selector, label) for selector, _ in _rules(config))


def _selects(selector: str, label: str) -> bool:
    if selector == label or not NUMBER.fullmatch(label):
        return selector == label
    if NUMBER.fullmatch(selector):  # YAML and spreadsheets both turn 007 into 7
        return float(selector) == float(label)
    tests = comparisons(selector)
    return bool(tests) and all(SIGNS[sign](float(label), bound) for sign, bound in tests)


def _new_names(labels: Sequence[str], config: Config) -> list[str | None]:
    rules, is_cut = _rules(config), cuts_numbers(config)
    spelled_out: dict[str, list[str | None]] = {}
    for selector, name in rules:
        spelled_out.setdefault(selector, []).append(name)
    unspelled = [(selector, name) for selector, name in rules if selector not in labels or comparisons(selector)]
    new_names = []
    for label in labels:
        names = spelled_out.get(label) or [name for selector, name in unspelled if _selects(selector, label)]
        if not names and label not in config.data.classes:
            names = spelled_out.get(OTHERS, [])
        if len(set(names)) > 1:
            both = " and ".join(name or "dropped" for name in dict.fromkeys(names))
            raise config.error(KEY, f"the label {label} would be both {both}; give it to one")
        if not names and is_cut and label not in config.data.classes:
            raise config.error(KEY, f'no class takes the label {label}; add it, or drop the rest with "*": null')
        new_names.append(names[0] if names else label)
    return new_names


def _relabelled(targets: Array, labels: tuple[str, ...], config: Config) -> Relabelled:
    if config.task_kind.labels == "numbers":
        raise config.error(KEY, f"makes classes, and {config.task} has none; remove it, or change head.task")
    names = _new_names(labels, config)
    classes = ordered_classes({name for name in names if name})
    if not classes:
        require_known_labels(labels, config)
        raise config.error(KEY, f"drops every label; the data has {some(labels)}")
    numbers = {name: number for number, name in enumerate(classes)}
    positions = np.array([numbers[name] if name else -1 for name in names], np.int32)
    if targets.ndim == 1:
        kept = np.flatnonzero(positions[targets] >= 0)
        new_targets = positions[targets[kept]]
    else:  # an image that loses its tags stays, as one with none
        kept = np.arange(len(targets))
        new_targets = np.stack([targets[:, positions == number].max(axis=1) for number in numbers.values()], axis=1)
    findings = []
    if dropped := [label for label, name in zip(labels, names, strict=True) if not name]:
        message = f"Left out {len(targets) - len(kept):,} images, as {KEY} drops these labels"
        findings.append(Finding.about("passed_over", message, dropped))
    return Relabelled(kept, new_targets, classes, findings)


def relabelled_listing(listing: Listing, config: Config) -> Listing:
    """Files that are dropped are never decoded."""
    if not config.data.classes:
        return listing
    kept, targets, classes, findings = _relabelled(listing.targets, listing.classes, config)
    findings = listing.findings + findings
    return replace(listing.of_rows(kept), targets=targets, classes=classes, findings=findings, labels=listing.classes)


def relabelled_collection(collection: Collection, config: Config) -> Collection:
    """For arrays and public data sets, which have no listing."""
    if not config.data.classes:
        return collection
    kept, targets, classes, findings = _relabelled(collection.targets, collection.classes, config)
    whole = replace(collection, classes=classes, findings=(*collection.findings, *findings), labels=collection.classes)
    return replace(whole if len(kept) == len(collection.targets) else whole.of_rows(kept), targets=targets)


def require_known_labels(labels: Sequence[str], config: Config) -> None:
    """For training. Images that are only scored need not have every label."""
    for selector, name in _rules(config):
        if selector != OTHERS and selector not in labels and not any(_selects(selector, label) for label in labels):
            hint = suggest(selector, labels) if len(labels) <= 20 else f"the labels are {some(labels)}"
            if name in labels and name != selector:
                hint = f"to rename '{name}', the new name comes first: {{{selector}: {name}}}"
            elif all(map(NUMBER.fullmatch, labels)) and not NUMBER.fullmatch(selector):
                hint = f'the labels are {some(labels)}, and a range is written as ">= 1 and < 3"'
            raise config.error(KEY, f"no image has the label '{selector}'; {hint}")
