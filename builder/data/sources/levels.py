"""Holds a reading against the paths: a folder level or a part of the names that it ignores counts against it.

The other readings are then patterns, with each such level as the label, as the group, or as neither.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

from builder.data.sources.listing import Listing, class_name, ordered_classes
from builder.data.sources.names import (
    FEWEST_IN_A_CLASS,
    FOLD_FOLDER,
    NOT_CLASSES,
    part_meanings,
    says_group,
    says_only_pictures,
    says_to_predict,
    words,
)
from builder.data.sources.patterns import TOKEN, fields_of
from builder.data.sources.walking import Folder, is_picture, stem
from builder.support.findings import some
from builder.support.wording import plural

SEPARATOR = re.compile(r"([\W_]+)")
FEWEST_GROUPS = 3  # one for each split
MOST_LEVELS = 4
MOST_PATTERNS = 6  # in one offer


class Leaf(NamedTuple):
    """Pictures whose paths say the same, and that the reading gives one label, split and group."""

    folders: tuple[str, ...]
    label: str
    part: str
    group: str


class Shape(NamedTuple):
    """A path as a pattern, with NUL in place of each name that could be a label or a group."""

    template: str
    names: tuple[str, ...]


@dataclass
class Offer:
    patterns: tuple[str, ...]
    classes: tuple[str, ...]
    groups: tuple[str, ...]

    def __str__(self) -> str:
        grouping = f"{plural(len(self.groups), 'group')} ({some(self.groups)})" if self.groups else "no groups"
        return f"the classes {some(self.classes)}, and {grouping}"


@dataclass
class Doubt:
    reason: str
    offers: list[Offer] = field(default_factory=list)  # the likeliest first
    is_settled: bool = False  # the names themselves say that the first is meant


class Tree:
    """The folders that a listing's pictures lie in."""

    def __init__(self, root: Folder, listing: Listing) -> None:
        self.files: dict[Leaf, list[str]] = defaultdict(list)
        by_folder = defaultdict(list)
        targets = listing.targets.tolist() if listing.targets.ndim == 1 else [0] * len(listing.files)
        groups = listing.groups or [""] * len(targets)
        for file, target, part, group in zip(listing.files, targets, listing.parts, groups, strict=True):
            by_folder[file.rpartition(os.sep)[0], target, part, group].append(file)
        for (_, target, part, group), files in by_folder.items():
            if pictures := files if is_picture(files[0]) else list(filter(is_picture, files)):
                folders = tuple(map(class_name, root.relative(pictures[0]).split("/")[:-1]))
                self.files[Leaf(folders, listing.classes[target], part, group)] += pictures
        self.root = root
        self._siblings = defaultdict(set)
        for leaf in self.files:
            for depth, name in enumerate(leaf.folders):
                self._siblings[leaf.folders[:depth]].add(name)
        in_every_path = set.intersection(*(set(leaf.folders) for leaf in self.files)) if self.files else set()
        self.splits = self._all_are(lambda name: part_meanings(name) or says_to_predict(name))
        self.folds = self._all_are(FOLD_FOLDER.fullmatch)
        self.silent = self._all_are(lambda name: says_only_pictures(name) or name in in_every_path)

    def _all_are(self, test: Callable[[str], object]) -> set[str]:
        """The names that pass, and are never beside one that fails. Beside `bus`, `train` is no split."""
        passing: set[str] = set()
        failing: set[str] = set()
        for names in self._siblings.values():
            (passing if all(map(test, names)) else failing).update(names)
        return passing - failing

    def ignored(self, leaf: Leaf) -> tuple[str, ...]:
        """The folders of this path that the reading makes no use of."""
        unused = [name for name in leaf.folders if name not in self.silent and name not in self.folds]
        if leaf.label in unused:
            unused.remove(leaf.label)
        return tuple(name for name in unused if leaf.part not in part_meanings(name) and not _is_group(name, leaf))

    def shape(self, leaf: Leaf, file_name: Shape = Shape("*", ())) -> Shape:  # noqa: B008 (it is immutable)
        pieces, names = [], []
        for name in leaf.folders:
            if name in self.splits and part_meanings(name) and not self._wraps_all(name):
                pieces = ["*" if piece == "{split}" else piece for piece in pieces] + ["{split}"]
            elif name in self.folds:
                pieces.append("{fold}")
            elif name in self.silent or name in self.splits:
                pieces.append("*" if TOKEN.search(name) else re.sub(r"\d+", "#", name))
            else:
                pieces.append("\0")
                names.append(name)
        return Shape("/".join([*pieces, file_name.template]), (*names, *file_name.names))

    def _wraps_all(self, name: str) -> bool:
        return name in self.silent and len({part_meanings(other) for other in self.splits} - {()}) == 1


