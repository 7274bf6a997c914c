"""A folder of class folders, or of train, validation and test folders with those inside."""

from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from builder.data.sources.archives import ENDINGS
from builder.data.sources.class_in_name import known_classes_in_names
from builder.data.sources.companions import picture_folders, without_companions
from builder.data.sources.folds import fold_parts
from builder.data.sources.listing import PART_NAMES, Listing, class_name, joined, left_out, listing_of, numbered
from builder.data.sources.names import FOLD_FOLDER, says_companions, says_to_predict, says_unlabelled
from builder.data.sources.reader import Layout, Source
from builder.data.sources.split_folders import class_level, picture_level, split_folders, unwrapped
from builder.data.sources.walking import Folder
from builder.errors import InputError
from builder.support.findings import Finding, some
from builder.support.wording import argument, setting

NAME = "class-folders"
PATTERN_HINT = "say where in the path the class is with data.pattern, as in '{split}/*_{label}'"
ONE_CLASS = ". One class, as for anomaly detection, cannot train a classifier"
NEED_CLASSES = f"need class folders inside them, or a label file; or {PATTERN_HINT}"


class Place(NamedTuple):
    """A folder whose files all have one split and one class."""

    part: str
    label: str
    path: Path


def read_places(source: Source, places: list[Place]) -> Listing:
    walker = source.walker()
    walker.claim(place.path for place in places if not place.path.is_symlink())
    allowed: set[Path] = set()  # a class folder may itself be a link to another
    for parent in dict.fromkeys(place.path.parent for place in places):
        allowed.update(walker.entries(parent)[0])
    places = [place for place in places if place.path in allowed]
    walker.claim(place.path for place in places)
    files: list[str] = []
    parts, labels, companions = [], [], []
    for part, label, path in places:
        found, beside = without_companions(str(path), list(walker.files_under(path)))
        companions += beside
        files += found
        parts += [part] * len(found)
        labels += [label] * len(found)
    listing = Listing(source.path, files, parts, *numbered(labels, (place.label for place in places)))
    listing.findings += left_out("masks, annotations or thumbnails", companions)
    if links := walker.skipped_links:
        message = f"Passed over {len(links):,} links that lead back into the data"
        listing.findings.append(Finding.about("passed_over", message, links))
    return listing


def class_places(level: Folder, part: str) -> list[Place]:
    """Folders with no pictures are kept, to be reported once their files prove unreadable."""
    kept = set(picture_folders(level))
    folders = [child for child in level.folders if child in kept or not child.holds_pictures]
    return [Place(part, class_name(child.name), child.path) for child in folders]


def _read(source: Source) -> Listing:
    listing = _read_splits(source)
    if not listing.files:
        offers = [file for file in source.folder.files if file.lower().endswith((".csv", *ENDINGS))]
        hint = f"make one for each class, as in {source.path / 'cat'}"
        if source.folder.holds_pictures:
            hint += f", or {PATTERN_HINT}"
        if offers:
            hint = f"did you mean {argument('data', offers[0])}?"
        raise InputError(f"{source.path}: has no class folders with images in them; {hint}")
    return listing


def _read_splits(source: Source) -> Listing:
    root = unwrapped(source.folder)
    splits = split_folders(root)
    is_requested = source.config.data.layout == NAME
    others = [child for child in picture_folders(root) if child not in splits and not says_to_predict(child.name)]
    if len(splits) == 1 and others:
        if not is_requested:
            raise _split_or_class(next(iter(splits)), others[0].all_pictures()[0])
        splits = {}
    if not splits:
        return _read_classes(source, root)
    places: list[Place] = []
    labelled: dict[Folder, str] = {}
    flat: dict[Folder, str] = {}
    for folder, part in sorted(splits.items(), key=lambda split: split[1] != "train"):
        if level := class_level(folder, {place.label for place in places}):
            places += class_places(level, part)
            labelled[folder] = part
        else:
            flat[folder] = part
    if not labelled or ("train" in flat.values() and "train" not in labelled.values()):
        message = f"{some([folder.name for folder in flat])} {NEED_CLASSES}"
        raise InputError(f"{root.path}: {message}{ONE_CLASS if labelled else ''}")
    _require_one_of_each(root, labelled)
    listings = [read_places(source, sorted(places, key=lambda place: place.path))]
    for folder, part in flat.items():
        if labels := known_classes_in_names(picture_level(folder), set(listings[0].classes)):
            listings.append(listing_of(source.path, list(labels), [part] * len(labels), list(labels.values())))
        else:
            listings[0].findings += left_out("images in a split that has no labels", folder.all_pictures())
    return joined(source.path, listings)


def _read_classes(source: Source, root: Folder) -> Listing:
    children = picture_folders(root)
    if len(children) > 1 and all(child.name.lower() in PART_NAMES for child in children):
        raise InputError(f"{root.path}: {some([child.name for child in children])} {NEED_CLASSES}")
    places = class_places(root, "train")
    dropped = [child for child in root.folders if child.holds_pictures and child not in children]
    paired = [child for child in dropped if says_companions(child.name) and not says_unlabelled(child.name)]
    if len(children) == 1 and paired:
        if source.config.data.layout != NAME:
            raise InputError(
                f"{paired[0].path}: could be a class, or belong to the images of the same names in {children[0].name}; "
                f"if it is a class, add {setting('data.layout', NAME)}, and if not, add a label file"
            )
        places += [Place("train", class_name(child.name), child.path) for child in paired]
    return read_places(source, places)


def _require_one_of_each(root: Folder, splits: dict[Folder, str]) -> None:
    for one, other in combinations(splits, 2):
        if splits[one] == splits[other]:
            raise InputError(f"{root.path}: both {one.name} and {other.name} name the same split; keep one")


def _split_or_class(folder: Folder, picture: str) -> InputError:
    return InputError(
        f"{folder.path}: could be a split or a class, as there are images beside it, such as {picture}; "
        f"if it is a split, give it as {argument('data')}, and if it is a class, add {setting('data.layout', NAME)}"
    )


def _read_folds(source: Source) -> Listing | None:
    folds = picture_folders(unwrapped(source.folder))
    if len(folds) < 2 or not all(FOLD_FOLDER.fullmatch(fold.name) for fold in folds):
        return None
    if split_folders(folds[0]):
        raise InputError(
            f"{source.path}: each fold has its own splits; give one, as in {argument('data', folds[0].path)}"
        )
    levels = {fold.name: level for fold in folds if (level := class_level(fold))}
    if len(levels) < len(folds):
        return None
    listing = read_places(source, [place for name, level in levels.items() for place in class_places(level, name)])
    listing.parts, finding = fold_parts(["train"] * len(listing.files), listing.parts, source.config.data)
    listing.findings.append(finding)
    return listing


LAYOUT = Layout(NAME, "a folder for each class", _read)
FOLDS = Layout("fold-folders", "a folder for each fold, with the classes inside", _read_folds, overrules=NAME)
