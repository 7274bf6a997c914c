"""How a run knows its own files, so that an edited or a swapped one is named and gives no wrong figure."""

import hashlib
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import yaml

from builder.errors import InputError
from builder.runs.record import RECORD, Record
from builder.spec import Config
from builder.tasks import task_named

WEIGHTS_MEMBER = "model.weights.h5"
# What a user may change in a run's config, as it says where things are and not what was trained.
FREE_KEYS = {
    "name", "description", "expect", "data.source", "data.columns", "data.skip_unreadable",
    "train.start_from", "train.teacher", "train.device", "train.devices",
}  # fmt: skip
ARCHIVE_ERRORS = OSError, KeyError, ValueError, EOFError, zipfile.BadZipFile, zlib.error


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def weights_checksum(model_file: Path) -> str:
    """The weights are all that is ever read from the file."""
    try:
        with zipfile.ZipFile(model_file) as archive:
            return checksum(archive.read(WEIGHTS_MEMBER))
    except ARCHIVE_ERRORS as error:
        raise InputError(f"{model_file}: is missing or damaged: {error}") from None


def config_checksums(config_file: Path) -> dict[str, str]:
    """One for each section's values, so that comments and line endings do not count."""
    checksums = {}
    for section, values in yaml.safe_load(config_file.read_bytes()).items():
        if isinstance(values, dict):
            values = {key: value for key, value in values.items() if f"{section}.{key}" not in FREE_KEYS}
        if section not in FREE_KEYS:
            checksums[f"{config_file.name}: {section}"] = _of_values(values)
    return checksums


def record_checksums(record: Record) -> dict[str, str]:
    data = record.data
    return {
        f"{RECORD}: data.classes": _of_values(data.classes),
        f"{RECORD}: data.normalize": _of_values([data.normalize.mean, data.normalize.std]),
        f"{RECORD}: rule": _of_values(record.rule.model_dump()),
    }


def _of_values(values: Any) -> str:
    return checksum(json.dumps(values, sort_keys=True, default=str).encode())


def require_unchanged(folder: Path, record: Record, found: dict[str, str]) -> None:
    for name, value in found.items():
        if record.checksums.get(name, value) != value:
            raise InputError(f"{folder / name}: has changed since the run wrote it; restore it, or train anew")


def require_consistent(folder: Path, config: Config, record: Record) -> None:
    """What any sound run.json has in common with its config."""
    classes, outputs = record.data.classes, config.head and config.head.outputs
    normalize, scores = record.data.normalize, [record.validation, record.test]
    if task_named(config.task).output_count(classes) != outputs:
        problem = f"it has {len(classes)} classes, and the config's head has {outputs} outputs"
    elif {len(normalize.mean), len(normalize.std)} != {config.input[2]}:
        problem = f"its normalisation is not for the config's {config.input[2]} channels"
    elif record.data.splits.keys() != {"train", "validation", "test"}:
        problem = "it lacks a split"
    elif record.status == "trained" and not all(found and found.overall for found in scores):
        problem = "it lacks its scores"
    elif any(found and tuple(found.per_class) != classes for found in scores):
        problem = "its scores are not of its classes"
    else:
        return
    raise InputError(f"{folder / RECORD}: is damaged: {problem}")