def _is_group(name: str, leaf: Leaf) -> bool:
    return bool(leaf.group) and any(piece and piece in name for piece in leaf.group.split("/"))


def doubt_about_folders(tree: Tree) -> Doubt | None:
    """For a reading that takes its classes from folders."""
    inside: dict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
    for leaf, files in tree.files.items():
        inside[leaf.label][tree.ignored(leaf)] += len(files)
    kinds = {names for counts in inside.values() for names in counts if names}
    # A class with most pictures directly in it may have a few more in a subfolder.
    merged = [label for label, counts in inside.items() if len(counts.keys() - {()}) > 1 and _mostly_below(counts)]
    is_other_division = all(() not in counts for counts in inside.values()) and 1 < len(kinds) < len(inside)
    is_telling = any(name in inside or name in tree.splits for names in kinds for name in names)
    if merged or is_other_division or is_telling:
        names = ordered_classes({"/".join(names) for names in (inside[merged[0]] if merged else kinds) if names})
        reason = f"with {some(ordered_classes(inside))} as the classes, the folders {some(names)} would mean nothing"
        doubt = _doubt(tree, reason, {files[0]: tree.shape(leaf) for leaf, files in tree.files.items()})
        # A subject may well be what is sought, as in face recognition. A patient is not.
        are_patients = all("patient" in words(label) for label in inside)
        doubt.is_settled = doubt.is_settled and (are_patients or set(doubt.offers[0].classes) == inside.keys())
        return doubt
    if _may_be_groups(set(inside)) and any(map(_have_several_words, tree.files.values())):
        return doubt_about_names(tree, words_only=True)
    return None


def _may_be_groups(names: set[str]) -> bool:
    is_numbering = all(name.isdecimal() and int(name) <= len(names) for name in names)
    says_class = any({"class", "label", "grade"}.intersection(words(name)) for name in names)
    return len(names) >= FEWEST_GROUPS and _are_codes(names) and not is_numbering and not says_class


def _have_several_words(files: list[str]) -> bool:
    return len(set(re.findall(r"[^\W\d_]+", " ".join(map(stem, files))))) > 1


def _mostly_below(counts: Counter[tuple[str, ...]]) -> bool:
    return 2 * counts[()] < counts.total()


def _are_codes(names: set[str]) -> bool:
    """As patients have them. Classes may too."""
    return all(re.search(r"\d", name) for name in names) and len({tuple(words(name)) for name in names}) < 3


def doubt_about_names(tree: Tree, *, words_only: bool = False) -> Doubt | None:
    """A piece of the file names that divides a class, as the 1 and 2 of `Class 1-7` and `Class 2-7` do."""
    leaves = {file: leaf for leaf, files in tree.files.items() for file in files}
    pieces = {file: SEPARATOR.split(class_name(stem(file))) for file in leaves}
    counts = Counter((leaves[file].label, *item) for file in leaves for item in enumerate(pieces[file]))
    sizes = Counter(leaf.label for leaf in leaves.values())
    shapes, kinds = {}, defaultdict(Counter[tuple[str, ...]])
    for file, leaf in leaves.items():
        own = pieces[file]
        counter = max((index for index, piece in enumerate(own) if re.search(r"\d", piece)), default=-1)
        template, names, dividing = [], [], []
        for index, piece in enumerate(own):
            count = counts[leaf.label, index, piece]
            says_nothing = (
                piece.lower() in NOT_CLASSES or _is_group(piece, leaf) or (words_only and not piece.isalpha())
            )
            if index % 2 or not piece:
                template.append(TOKEN.sub("*", piece))
            elif index == counter or count < FEWEST_IN_A_CLASS or says_nothing:
                template.append("#" if piece.isdigit() else "*")
            else:
                template.append("\0")
                names.append(piece)
                dividing += [piece] * (count < sizes[leaf.label])
        shapes[file] = tree.shape(leaf, Shape("".join(template), tuple(names)))
        kinds[leaf.label][tuple(dividing)] += 1
    for label, found in kinds.items():
        if len(found.keys() - {()}) > 1 and _mostly_below(found):
            ignored = some(ordered_classes({name for names in found for name in names}))
            reason = f"with {label} as one class, the {ignored} in its files' names would mean nothing"
            return Doubt(reason, _doubt(tree, reason, shapes).offers)
    return None


