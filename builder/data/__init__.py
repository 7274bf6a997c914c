"""Sources to uint8 arrays, their splits, and augmentation."""

from builder.data.dataset import Collection, Dataset, Split
from builder.data.images import Decoder
from builder.data.splits import split_collection
from builder.data.tfds import read_tfds
from builder.progress import SILENT, Progress
from builder.spec import Config

__all__ = ["Collection", "Dataset", "Split", "load_dataset", "read_source"]


def read_source(config: Config, progress: Progress = SILENT) -> Collection:
    """Everything in the config's source, fitted to the model's input."""
    decoder = Decoder.of(config)
    if config.data.source == "digits":
        from builder.data.digits import read_digits

        return read_digits(decoder)
    return read_tfds(config.data.source, decoder, progress)


def load_dataset(config: Config, progress: Progress = SILENT) -> Dataset:
    return split_collection(read_source(config, progress), config.data)
