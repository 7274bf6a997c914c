"""What each folder level of a reading is: a split, a fold, a mere wrapper, or a name that means something."""

import os
import re
from collections import defaultdict
from typing import NamedTuple

from builder.data.sources.listing import Listing, class_name, ordered_classes
from builder.data.sources.names import FOLD_FOLDER, part_meanings, says_only_pictures, says_to_predict
from builder.data.sources.patterns import TOKEN
from builder.data.sources.walking import Folder, is_picture
from builder.support.findings import Finding

SLOT = "\0"  # in a pattern, where a name could be the label or the group
SPLIT = "{split}"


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
        return tuple(name for name in names if not is_group(name, leaf))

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


def is_group(name: str, leaf: Leaf) -> bool:
    return bool(leaf.group) and any(piece and piece in name for piece in leaf.group.split("/"))


def ignored_folders(tree: Tree) -> list[Finding]:
    """Those that raise no doubt, or where the user chose the layout."""
    paths = ordered_classes("/".join(leaf.folders) for leaf in tree.files if tree.ignored(leaf))
    return [Finding.about("reading", "Took no meaning from the names of these subfolders", paths)] if paths else []