def _doubt(tree: Tree, reason: str, shapes: dict[str, Shape]) -> Doubt:
    """`shapes` has a picture of each kind."""
    distinct = {shape: tree.root.relative(file) for file, shape in shapes.items()}
    depths = {len(shape.names) for shape in distinct}
    # Where paths differ in depth, levels are counted from either end.
    levels = list(range(min(*depths, MOST_LEVELS))) + ([-1] if len(depths) > 1 else [])
    values = {level: {shape.names[level] for shape in distinct if shape.names} for level in levels}
    levels = [level for level in levels if len(values[level]) > 1]
    grouping = [level for level in levels if all(map(says_group, values[level]))]
    labelling = [level for level in levels if level not in grouping] or levels
    labelling.sort(key=lambda level: len(values[level]) if _are_codes(values[level]) else -abs(level))
    groups = grouping[:1] or sorted(levels, key=lambda level: (not _are_codes(values[level]), -len(values[level])))
    doubt = Doubt(reason)
    for label, group in product(labelling, [*groups, None]):
        patterns = tuple(sorted({_pattern(shape, label, group) for shape in distinct}, reverse=True))
        if group is not None and (group == label or (len(values[group]) < FEWEST_GROUPS and not grouping)):
            continue
        doubt.offers += _offers(patterns, list(distinct.values()))
    is_uniform = len(depths) == 1 and bool(doubt.offers)
    doubt.is_settled = is_uniform and len(labelling) == 1
    if len(levels) > 1 and not doubt.is_settled:  # as for apple/ripe, or Class 1
        together = {re.sub("\0([^/]*\0)?", "{label}", shape.template) for shape in distinct}
        doubt.offers += _offers(tuple(sorted(together, reverse=True)), list(distinct.values()))
    doubt.offers = list({str(offer): offer for offer in reversed(doubt.offers)}.values())[::-1]
    return doubt


def _pattern(shape: Shape, label: int, group: int | None) -> str:
    roles = ["*"] * len(shape.names)
    if roles:
        if group is not None:
            roles[group] = "{group}"
        roles[label] = "{label}"
    return re.sub("\0", lambda _: roles.pop(0), shape.template)


def _offers(patterns: tuple[str, ...], paths: list[str]) -> Iterator[Offer]:
    """Nothing is offered unless it labels every picture."""
    if len(patterns) <= MOST_PATTERNS:
        rows = [fields_of(path, patterns) or {} for path in paths]
        classes = ordered_classes({row.get("label", "") for row in rows})
        if len(classes) > 1 and "" not in classes:
            yield Offer(patterns, classes, ordered_classes({row["group"] for row in rows if "group" in row}))


def group_folders(tree: Tree) -> tuple[str, ...]:
    """For a label file whose images lie in folders of patients, a pattern that keeps each in one split."""
    shapes = {tree.shape(leaf) for leaf in tree.files}
    if len({shape.template for shape in shapes}) == 1:
        labels = {leaf.label for leaf in tree.files}
        for level, names in enumerate(map(set, zip(*(shape.names for shape in shapes), strict=True))):
            are_many = _are_codes(names) and len(names) >= max(10, len(labels) + 1)
            if names.isdisjoint(labels) and len(names) >= FEWEST_GROUPS and (are_many or all(map(says_group, names))):
                template = re.sub(r"\{\w+\}", "*", _pattern(next(iter(shapes)), level, None).replace("{label}", "\0"))
                return (template.replace("\0", "{group}"),)
    return ()
