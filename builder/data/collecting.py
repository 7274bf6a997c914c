"""From a listing of files to a collection of decoded pictures."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from builder.data.cache import Append, Cached, cached, file_stamp, require_room
from builder.data.copies import copy_groups
from builder.data.dataset import Collection, digest
from builder.data.images import Decoder, UnreadableError
from builder.data.sources.listing import PICTURE_NAME, Listing
from builder.errors import InputError
from builder.spec.recipe import Data
from builder.support.findings import Finding
from builder.support.progress import Progress
from builder.support.wording import setting


def collect(listing: Listing, decoder: Decoder, data: Data, progress: Progress) -> Collection:
    """Every listed file is used, or is accounted for in an error or a finding."""
    entry = _decoded(listing, decoder, progress)
    failures: dict[int, str] = dict(entry.facts["failures"])
    findings = [*listing.findings, *_failure_findings(listing, failures, data.skip_unreadable)]
    kept = np.delete(np.arange(len(listing.files)), list(failures))
    if not len(kept):
        raise InputError(f"{listing.source}: has no readable images")
    targets, classes = listing.targets[kept], listing.classes
    if targets.ndim == 1:  # a folder with no pictures in it is not a class
        present, targets = np.unique(targets, return_inverse=True)
        targets, classes = targets.astype(np.int32), tuple(listing.classes[index] for index in present)
        if empty := sorted(set(listing.classes) - set(classes)):
            findings.append(Finding.about("passed_over", "Not classes, as they have no readable images", empty))
    parts = np.array(listing.parts)[kept]
    rows = {str(part): np.flatnonzero(parts == part) for part in np.unique(parts)}
    copies = None
    if data.copies == "near":
        copies = entry.kept_beside("copy_groups", lambda: copy_groups(entry.digests, entry.thumbnails))
    return Collection(
        entry.images,
        entry.digests,
        targets,
        classes,
        rows,
        tuple(findings),
        thumbnails=entry.thumbnails,
        files=[listing.files[index] for index in kept.tolist()],
        origin=str(listing.source),
        listing=listing,
        layout=listing.layout,
        originals=entry.originals,
        copies=copies,
        labels=listing.labels,
        named_groups=[listing.groups[index] for index in kept.tolist()] if listing.groups else (),
        grouped_by=listing.grouped_by,
    )


def _decoded(listing: Listing, decoder: Decoder, progress: Progress) -> Cached:
    # Taken first, so that a file that changes meanwhile is noticed next time.
    stamps = [file_stamp(file) for file in listing.files]

    def decode(append: Append, earlier: Cached | None = None) -> dict[str, Any]:
        require_room(len(stamps), decoder)
        keys = [digest(os.fsencode(stamp)) for stamp in stamps]
        known_rows = {key: row for row, key in enumerate(earlier.facts["keys"])} if earlier else {}
        new_files = [file for file, key in zip(listing.files, keys, strict=True) if key not in known_rows]
        decoded = decoder.from_files(new_files)
        failures, kept_keys = [], []
        with progress.task("Decoding", len(keys)) as advance:
            for index, key in enumerate(keys):
                result = earlier.picture(known_rows[key]) if earlier and key in known_rows else next(decoded)
                if isinstance(result, UnreadableError):
                    failures.append((index, str(result)))
                else:
                    append(result)
                    kept_keys.append(key)
                advance(1)
        return {"failures": failures, "keys": kept_keys}

    return cached(str(listing.source), decoder, lambda: "".join(stamps), decode, update=decode)


def _failure_findings(listing: Listing, failures: dict[int, str], skip_unreadable: bool) -> Iterator[Finding]:
    unreadable, others = [], []
    for index, reason in failures.items():
        file = listing.files[index]
        if listing.lines:
            unreadable.append(f"{listing.source}:{listing.lines[index]}: {file}: {reason}")
        elif PICTURE_NAME.search(file):
            unreadable.append(f"{file}: {reason}")
        else:
            others.append(file)
    if unreadable and not skip_unreadable:
        skipping = setting("data.skip_unreadable", True)
        advice = f"Unreadable images: {len(unreadable):,}. Mend or remove them, or add {skipping}"
        raise InputError("\n".join([*unreadable, advice]))
    if unreadable:
        yield Finding.about("unreadable", f"Skipped {len(unreadable):,} unreadable images", unreadable)
    if others:
        yield Finding.about("passed_over", f"Passed over {len(others):,} that are not images", others)
