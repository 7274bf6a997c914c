"""Holds a reading against the paths: a folder level or a part of the names that it ignores counts against it."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import chain

from builder.data.sources.levels import SLOT, SPLIT, Leaf, Shape, Tree, is_group
from builder.data.sources.listing import DIGIT, PART_NAMES, class_name, listing_of, ordered_classes
from builder.data.sources.names import FEWEST_IN_A_CLASS, NOT_CLASSES, are_codes, part_meanings, says_origin, words
from builder.data.sources.offers import FEWEST_GROUPS, MANY_GROUPS, Offer, other_readings
from builder.data.sources.patterns import TOKEN
from builder.data.sources.walking import Folder, stem
from builder.support.findings import some

WORD = re.compile(r"[^\W\d_]+")
SEPARATOR = re.compile(r"([\W_]+|(?<=[^\W\d_]{3})(?=\d+$))")  # also between cat and 7 in cat7


@dataclass
class Doubt:
    reason: str
    offers: list[Offer] = field(default_factory=list)  # the likeliest first
    is_settled: bool = False  # the names themselves say that the first is meant


def doubt_about(tree: Tree, *, reads_names: bool) -> Doubt | None:
    if reads_names:
        return _doubt_about_names(tree)
    inside: dict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
    for leaf, files in tree.files.items():
        inside[leaf.label][tree.ignored(leaf)] += len(files)
    kinds = {names for counts in inside.values() for names in counts if names}
    # A few days or downloads are too few to hold out, and are no classes.
    are_origins = all(map(says_origin, chain(*kinds))) and min(map(len, inside.values()), default=0) < MANY_GROUPS
    # As where each patient has one diagnosis. In cat/cat_photos, the second name only repeats the first.
    says_more = [
        label.lower() not in "/".join(names).lower() or label.isdigit() for label in inside for names in inside[label]
    ]
    is_other_division = all(() not in counts for counts in inside.values()) and len(kinds) > 1 and any(says_more)
    has_class_or_split = any(name in inside or part_meanings(name) for names in kinds for name in names)
    ignored = some(ordered_classes(map("/".join, kinds)))
    if has_class_or_split or (not are_origins and (is_other_division or any(map(_is_divided, inside.values())))):
        offers, is_settled = other_readings(tree, tree.examples())
        # A subject may well be what is sought, as in face recognition. A patient is not.
        are_patients = all("patient" in words(label) for label in inside)
        return Doubt(
            f"with {some(ordered_classes(inside))} as the classes, the folders {ignored} would mean nothing",
            offers,
            is_settled and (are_patients or set(offers[0].classes) == inside.keys()),
        )
    doubt = _doubt_about_names(tree, shared) if len(shared := _words_across_codes(tree)) > 1 else None
    return doubt if doubt and doubt.offers else None


def all_readings(root: Folder) -> list[Offer]:
    """For folders that no layout can read."""
    pictures = root.all_pictures()
    tree = Tree(root, listing_of(root.path, pictures, [""] * len(pictures), [""] * len(pictures)))
    offers = other_readings(tree, tree.examples())[0] if pictures else []
    return offers or (_doubt_about_names(tree) or Doubt("")).offers


def _is_divided(counts: Counter[tuple[str, ...]]) -> bool:
    """Of a class, by what the reading ignores in its paths. A few pictures in a subfolder do not divide it."""
    return len(counts.keys() - {()}) > 1 and 2 * counts[()] < counts.total()


def _words_across_codes(tree: Tree) -> set[str]:
    """Where the classes are mere codes, as patients have: the words in some of the file names of several of them."""
    labels = {leaf.label for leaf in tree.files}
    if len(labels) < FEWEST_GROUPS or not are_codes(labels) or {"class", "label", "grade"} & {*words(min(labels))}:
        return set()
    names = [(leaf.label, " ".join(map(stem, files))) for leaf, files in tree.files.items()]
    found = [(label, word) for label, text in names for word in WORD.findall(text)]
    counts, total = Counter(word for _, word in found), sum(map(len, tree.files.values()))
    in_classes = Counter(word for _, word in set(found))
    return {word for word in counts if in_classes[word] > 1 and counts[word] != total}


def _doubt_about_names(tree: Tree, only_words: Collection[str] = ()) -> Doubt | None:
    """A piece of the file names that divides a class, as the 1 and 2 of `Class 1-7` and `Class 2-7` do.

    With `only_words`, no other piece counts, and these count even where each class has just one of them.
    """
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
            is_used = piece.lower() in NOT_CLASSES or is_group(piece, leaf) or (only_words and piece not in only_words)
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
                dividing += [piece] * (piece in only_words or count < sizes[leaf.label])
        shapes[leaf, Shape("".join(template), tuple(names))] = file
        divisions["" if only_words else leaf.label][tuple(dividing)] += 1
    for label, counts in divisions.items():
        if _is_divided(counts):
            ignored = some(ordered_classes(name for names in counts for name in names))
            reading = f"{label} as one class" if label else f"{some(ordered_classes(sizes))} as the classes"
            reason = f"with {reading}, the {ignored} in the files' names would mean nothing"
            return Doubt(reason, other_readings(tree, {tree.shape(*key): file for key, file in shapes.items()})[0])
    return None
