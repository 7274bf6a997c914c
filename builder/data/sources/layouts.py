"""Finds out how a folder, a label file or an archive is laid out, and lists it."""

import hashlib
import os
from pathlib import Path

from builder.data.sources import class_in_name, folders, folds, label_folder, splits_in_classes
from builder.data.sources.archives import is_archive, unpacked
from builder.data.sources.groups import group_by_path
from builder.data.sources.listing import Listing, includes, left_out
from builder.data.sources.names import says_companions, says_only_pictures
from builder.data.sources.reader import Layout, Source
from builder.data.sources.tables import TABLE_ENDINGS
from builder.data.sources.walking import Folder, Walker, folders_in, is_picture, stem
from builder.errors import InputError, suggest
from builder.spec import Config
from builder.spec.recipe import Data
from builder.support.findings import Finding, some, valid_text
from builder.support.wording import setting

LAYOUTS = (
    label_folder.LAYOUT,
    splits_in_classes.LAYOUT,
    folds.LAYOUT,
    class_in_name.STARTS_NAME,
    class_in_name.ENDS_NAME,
    folders.LAYOUT,
)  # fmt: skip


def list_source(path: Path, config: Config) -> Listing:
    names = [layout.name for layout in LAYOUTS]
    if config.data.layout not in (None, *names):
        raise config.error(
            "data.layout", f"there is no '{config.data.layout}'; {suggest(str(config.data.layout), names)}"
        )
    folder = folder_of(path)
    if not path.is_file():
        listing = _list_folder(Source(folder, config))
    elif is_archive(path):
        listing = _list_archive(path, Source(folder, config))
    elif path.suffix.lower() in TABLE_ENDINGS:
        if config.data.layout not in (None, label_folder.LAYOUT.name):
            raise config.error("data.layout", f"{config.data.layout} is for a folder, and {path} is a label file")
        listing = label_folder.read_one(path, config)
    else:
        kinds = ", ".join(TABLE_ENDINGS)
        raise InputError(f"{path}: data is a folder, a zip or tar archive, or a label file ({kinds})")
    group_by_path(listing, folder, config)
    listing.folder, listing.state = folder, state_of(folder, listing.label_files, config.data)
    return listing


def folder_of(source: Path) -> Path:
    """The folder that a source's files lie in."""
    if not source.is_file():
        return source
    return unpacked(source) if is_archive(source) else source.parent


def state_of(folder: Path, label_files: list[str], data: Data) -> str:
    """It changes with all that a listing follows from, but for the rules that make one."""
    state = hashlib.sha256(repr((data.columns, data.layout, data.group)).encode())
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
    return listing


def _list_folder(source: Source) -> Listing:
    readings, errors = {}, {}
    for layout in _allowed(source):
        try:
            if listing := layout.read(source):
                readings[layout] = listing
        except InputError as error:
            errors[layout] = error
    overruled = {layout.overrules for layout in (*readings, *errors)}
    readings = {layout: listing for layout, listing in readings.items() if layout.name not in overruled}
    for layout, problem in errors.items():
        # Class folders are tried on everything, so their failure matters only where nothing else applies.
        if layout is not folders.LAYOUT or not readings:
            raise _with_other_readings(problem, readings)
    if not readings:
        raise _nothing_applies(source)
    layout = _only_reading(source, readings)
    listing = readings[layout]
    listing.layout = layout.description
    listing.findings += _unused_files(source, listing)
    return listing


def _allowed(source: Source) -> list[Layout]:
    config = source.config
    layouts = list(LAYOUTS)
    if config.task_kind.labels != "class" or config.data.columns:
        layouts = [layout for layout in layouts if layout.has_columns]
    return [layout for layout in layouts if config.data.layout in (None, layout.name)]


def _nothing_applies(source: Source) -> InputError:
    config = source.config
    if config.task_kind.labels != "class":
        return config.error(
            "head.task", f"{config.task} needs a CSV file of labels, and {source.path} has only classes"
        )
    if config.data.columns:
        return config.error("data.columns", f"is for CSV files, and {source.path} is not one")
    return config.error("data.layout", f"{source.path} is not laid out as {config.data.layout}")


def _with_other_readings(error: InputError, readings: dict[Layout, Listing]) -> InputError:
    offers = [_offer(layout, listing) for layout, listing in readings.items() if _has_real_classes(listing)]
    return InputError("\n".join([str(error), "It can also be read as:", *offers])) if offers else error


def _only_reading(source: Source, readings: dict[Layout, Listing]) -> Layout:
    """Readings that agree are one reading, and the one that says most stands for them."""
    if len(readings) == 1:
        return next(iter(readings))
    real = {layout: listing for layout, listing in readings.items() if layout.has_columns or _has_real_classes(listing)}
    readings = real or readings
    for layout, listing in readings.items():
        if all(other is listing or includes(listing, other) for other in readings.values()):
            return layout
    offers = [_offer(layout, listing) for layout, listing in readings.items()]
    raise InputError("\n".join([f"{source.path}: can be read in more than one way; choose one:", *offers]))


def _has_real_classes(listing: Listing) -> bool:
    """One folder is not a set of classes, and neither are images_1 and images_2."""
    pictures = zip(listing.files, listing.targets.tolist(), strict=True)
    names = {listing.classes[number] for file, number in pictures if is_picture(file)}
    return len(names) > 1 and not all(map(says_only_pictures, names))


def _offer(layout: Layout, listing: Listing) -> str:
    found = f"{len(listing.files):,} files of {some(listing.classes)}"
    return f"  {layout.description} ({found}), with {setting('data.layout', layout.name)}"


def _unused_files(source: Source, listing: Listing) -> list[Finding]:
    """Every file is used or reported, whatever the layout."""
    walker = source.walker()
    walker.claim([source.path])
    used = {*listing.files, *listing.label_files}
    reported = {example for finding in listing.findings for example in finding.examples}
    found = (file for folder in Folder(source.path, walker).walk() for file in folder.files)
    unused = [file for file in found if file not in used and valid_text(file) not in reported]
    companions, unlabelled, others = [], [], []
    for file in unused:
        if not is_picture(file):
            others.append(file)
        elif any(map(says_companions, [*folders_in(file.removeprefix(str(source.path))), stem(file)])):
            companions.append(file)
        else:
            unlabelled.append(file)
    findings = left_out("masks, annotations or thumbnails", companions) + left_out("images with no label", unlabelled)
    if others:
        findings.append(Finding.about("passed_over", f"Passed over {len(others):,} that are not images", others))
    return findings
