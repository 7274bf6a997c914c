"""Finds out how a folder, a label file or an archive is laid out, and lists it."""

import hashlib
import os
from dataclasses import replace
from pathlib import Path

from builder.data.sources import class_in_name, folders, label_folder, splits_in_classes
from builder.data.sources.archives import is_archive, unpacked
from builder.data.sources.classes import relabelled_listing
from builder.data.sources.doubts import Doubt, all_readings, doubt_about
from builder.data.sources.groups import group_by_path
from builder.data.sources.levels import Tree, ignored_folders
from builder.data.sources.listing import Listing, includes, left_out, numbered, renaming, require_one_spelling
from builder.data.sources.names import PICTURE_WORDS, says_companions, says_only_pictures, words
from builder.data.sources.offers import group_folders
from builder.data.sources.patterns import read_by_pattern, with_pattern
from builder.data.sources.reader import Layout, Source
from builder.data.sources.tables import TABLE_ENDINGS
from builder.data.sources.unread import unread_labels
from builder.data.sources.walking import Folder, Walker, folders_in, is_picture, stem
from builder.errors import InputError, suggest
from builder.spec import Config
from builder.spec.recipe import Data
from builder.support.findings import Finding, some, valid_text
from builder.support.wording import setting

LAYOUTS = (
    label_folder.LAYOUT,
    splits_in_classes.LAYOUT,
    folders.FOLDS,
    class_in_name.TEACHABLE_MACHINE,
    class_in_name.STARTS_NAME,
    class_in_name.ENDS_NAME,
    folders.LAYOUT,
)  # fmt: skip


def list_source(path: Path, config: Config) -> Listing:
    data, names = config.data, [layout.name for layout in LAYOUTS]
    if data.layout not in (None, *names):
        raise config.error("data.layout", f"there is no '{data.layout}'; {suggest(str(data.layout), names)}")
    source = Source(folder_of(path), config)
    if not path.is_file():
        listing = _list_folder(source)
    elif is_archive(path):
        listing = _list_archive(path, source)
    elif path.suffix.lower() in TABLE_ENDINGS:
        if data.layout not in (None, label_folder.LAYOUT.name):
            raise config.error("data.layout", f"{data.layout} is for a folder, and {path} is a label file")
        if data.has_labels_in_pattern:
            raise config.error("data.pattern", f"{{label}} is for a folder, and {path} is a label file")
        listing = _explained(source, label_folder.LAYOUT, label_folder.read_one(path, config))
    else:
        kinds = ", ".join(TABLE_ENDINGS)
        raise InputError(f"{path}: data is a folder, a zip or tar archive, or a label file ({kinds})")
    listing = relabelled_listing(listing, config)
    require_one_spelling(listing)
    listing.folder, listing.state = source.path, state_of(source.path, listing.label_files, data)
    return listing


def folder_of(source: Path) -> Path:
    """The folder that a source's files lie in."""
    if not source.is_file():
        return source
    return unpacked(source) if is_archive(source) else source.parent


def state_of(folder: Path, label_files: list[str], data: Data) -> str:
    """It changes with all that a listing follows from, but for the rules that make one."""
    state = hashlib.sha256(repr((data.columns, data.layout, data.group)).encode())
    if data.pattern or data.classes:
        state.update(repr((data.pattern, data.classes)).encode())
    for file in label_files:
        state.update(Path(file).read_bytes())
    if Path(data.source).parent != folder:  # a label file may lie among anything
        for inner in Folder(folder, Walker()).walk():
            state.update(os.fsencode("\0".join(file.removeprefix(str(folder)) for file in inner.files)))
    return state.hexdigest()


def _list_archive(archive: Path, source: Source) -> Listing:
    try:
        listing = _list_folder(source)
    except InputError as error:  # the user knows the archive, and not its place in the cache
        raise InputError(str(error).replace(str(source.path), str(archive))) from None
    listing.layout += ", in an archive"
    listing.archives[str(source.path)] = str(archive)
    return listing


