"""What a run keeps of its own data: each file with its target, and each image with its digest, split and group.

A run reads its data by its manifest, so a later change to how layouts are recognised cannot change that data.
"""

import os
from pathlib import Path
from typing import TypeAlias

import numpy as np

from builder.data.dataset import SPLITS, Array, Dataset, Rows
from builder.data.sources.layouts import folder_of, state_of
from builder.data.sources.listing import Listing
from builder.spec.recipe import Data

Manifest: TypeAlias = dict[str, Array]


def manifest_of(dataset: Dataset) -> Manifest:
    collection = dataset.train.collection
    splits = np.full(len(collection.digests), "left out", "U10")
    for name, split in dataset.splits.items():
        splits[split.rows] = name
    images = {"digest": collection.digests, "split": splits, "group": collection.groups}
    listing = collection.listing
    if listing is None:  # the data came from Python
        return images
    inside = f"{listing.folder}{os.sep}"
    label_files = [file.removeprefix(inside) for file in listing.label_files]
    listed = {
        "source": os.path.relpath(listing.source, listing.folder),
        "files": [file.removeprefix(inside) for file in listing.files],
        "part": listing.parts,
        "target": listing.targets,
        "named_group": listing.groups or [],
        "classes": listing.classes,
        "grouped_by": listing.grouped_by,
        "label_files": label_files,
        "state": listing.state,
    }
    return images | {name: np.asarray(values) for name, values in listed.items()}


def rows_of(manifest: Manifest) -> dict[str, Rows]:
    return {name: np.flatnonzero(manifest["split"] == name) for name in SPLITS}


def listing_in(manifest: Manifest, data: Data) -> Listing | None:
    """None unless the source has just the files and the label files that it had."""
    source = Path(data.source)
    if "files" not in manifest or not source.is_absolute() or not source.exists():
        return None
    folder = folder_of(source)
    files = [str(folder / name) for name in manifest["files"].tolist()]
    label_files = [str(folder / name) for name in manifest["label_files"].tolist()]
    if not all(map(os.path.isfile, files + label_files)) or state_of(folder, label_files, data) != manifest["state"]:
        return None
    return Listing(
        folder / str(manifest["source"]),
        files,
        manifest["part"].tolist(),
        manifest["target"],
        tuple(manifest["classes"].tolist()),
        groups=manifest["named_group"].tolist() or None,
        grouped_by=str(manifest["grouped_by"]),
    )
