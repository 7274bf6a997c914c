"""Images that must stay in one split, as `data.group` finds them in their paths."""

import os
import re
from dataclasses import replace
from itertools import takewhile

from builder.data.sources.listing import Listing
from builder.data.sources.walking import Folder
from builder.spec import Config
from builder.support.findings import Finding

PATIENT = re.compile(r"(?i)(?:patient|subject|participant)[-_ ]?\d+")


def asked_group(config: Config) -> str | None:
    """The column or pattern that the user named, if any."""
    group = config.data.group
    return None if not group or group.lower() == "none" else group


def _patients_in_names(listing: Listing) -> str | None:
    """Where every file's name has one, as patient7_2.png does, and they are not themselves the classes."""
    names = list(takewhile(bool, (PATIENT.search(file.rpartition(os.sep)[2]) for file in listing.files)))
    count = len({name[0] for name in names if name})
    return PATIENT.pattern if len(names) == len(listing.files) and count > len(listing.classes) + 1 else None


def group_by_path(listing: Listing, folder: Folder, config: Config) -> Listing:
    """A file's group is what the pattern's brackets match, or else all that it matches, below the folder."""
    text = asked_group(config) if config.data.group else _patients_in_names(listing)
    if text is None or listing.groups is not None:
        return listing
    try:
        pattern = re.compile(text)
    except re.error as error:
        raise config.error("data.group", f"'{text}' is neither a column nor a regular expression: {error}") from None
    paths = list(map(folder.relative, listing.files))
    matches = map(pattern.search, paths)
    groups = ["/".join(filter(None, match.groups() or [match[0]])) if match else "" for match in matches]
    if not any(groups):
        raise config.error("data.group", f"'{text}' is no column, and matches no path such as {paths[0]}")
    if unmatched := [file for file, group in zip(listing.files, groups, strict=True) if not group]:
        message = f"{len(unmatched):,} images are in no group, as data.group does not match their paths"
        listing.findings.append(Finding.about("reading", message, unmatched))
    return replace(listing, groups=groups, grouped_by=f"the pattern {text}" if config.data.group else "the file names")
