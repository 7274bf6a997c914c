"""All that only the runs of earlier releases need. Format 1 is that of 0.1.0, and format 2 began with 0.2.0."""

from pathlib import Path

import numpy as np
import yaml

from builder.data.dataset import Array, Collection
from builder.errors import InputError
from builder.runs.record import Record
from builder.spec import Config

SPLITS_FILE = "splits.npz"  # the rows of each split, which 0.2.0 kept in place of a manifest


def migrate_record(record: Record, config_file: Path) -> None:
    """Release 0.2.0 could read data as 0.1.0 did, and said so in the config."""
    if record.data.has_first_reading is None:
        stated = yaml.load(config_file.read_bytes(), yaml.CSafeLoader).get("data", {}).get("rules")
        record.data.has_first_reading = record.format == 1 or stated == 1


def migrated_config(config: Config, record: Record) -> Config:
    """A key that the run's release lacked gets the value that says what happened then."""
    if record.format == 1:
        config = config.with_augment(aliasing=0).with_train(calibrate=False, keep_head=False)
    if record.data.has_first_reading and config.data.pixel_range == "measure":
        config = config.with_data(pixel_range="type")
    is_unnamed = config.decision.recall and not config.decision.find and config.data.positive is None
    if is_unnamed and config.task_kind.labels == "class":  # release 0.2.0 sought a binary model's second class
        decision = config.decision.model_copy(update={"find": record.data.classes[1:]})
        config = config.model_copy(update={"decision": decision})
    return config


def has_checked_its_test_images(record: Record) -> bool:
    """Whether training left out those that the starting weights had learned from."""
    return record.format > 1


def require_knowable(folder: Path, config: Config, record: Record, seen: Array, collection: Collection) -> None:
    """A run of format 1 knows its images only by their exact pixels, and so not once they are saved again."""
    if record.format > 1 or config.data.is_public or "test" in collection.parts:
        return
    sizes = {name: split.images for name, split in record.data.splits.items()}
    is_its_data = collection.origin == config.data.source or len(collection.targets) == sum(sizes.values())
    known = int(np.isin(collection.digests, seen).sum())
    has_lost_some = known < sizes["train"] + sizes["validation"]
    if is_its_data and has_lost_some and len(collection.targets) - known > sizes["test"]:
        raise InputError(
            f"{folder}: its images have been changed since it trained, so it cannot tell which of them it has "
            "seen; restore them, or score a folder of new ones"
        )
