"""Images that must stay in one split, as `data.group` finds them in their paths."""

import re

from builder.data.sources.listing import Listing
from builder.data.sources.walking import Folder
from builder.spec import Config
from builder.support.findings import Finding


def asked_group(config: Config) -> str | None:
    """The column or pattern that the user named, if any."""
    group = config.data.group
    return None if not group or group.lower() == "none" else group


def group_by_path(listing: Listing, folder: Folder, config: Config) -> None:
    """A file's group is what the pattern's brackets match, or else all that it matches, below the folder."""
    text = asked_group(config)
    if text is None or listing.groups is not None:
        return
    try:
        pattern = re.compile(text)
    except re.error as error:
        raise config.error("data.group", f"'{text}' is neither a column nor a regular expression: {error}") from None
    paths = list(map(folder.relative, listing.files))
    groups = []
    for path in paths:
        match = pattern.search(path)
        groups.append("/".join(filter(None, match.groups() or [match[0]])) if match else "")
    if not any(groups):
        raise config.error("data.group", f"'{text}' is no column, and matches no path such as {paths[0]}")
    if unmatched := [file for file, group in zip(listing.files, groups, strict=True) if not group]:
        message = f"{len(unmatched):,} images are in no group, as data.group does not match their paths"
        listing.findings.append(Finding.about("reading", message, unmatched))
    listing.groups, listing.grouped_by = groups, f"the pattern {text}"
