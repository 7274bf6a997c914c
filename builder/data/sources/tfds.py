"""Image-classification data sets by their TensorFlow Datasets name. A cached one imports no TensorFlow."""

import math
import os
import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np

from builder.data.cache import cached, file_stamps, require_room
from builder.data.dataset import SPLITS, Collection
from builder.data.images import Decoder, Picture
from builder.data.sources.tfds_downloads import download_rules
from builder.errors import InputError, MissingDataError
from builder.startup import first_use, without_logging_setup
from builder.support.process import one_at_a_time
from builder.support.progress import Progress
from builder.support.wording import argument

NETWORK_TIMEOUT = 12  # seconds of silence
BATCH_VALUES = 2_000_000


def read_tfds(name: str, decoder: Decoder, progress: Progress, download: bool) -> Collection:
    home = Path(os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets").expanduser().resolve()
    folder = home / re.split("[/:]", name)[0]
    if not download and not any(folder.rglob("dataset_info.json")):
        raise MissingDataError(f"{name} is not in {home}")
    entry = cached(
        f"{home} {name}",
        decoder,
        lambda: file_stamps(sorted(folder.rglob("dataset_info.json"))),
        partial(_decode, name, home, decoder, progress),
    )
    facts = entry.facts
    parts = {part: np.arange(*span) for part, span in facts["parts"].items()}
    # A data set may declare classes that it never uses: emnist/letters declares 37 for its 26 letters.
    used_labels, targets = np.unique(facts["labels"], return_inverse=True)
    classes = tuple(facts["classes"][label] for label in used_labels)
    label_names = () if len(classes) == len(facts["classes"]) else tuple(facts["classes"])
    return Collection(
        entry.images,
        entry.digests,
        targets.astype(np.int32),
        classes,
        parts,
        thumbnails=entry.thumbnails,
        label_names=label_names,
    )


def _decode(
    name: str, home: Path, decoder: Decoder, progress: Progress, append: Callable[[Picture], None]
) -> dict[str, Any]:
    builder = _builder(name, home)
    image_key, label_key = _feature_keys(name, builder)
    if not builder.is_prepared():
        progress.note(f"Preparing {name} in {home}; this happens once")
        _prepare(name, builder, home)
    splits = builder.info.splits
    if "train" not in splits:
        raise InputError(f"{name} has no train split, only: {', '.join(splits)}")
    present = [part for part in SPLITS if part in splits]
    labels: list[int] = []
    parts = {}
    count = sum(splits[part].num_examples for part in present)
    require_room(count, decoder)
    shapes = [feature.shape for feature in builder.info.features.values()]
    have_one_shape = all(isinstance(shape, tuple) and None not in shape for shape in shapes)
    batch_size = max(1, BATCH_VALUES // math.prod(builder.info.features[image_key].shape)) if have_one_shape else 1
    with progress.task(f"Reading {name}", count) as advance:
        for part in present:
            start = len(labels)
            examples = builder.as_dataset(split=part, shuffle_files=False)
            for batch in examples.batch(batch_size).prefetch(2).as_numpy_iterator():
                for image, label in zip(batch[image_key], batch[label_key].tolist(), strict=True):
                    if label >= 0:  # some test sets keep their labels secret
                        append(decoder.from_array(image))
                        labels.append(label)
                advance(len(batch[label_key]))
            if len(labels) > start:
                parts[part] = start, len(labels)
    return {"labels": labels, "parts": parts, "classes": builder.info.features[label_key].names}


def _builder(name: str, home: Path) -> Any:
    try:
        with first_use("tensorflow"):
            import tensorflow  # noqa: F401  (TFDS would import it late, with a less helpful error)
            import tensorflow_datasets as tfds
    except ImportError as error:
        raise InputError(
            f"reading {name} needs TensorFlow and tensorflow-datasets ({error}). {_alternatives()}"
        ) from None
    try:
        return tfds.builder(name, data_dir=home)
    except tfds.core.DatasetNotFoundError:
        raise InputError(f"'{name}' is not a folder, a file, digits, or a TensorFlow Datasets name") from None
    except (ValueError, AssertionError) as error:
        raise InputError(f"TensorFlow Datasets cannot open '{name}': {error}") from None


def _feature_keys(name: str, builder: Any) -> tuple[str, str]:
    """The keys of the image and of its class. Others may stand beside them, as places365_small's file name does."""
    from tensorflow_datasets import features

    available = builder.info.features
    suggested = builder.info.supervised_keys or ("image", "label")
    keys = [key for key in suggested if isinstance(key, str) and key in available]
    image_keys = [key for key in keys if isinstance(available[key], features.Image)]
    label_keys = [key for key in keys if isinstance(available[key], features.ClassLabel)]
    if not image_keys or not label_keys:
        raise InputError(f"{name} is not an image-classification data set: it has {', '.join(available.keys())}")
    return image_keys[0], label_keys[0]


def _prepare(name: str, builder: Any, home: Path) -> None:
    import requests
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.download import download_manager

    manual = home / "downloads" / "manual"
    config = tfds.download.DownloadConfig(manual_dir=manual, try_download_gcs=False)
    try:
        with (
            one_at_a_time(),
            without_logging_setup(),
            download_rules(NETWORK_TIMEOUT, show_progress=sys.stderr.isatty()),
            redirect_stdout(StringIO()),
        ):
            builder.download_and_prepare(download_config=config)
    except (requests.RequestException, tfds.download.DownloadError) as error:
        files = [f"{info.filename} ({url})" for url, info in builder.url_infos.items()]
        is_busy = isinstance(error, requests.exceptions.RetryError)
        cause = "the server stayed unavailable" if is_busy else type(error).__name__
        raise InputError(
            f"{name} is not in {home}, and downloading it failed ({cause}).\n"
            f"Put {', '.join(files[:4]) or 'its files'} in {manual} and run this again.\n{_alternatives()}"
        ) from None
    except download_manager.NonMatchingChecksumError as error:
        raise InputError(f"a file of {name} is damaged or is not the official one: {error}") from None
    except AssertionError as error:  # how TFDS asks for files that need a manual download
        raise InputError(f"{name} cannot be prepared: {error}") from None


def _alternatives() -> str:
    own, digits = argument("data", "FOLDER"), argument("data", "digits")
    return f"Or name other images: your own with `{own}`, or `{digits}`, which needs no download."
