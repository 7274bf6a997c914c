"""Sources to uint8 arrays, their splits, and augmentation."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from builder.data.collecting import collect
from builder.data.dataset import Collection, Dataset, Split
from builder.data.images import Decoder
from builder.data.pixels import has_deep_pictures, measured_range
from builder.data.sources.arrays import Labelled, read_arrays
from builder.data.sources.classes import relabelled_collection, require_known_labels
from builder.data.sources.layouts import list_source
from builder.data.sources.tfds import read_tfds
from builder.data.splits import split_collection
from builder.errors import InputError, MissingDataError
from builder.spec import Config
from builder.spec.recipe import ARRAYS, YOUR_IMAGES
from builder.startup import first_use
from builder.support.progress import SILENT, Progress
from builder.support.wording import argument

__all__ = ["ARRAYS", "Collection", "Dataset", "Split", "dataset_for", "load_dataset", "read_source"]


def require_source(config: Config) -> None:
    source = config.data.source
    if source == YOUR_IMAGES:
        raise MissingDataError(f"{config.name} is a recipe for your own images; name them with {argument('data')}")
    if source == ARRAYS:
        raise MissingDataError(f"this run was trained on arrays; name its images with {argument('data')}")
    if Path(source).is_absolute() and not Path(source).exists():
        raise MissingDataError(f"{source}: no such folder or file; {argument('data')} says where the data is")


def read_source(
    config: Config, progress: Progress = SILENT, *, download: bool = True, decoder: Decoder | None = None
) -> Collection:
    """Everything in the config's source, fitted to the model's input."""
    source, decoder = config.data.source, decoder or Decoder.of(config)
    path = Path(source)
    require_source(config)
    if path.is_absolute():
        return collect(list_source(path, config), decoder, config.data, progress)
    if config.task_kind.labels != "class":
        raise config.error("head.task", f"{config.task} needs a CSV file of labels, and {source} has only classes")
    if config.data.columns:
        raise config.error("data.columns", f"is for CSV files, and {source} is not one")
    if config.data.pattern:
        raise config.error("data.pattern", f"is for your own files, and {source} has no paths")
    if source == "digits":
        with first_use("sklearn"):
            from builder.data.sources.digits import read_digits

        return relabelled_collection(read_digits(decoder), config)
    return relabelled_collection(read_tfds(source, decoder, progress, download), config)


def load_dataset(config: Config, progress: Progress = SILENT, *, download: bool = True) -> Dataset:
    return _split(lambda settled: read_source(settled, progress, download=download), config, progress)


def _split(read: Callable[[Config], Collection], config: Config, progress: Progress) -> Dataset:
    collection = read(config)
    require_known_labels(collection.labels, config)
    dataset = split_collection(collection, config.data)
    if Decoder.of(config).pixel_range == "measure" and has_deep_pictures(dataset.train.collection):
        # Their digests do not depend on the range, and so neither do the splits.
        pixel_range = measured_range(dataset.train)
        config = config.with_data(pixel_range=pixel_range)
        dataset = replace(split_collection(read(config), config.data), pixel_range=pixel_range)
    for finding in dataset.findings:
        progress.note(finding.brief)
    return dataset


def dataset_for(
    config: Config,
    data: Path | str | Dataset | Labelled | None,
    progress: Progress = SILENT,
    *,
    validation: Labelled | None = None,
    test: Labelled | None = None,
    names: Sequence[str] = (),
    earlier_names: Sequence[str] = (),
) -> Dataset:
    """Data that is given in Python, or else the config's source, which a path or a name is taken to be."""
    if data is None or isinstance(data, Path | str | Dataset):
        if validation is not None or test is not None or len(names):
            raise InputError("`validation`, `test` and `names` go with arrays or a tf.data.Dataset as the data")
        return data if isinstance(data, Dataset) else load_dataset(config, progress)
    if isinstance(data, tuple) and len(data) == 2 and all(isinstance(part, tuple) for part in data) and test is None:
        data, test = data  # as Keras's load_data() gives them
    if config.data.pattern:
        raise config.error("data.pattern", "is for your own files, and arrays have no paths")
    given = {"train": data, "validation": validation, "test": test}
    parts = {part: labelled for part, labelled in given.items() if labelled is not None}
    read = partial(read_arrays, parts=parts, names=names, earlier_names=earlier_names)
    return _split(read, config.with_data(source=ARRAYS), progress)
