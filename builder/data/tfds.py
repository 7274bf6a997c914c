"""Image-classification data sets by their TensorFlow Datasets name. A cached one imports no TensorFlow."""

import os
import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from builder.data.cache import cached, file_stamps
from builder.data.dataset import Collection
from builder.data.images import Decoder, Picture
from builder.errors import InputError, MissingDataError
from builder.progress import Progress

NETWORK_TIMEOUT = 12  # seconds of silence
ALTERNATIVES = "Or name other images: your own with `--data FOLDER`, or `--data digits`, which needs no download."


def read_tfds(name: str, decoder: Decoder, progress: Progress, download: bool) -> Collection:
    home = Path(os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets").expanduser().resolve()
    folder = home / re.split("[/:]", name)[0]
    if not download and not any(folder.rglob("dataset_info.json")):
        raise MissingDataError(f"{name} is not in {home}")
    images, digests, facts = cached(
        f"{home} {name}",
        decoder,
        lambda: file_stamps(sorted(folder.rglob("dataset_info.json"))),
        partial(_decode, name, home, decoder, progress),
    )
    parts = {part: np.arange(*span) for part, span in facts["parts"].items()}
    return Collection(images, digests, np.array(facts["labels"], np.int32), tuple(facts["classes"]), parts)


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
    present = [part for part in ("train", "validation", "test") if part in splits]
    labels: list[int] = []
    parts = {}
    with progress.task(f"Reading {name}", sum(splits[part].num_examples for part in present)) as advance:
        for part in present:
            start = len(labels)
            for example in builder.as_dataset(split=part, shuffle_files=False).as_numpy_iterator():
                if example[label_key] >= 0:  # some test sets keep their labels secret
                    append(decoder.from_array(example[image_key]))
                    labels.append(int(example[label_key]))
                advance(1)
            if len(labels) > start:
                parts[part] = start, len(labels)
    return {"labels": labels, "parts": parts, "classes": builder.info.features[label_key].names}


def _builder(name: str, home: Path) -> Any:
    try:
        import tensorflow  # noqa: F401  (TFDS would import it late, with a less helpful error)
        import tensorflow_datasets as tfds
    except ImportError as error:
        raise InputError(f"reading {name} needs TensorFlow and tensorflow-datasets ({error}). {ALTERNATIVES}") from None
    try:
        return tfds.builder(name, data_dir=home)
    except tfds.core.DatasetNotFoundError:
        raise InputError(f"'{name}' is not a folder, a file, digits, or a TensorFlow Datasets name") from None
    except (ValueError, AssertionError) as error:
        raise InputError(f"TensorFlow Datasets cannot open '{name}': {error}") from None


def _feature_keys(name: str, builder: Any) -> tuple[str, str]:
    from tensorflow_datasets import features

    available = builder.info.features
    keys = builder.info.supervised_keys or ("image", "label")
    kinds = features.Image, features.ClassLabel
    if len(keys) != 2 or not all(
        isinstance(key, str) and key in available and isinstance(available[key], kind)
        for key, kind in zip(keys, kinds, strict=True)
    ):
        raise InputError(f"{name} is not an image-classification data set: it has {', '.join(available.keys())}")
    return keys[0], keys[1]


def _prepare(name: str, builder: Any, home: Path) -> None:
    import requests
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.download import download_manager, downloader

    if not sys.stderr.isatty():
        tfds.disable_progress_bar()
    manual = home / "downloads" / "manual"
    impatient = partial(downloader._open_with_requests, timeout=NETWORK_TIMEOUT)
    try:
        # TFDS has no setting for these: left alone, it retries for minutes and waits on silence for ever.
        with mock.patch.multiple(downloader, MAX_RETRIES=0, _open_with_requests=impatient), redirect_stdout(StringIO()):
            config = tfds.download.DownloadConfig(manual_dir=manual, try_download_gcs=False)
            builder.download_and_prepare(download_config=config)
    except (requests.RequestException, tfds.download.DownloadError) as error:
        files = [f"{info.filename} ({url})" for url, info in builder.url_infos.items()]
        raise InputError(
            f"{name} is not in {home}, and downloading it failed ({type(error).__name__}).\n"
            f"Put {', '.join(files[:4]) or 'its files'} in {manual} and run this again.\n{ALTERNATIVES}"
        ) from None
    except download_manager.NonMatchingChecksumError as error:
        raise InputError(f"a file of {name} is damaged or is not the official one: {error}") from None
    except AssertionError as error:  # how TFDS asks for files that need a manual download
        raise InputError(f"{name} cannot be prepared: {error}") from None
