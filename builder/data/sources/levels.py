"""Holds a reading against the paths: a folder level or a part of the names that it ignores counts against it.

The other readings are then patterns, with each such level as the label, as the group, or as neither.
"""

import os
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple

from builder.data.sources.listing import PART_NAMES, Listing, class_name, listing_of, ordered_classes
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
from builder.data.sources.patterns import KEY, TOKEN, fields_of
from builder.data.sources.walking import Folder, is_picture, stem
from builder.support.findings import Finding, some
from builder.support.wording import plural, setting

SLOT = "\0"  # in a pattern, where a name could be the label or the group
SPLIT = "{split}"
DIGIT = re.compile(r"\d")
SEPARATOR = re.compile(r"([\W_]+)")
FEWEST_GROUPS = 3  # one for each split
MANY_GROUPS = 10
MOST_LEVELS = 4
MOST_PATTERNS = 6  # in one offer


class Leaf(NamedTuple):
    """Pictures whose paths say the same, and that the reading gives one label, split and group."""

    folders: tuple[str, ...]
    label: str
    part: str
    group: str


class Shape(NamedTuple):
    """A path as a pattern with slots, and the name that it has in each."""

    template: str
    names: tuple[str, ...]


ANY_FILE = Shape("*", ())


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
        self._roles = _roles({leaf.folders for leaf in self.files})

    def _with_roles(self, leaf: Leaf) -> list[tuple[str, str]]:
        return [(name, self._roles[len(leaf.folders), depth]) for depth, name in enumerate(leaf.folders)]

    def ignored(self, leaf: Leaf) -> tuple[str, ...]:
        """The folders of this path that the reading makes no use of."""
        names = []
        for name, role in self._with_roles(leaf):
            if role == SLOT or (role == SPLIT and leaf.part not in part_meanings(name) and name != leaf.label):
                names.append(name)
        if set(names) == {leaf.label}:  # cat/cat/ is only doubled
            return ()
        if leaf.label in names:
            names.remove(leaf.label)
        return tuple(name for name in names if not _is_group(name, leaf))

    def examples(self) -> dict[Shape, str]:
        return {self.shape(leaf): files[0] for leaf, files in self.files.items()}

    def shape(self, leaf: Leaf, file_name: Shape = ANY_FILE) -> Shape:
        pieces: list[str] = []
        for name, role in self._with_roles(leaf):
            if role == SPLIT:  # the innermost counts, as train.zip may hold train/ and test/
                pieces = ["*" if piece == SPLIT else piece for piece in pieces]
            pieces.append(role or ("*" if TOKEN.search(name) else re.sub(r"\d+", "#", name)))
        names = [name for name, role in self._with_roles(leaf) if role == SLOT]
        return Shape("/".join([*pieces, file_name.template]), (*names, *file_name.names))


def _roles(paths: set[tuple[str, ...]]) -> dict[tuple[int, int], str]:
    """Of each level, by the length of the path and the depth in it. A level that says nothing has the role ""."""
    children, parents = defaultdict(set), defaultdict(set)
    for path in paths:
        for depth, name in enumerate(path):
            children[path[:depth]].add(name)
            parents[len(path), depth].add(path[:depth])
    in_every_path = set.intersection(*map(set, paths)) if paths else set()
    roles = {}
    for level, above in parents.items():
        names = set().union(*(children[parent] for parent in above))  # all count: beside `bus`, `train` is no split
        if len(names) == 1 and names <= in_every_path:
            roles[level] = ""
        elif any(map(part_meanings, names)) and all(part_meanings(name) or says_to_predict(name) for name in names):
            roles[level] = SPLIT
        elif all(map(FOLD_FOLDER.fullmatch, names)):
            roles[level] = "{fold}"
        else:
            roles[level] = "" if all(map(says_only_pictures, names)) else SLOT
    return roles


def _is_group(name: str, leaf: Leaf) -> bool:
    return bool(leaf.group) and any(piece and piece in name for piece in leaf.group.split("/"))