def _list_folder(source: Source) -> Listing:
    data = source.config.data
    copies = [] if data.layout else source.leave_out_second_copies()
    if data.has_labels_in_pattern and source.config.task_kind.labels == "class":
        listing = read_by_pattern(source, data.pattern)
    else:
        layout, listing = _best_reading(source)
        if not data.layout and not layout.has_columns:
            _require_no_unread_labels(source, {layout: listing})
        listing = _explained(source, layout, replace(listing, layout=layout.description))
    listing.findings += left_out("images in a second copy of the data", copies) + _unused_files(source, listing)
    return listing


def _best_reading(source: Source) -> tuple[Layout, Listing]:
    readings, errors = {}, {}
    for layout in _allowed(source.config):
        try:
            if listing := layout.read(source):
                readings[layout] = listing
        except InputError as error:
            errors[layout] = error
    overruled = {layout.overrules for layout in (*readings, *errors)}
    readings = {layout: listing for layout, listing in readings.items() if layout.name not in overruled}
    for layout, problem in errors.items():
        # Class folders are tried on everything, so their failure matters only where nothing else applies.
        if layout is not folders.LAYOUT:
            offers = _offers(source, {key: listing for key, listing in readings.items() if _has_real_classes(listing)})
            raise _with_offers(problem, offers)
    if not readings:
        _require_no_unread_labels(source, {})
        if folders.LAYOUT in errors:
            raise _with_offers(errors[folders.LAYOUT], list(map(str, all_readings(source.folder))))
        raise _nothing_applies(source)
    layout = _only_reading(source, readings)
    return layout, readings[layout]


def _with_offers(problem: InputError, offers: list[str]) -> InputError:
    return InputError("\n".join([str(problem), "It can also be read as:", *offers])) if offers else problem


def _explained(source: Source, layout: Layout, listing: Listing) -> Listing:
    """The reading with its groups, or the pattern that explains more of the paths. In doubt, it is an error."""
    config = source.config
    patterns = config.data.pattern
    if layout.has_columns and not (patterns or config.data.group or listing.groups):
        patterns = group_folders(Tree(source.folder, listing))
    listing = with_pattern(source, listing, patterns) if patterns else group_by_path(listing, source.folder, config)
    if layout.has_columns:
        return listing
    tree = Tree(source.folder, listing)
    doubt = None if config.data.layout else doubt_about(tree, reads_names=layout.reads_names)
    if doubt is None:
        listing.findings += [] if layout.reads_names else ignored_folders(tree)
        return listing
    if not doubt.is_settled or patterns:
        heading = f"{source.path}: can be read in more than one way; {doubt.reason}. Choose one:"
        raise InputError("\n".join([heading, *_offers_for(layout, listing, doubt)]))
    return read_by_pattern(source, doubt.offers[0].patterns)


def _doubt(source: Source, layout: Layout, listing: Listing) -> Doubt | None:
    return None if layout.has_columns else doubt_about(Tree(source.folder, listing), reads_names=layout.reads_names)


def _require_no_unread_labels(source: Source, readings: dict[Layout, Listing]) -> None:
    readings = {layout: listing for layout, listing in readings.items() if _has_real_classes(listing)}
    reading = next(iter(readings.values()), None)
    if cause := unread_labels(source, reading, is_weak=all(layout.reads_names for layout in readings)):
        offers = _offers(source, readings)
        raise InputError("\n".join([cause, "Without it, the data can be read as:", *offers]) if offers else cause)


def _allowed(config: Config) -> list[Layout]:
    needs_columns = config.task_kind.labels != "class" or config.data.columns
    layouts = [layout for layout in LAYOUTS if layout.has_columns or not needs_columns]
    return [layout for layout in layouts if config.data.layout in (None, layout.name)]


def _nothing_applies(source: Source) -> InputError:
    config = source.config
    if config.task_kind.labels != "class":
        message = f"{config.task} needs a CSV file of labels, and {source.path} has only classes"
        return config.error("head.task", message)
    if config.data.columns:
        return config.error("data.columns", f"is for CSV files, and {source.path} is not one")
    return config.error("data.layout", f"{source.path} is not laid out as {config.data.layout}")


