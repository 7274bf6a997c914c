"""Patterns for a tree, with each of its levels as the label, as the group, or as neither."""

import re
from dataclasses import dataclass, replace
from itertools import product

from builder.data.sources.levels import SLOT, Shape, Tree
from builder.data.sources.listing import DIGIT, ordered_classes
from builder.data.sources.names import DATE, are_codes, says_group
from builder.data.sources.patterns import KEY, fields_of
from builder.support.findings import some
from builder.support.wording import plural, setting

FEWEST_GROUPS = 3  # one for each split
MANY_GROUPS = 10
MOST_LEVELS = 4
MOST_PATTERNS = 6  # in one offer


@dataclass
class Offer:
    patterns: tuple[str, ...]
    classes: tuple[str, ...]
    groups: tuple[str, ...]
    remark: str = ""

    def __str__(self) -> str:
        grouping = f"{plural(len(self.groups), 'group')} ({some(self.groups)})" if self.groups else "no groups"
        value = self.patterns[0] if len(self.patterns) == 1 else list(self.patterns)
        return f"  the classes {some(self.classes)}, in {grouping}{self.remark}, with {setting(KEY, value)}"


def other_readings(tree: Tree, examples: dict[Shape, str]) -> tuple[list[Offer], bool]:
    """The likeliest first, and whether the names leave only one level that could be the label."""
    paths = list(map(tree.root.relative, examples.values()))
    depths = {len(shape.names) for shape in examples}
    # Where paths differ in depth, the last level is one more that could be meant.
    levels = list(range(min(*depths, MOST_LEVELS))) + ([-1] if len(depths) > 1 else [])
    values = {level: {shape.names[level] for shape in examples if shape.names} for level in levels}
    sizes = {level: len(values[level]) for level in levels}
    levels = [level for level in levels if sizes[level] > 1]
    has_codes = {level: are_codes(values[level]) for level in levels}
    grouping = [level for level in levels if all(map(says_group, values[level]))]
    grouping += [level for level in levels if all(map(DATE.fullmatch, values[level]))]
    labelling = [level for level in levels if level not in grouping] or levels
    labelling.sort(key=lambda level: sizes[level] if all(map(DIGIT.search, values[level])) else -abs(level))
    groups = grouping[:1] or [level for level in levels if sizes[level] >= FEWEST_GROUPS]
    groups.sort(key=lambda level: (not has_codes[level], -sizes[level]))
    choices = []
    for label, group in product(labelling, [*groups, None]):
        # Codes for classes, and a few words for groups, is the wrong way round.
        is_reversed = group in values and has_codes[label] > has_codes[group] and sizes[label] > sizes[group]
        if group != label and (grouping or not is_reversed):
            choices.append({_pattern(shape, label, group) for shape in examples})
    is_settled = len(depths) == len(labelling) == 1
    if len(levels) == 2 and not is_settled:  # both, as for apple/ripe or Class 1
        both = {re.sub(f"{SLOT}([^/]*{SLOT})?", "{label}", shape.template) for shape in examples}
        choices.insert(0 if len(both) < len(depths) else len(choices), both)
    offers: dict[object, Offer] = {}
    for offer in filter(None, (_offer(patterns, paths) for patterns in choices)):
        offers.setdefault((offer.classes, offer.groups), offer)
    # The deeper paths may be no part of the data, as old/cat/ beside cat/ and dog/.
    shallow = {shape: path for shape, path in zip(examples, paths, strict=True) if len(shape.names) == 1}
    if len(depths) > 1 and (plain := _offer({_pattern(shape, 0, None) for shape in shallow}, list(shallow.values()))):
        offers["without"] = replace(plain, remark=" and without the other images")
    return list(offers.values()), is_settled and bool(offers)


def _offer(patterns: set[str], paths: list[str]) -> Offer | None:
    """Nothing is offered unless it labels all these paths."""
    if len(patterns) > MOST_PATTERNS:
        return None
    longest_first = tuple(sorted(patterns, key=lambda pattern: (-len(pattern), pattern)))
    rows = [fields_of(path, longest_first) or {} for path in paths]
    classes = ordered_classes(row.get("label", "") for row in rows)
    groups = ordered_classes(row["group"] for row in rows if "group" in row)
    return Offer(longest_first, classes, groups) if len(classes) > 1 and "" not in classes else None


def _pattern(shape: Shape, label: int | None, group: int | None) -> str:
    roles = ["*"] * len(shape.names)
    for level, role in ((group, "{group}"), (label, "{label}")):
        if roles and level is not None:
            roles[level] = role
    return re.sub(SLOT, lambda _: roles.pop(0), shape.template)


def group_folders(tree: Tree) -> tuple[str, ...]:
    """For a label file whose images lie in folders of patients, a pattern that keeps each in one split."""
    shapes = {tree.shape(leaf) for leaf in tree.files}
    labels = {leaf.label for leaf in tree.files}
    has_own_splits = any(leaf.part != "train" for leaf in tree.files)
    if len({shape.template for shape in shapes}) == 1:
        for level, names in enumerate(map(set, zip(*(shape.names for shape in shapes), strict=True))):
            are_many_codes = are_codes(names) and len(names) >= max(MANY_GROUPS, len(labels) + 1)
            are_groups = all(map(says_group, names)) or (are_many_codes and not has_own_splits)
            if are_groups and names.isdisjoint(labels) and len(names) >= FEWEST_GROUPS:
                return (re.sub(r"\{(split|fold)\}", "*", _pattern(shapes.pop(), None, level)),)
    return ()