def doubt_about(tree: Tree, *, reads_names: bool) -> Doubt | None:
    return _doubt_about_names(tree) if reads_names else _doubt_about_folders(tree)


def _doubt_about_folders(tree: Tree) -> Doubt | None:
    inside: dict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
    for leaf, files in tree.files.items():
        inside[leaf.label][tree.ignored(leaf)] += len(files)
    kinds = {names for counts in inside.values() for names in counts if names}
    # As where each patient has one diagnosis. In cat/cat_photos, the second name only repeats the first.
    says_more = [
        label.lower() not in "/".join(names).lower() or label.isdigit() for label in inside for names in inside[label]
    ]
    is_other_division = all(() not in counts for counts in inside.values()) and len(kinds) > 1 and any(says_more)
    has_class_or_split = any(name in inside or part_meanings(name) for names in kinds for name in names)
    ignored = some(ordered_classes(map("/".join, kinds)))
    if any(map(_is_divided, inside.values())) or is_other_division or has_class_or_split:
        offers, is_settled = _other_readings(tree, tree.examples())
        # A subject may well be what is sought, as in face recognition. A patient is not.
        are_patients = all("patient" in words(label) for label in inside)
        return Doubt(
            f"with {some(ordered_classes(inside))} as the classes, the folders {ignored} would mean nothing",
            offers,
            is_settled and (are_patients or set(offers[0].classes) == inside.keys()),
        )
    if _may_be_groups(set(inside)) and any(map(_have_several_words, tree.files.values())):
        return _doubt_about_names(tree, words_only=True)
    return None


def all_readings(root: Folder) -> list[Offer]:
    """For folders that no layout can read."""
    pictures = root.all_pictures()
    tree = Tree(root, listing_of(root.path, pictures, [""] * len(pictures), [""] * len(pictures)))
    offers = _other_readings(tree, tree.examples())[0] if pictures else []
    return offers or (_doubt_about_names(tree) or Doubt("")).offers


def ignored_folders(tree: Tree) -> list[Finding]:
    """Those that raise no doubt, or where the user chose the layout."""
    paths = ordered_classes("/".join(leaf.folders) for leaf in tree.files if tree.ignored(leaf))
    return [Finding.about("reading", "Took no meaning from the names of these subfolders", paths)] if paths else []


def _is_divided(counts: Counter[tuple[str, ...]]) -> bool:
    """Of a class, by what the reading ignores in its paths. A few pictures in a subfolder do not divide it."""
    return len(counts.keys() - {()}) > 1 and 2 * counts[()] < counts.total()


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
    return all(DIGIT.search(name) for name in names) and len({tuple(words(name)) for name in names}) < 3


def _doubt_about_names(tree: Tree, *, words_only: bool = False) -> Doubt | None:
    """A piece of the file names that divides a class, as the 1 and 2 of `Class 1-7` and `Class 2-7` do."""
    leaves = {file: leaf for leaf, files in tree.files.items() for file in files}
    pieces = {file: SEPARATOR.split(class_name(stem(file))) for file in leaves}
    in_all = Counter(item for own in pieces.values() for item in enumerate(own))
    in_class = Counter((leaves[file].label, item) for file, own in pieces.items() for item in enumerate(own))
    not_splits = {index for index, piece in in_all if piece.lower() not in PART_NAMES}
    has_splits = len({leaf.part for leaf in tree.files}) > 1
    sizes = Counter(leaf.label for leaf in leaves.values())
    shapes: dict[tuple[Leaf, Shape], str] = {}
    divisions: dict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
    for file, leaf in leaves.items():
        counter = max((index for index, piece in enumerate(pieces[file]) if DIGIT.search(piece)), default=-1)
        template, names, dividing = [], [], []
        for index, piece in enumerate(pieces[file]):
            count = in_class[leaf.label, (index, piece)]
            # Each class may count from 1, so a number is common only if it is so within its class.
            is_common = (count if piece.isdigit() else in_all[index, piece]) >= FEWEST_IN_A_CLASS
            is_used = piece.lower() in NOT_CLASSES or _is_group(piece, leaf) or (words_only and not piece.isalpha())
            if index % 2 or not piece:
                template.append("*" if TOKEN.search(piece) else piece)
            elif index not in not_splits:
                template.append("*" if has_splits else SPLIT)
                dividing += [] if has_splits else [piece]
            elif index == counter or is_used or not is_common:
                template.append("#" if piece.isdigit() else "*")
            else:
                template.append(SLOT)
                names.append(piece)
                dividing += [piece] * (count < sizes[leaf.label])
        shapes[leaf, Shape("".join(template), tuple(names))] = file
        divisions[leaf.label][tuple(dividing)] += 1
    for label, counts in divisions.items():
        if _is_divided(counts):
            ignored = some(ordered_classes(name for names in counts for name in names))
            reason = f"with {label} as one class, the {ignored} in its files' names would mean nothing"
            return Doubt(reason, _other_readings(tree, {tree.shape(*key): file for key, file in shapes.items()})[0])
    return None