def _only_reading(source: Source, readings: dict[Layout, Listing]) -> Layout:
    """Readings that agree are one reading, and the one that says most stands for them."""
    if len(readings) == 1:
        return next(iter(readings))
    real = {
        layout: listing
        for layout, listing in readings.items()
        if (not listing.is_legend if layout.has_columns else _has_real_classes(listing))
    }
    readings = real or readings
    if {label_folder.LAYOUT, folders.LAYOUT} <= readings.keys():
        _name_numbered_classes(readings[label_folder.LAYOUT], readings[folders.LAYOUT])
    for layout, listing in readings.items():
        rivals = {key: other for key, other in readings.items() if key is not layout and not includes(listing, other)}
        if all(layout.has_columns and _outweighs(source, listing, *rival) for rival in rivals.items()):
            return layout
    heading = f"{source.path}: can be read in more than one way; choose one:"
    raise InputError("\n".join([heading, *_offers(source, readings)]))


def _name_numbered_classes(listing: Listing, by_folders: Listing) -> None:
    """Where a label file only numbers the class folders, its classes get their names."""
    if listing.targets.ndim == 1 and all(map(str.isdecimal, listing.classes)):
        names = renaming(listing, by_folders) or {}
        if len(names) == len(listing.classes):
            listing.targets, listing.classes = numbered([names[label] for label in listing.row_labels()])


def _outweighs(source: Source, labelled: Listing, layout: Layout, other: Listing) -> bool:
    """Labels for all images outweigh paths that leave something unexplained, and names that they only correct."""
    corrects_names = layout.reads_names and len(set(labelled.classes) & set(other.classes)) > 1
    has_all = not any(map(is_picture, set(other.files) - set(labelled.files)))
    return has_all and not labelled.has_only_paths and (corrects_names or _doubt(source, layout, other) is not None)


def _has_real_classes(listing: Listing) -> bool:
    """One folder is not a set of classes, and neither are images_1 and images_2."""
    if listing.targets.ndim > 1:
        return True
    names = {label for file, label in zip(listing.files, listing.row_labels(), strict=True) if is_picture(file)}
    kinds = {tuple(words(name)) for name in names}
    are_numbered_parts = len(kinds) == 1 and not PICTURE_WORDS.isdisjoint(*kinds)
    return len(names) > 1 and not are_numbered_parts and not all(map(says_only_pictures, names))


def _offers(source: Source, readings: dict[Layout, Listing]) -> list[str]:
    doubts = {layout: _doubt(source, layout, listing) for layout, listing in readings.items()}
    return [line for layout, doubt in doubts.items() for line in _offers_for(layout, readings[layout], doubt)]


def _offers_for(layout: Layout, listing: Listing, doubt: Doubt | None) -> list[str]:
    """A line for each reading, with the setting that chooses it."""
    offers = doubt.offers if doubt else []
    lines = list(map(str, offers))
    if layout.reads_names or not any(offer.classes == listing.classes for offer in offers):
        found = f"{len(listing.files):,} files of {some(listing.classes)}"
        lines.append(f"  {layout.description} ({found}), with {setting('data.layout', layout.name)}")
    return lines


def _unused_files(source: Source, listing: Listing) -> list[Finding]:
    """Every file is used or reported, whatever the layout."""
    walker = source.walker()
    walker.claim([source.path])
    used = {*listing.files, *listing.label_files}
    reported = {example for finding in listing.findings for example in finding.examples}
    found = (file for folder in Folder(source.path, walker).walk() for file in folder.files)
    unused = [file for file in found if file not in used and valid_text(file) not in reported]
    others = [file for file in unused if not is_picture(file)]
    companions: list[str] = []
    unlabelled: list[str] = []
    for file in filter(is_picture, unused):
        names = [*folders_in(file.removeprefix(str(source.path))), stem(file)]
        (companions if any(map(says_companions, names)) else unlabelled).append(file)
    findings = left_out("masks, annotations or thumbnails", companions) + left_out("images with no label", unlabelled)
    if others:
        findings.append(Finding.about("passed_over", f"Passed over {len(others):,} that are not images", others))
    return findings