def _other_readings(tree: Tree, examples: dict[Shape, str]) -> tuple[list[Offer], bool]:
    """The likeliest first, and whether the names leave only one level that could be the label."""
    paths = list(map(tree.root.relative, examples.values()))
    depths = {len(shape.names) for shape in examples}
    # Where paths differ in depth, the last level is one more that could be meant.
    levels = list(range(min(*depths, MOST_LEVELS))) + ([-1] if len(depths) > 1 else [])
    values = {level: {shape.names[level] for shape in examples if shape.names} for level in levels}
    levels = [level for level in levels if len(values[level]) > 1]
    are_codes = {level: _are_codes(values[level]) for level in levels}
    grouping = [level for level in levels if all(map(says_group, values[level]))]
    labelling = [level for level in levels if level not in grouping] or levels
    labelling.sort(key=lambda level: len(values[level]) if are_codes[level] else -abs(level))
    groups = grouping[:1] or [level for level in levels if len(values[level]) >= FEWEST_GROUPS]
    groups.sort(key=lambda level: (not are_codes[level], -len(values[level])))
    choices = []
    for label, group in product(labelling, [*groups, None]):
        # Codes for classes, and a few words for groups, is the wrong way round.
        is_reversed = (
            group in values and are_codes[label] > are_codes[group] and len(values[label]) > len(values[group])
        )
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


def _pattern(shape: Shape, label: int | None, group: int | None) -> str:
    roles = ["*"] * len(shape.names)
    for level, role in ((group, "{group}"), (label, "{label}")):
        if roles and level is not None:
            roles[level] = role
    return re.sub(SLOT, lambda _: roles.pop(0), shape.template)


def _offer(patterns: set[str], paths: list[str]) -> Offer | None:
    """Nothing is offered unless it labels all these paths."""
    if len(patterns) > MOST_PATTERNS:
        return None
    longest_first = tuple(sorted(patterns, key=lambda pattern: (-len(pattern), pattern)))
    rows = [fields_of(path, longest_first) or {} for path in paths]
    classes = ordered_classes(row.get("label", "") for row in rows)
    groups = ordered_classes(row["group"] for row in rows if "group" in row)
    return Offer(longest_first, classes, groups) if len(classes) > 1 and "" not in classes else None


def group_folders(tree: Tree) -> tuple[str, ...]:
    """For a label file whose images lie in folders of patients, a pattern that keeps each in one split."""
    shapes = {tree.shape(leaf) for leaf in tree.files}
    labels = {leaf.label for leaf in tree.files}
    has_own_splits = any(leaf.part != "train" for leaf in tree.files)
    if len({shape.template for shape in shapes}) == 1:
        for level, names in enumerate(map(set, zip(*(shape.names for shape in shapes), strict=True))):
            are_many_codes = _are_codes(names) and len(names) >= max(MANY_GROUPS, len(labels) + 1)
            are_groups = all(map(says_group, names)) or (are_many_codes and not has_own_splits)
            if are_groups and names.isdisjoint(labels) and len(names) >= FEWEST_GROUPS:
                return (re.sub(r"\{(split|fold)\}", "*", _pattern(shapes.pop(), None, level)),)
    return ()
