"""Images and their targets, as every source gives them and as training reads them."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from builder.spec import Config
from builder.spec.recipe import Normalize, PixelRange
from builder.support.findings import Finding

if TYPE_CHECKING:
    from builder.data.sources.listing import Listing

Images: TypeAlias = NDArray[np.uint8]
Rows: TypeAlias = NDArray[np.intp]
Array: TypeAlias = NDArray[Any]

SPLITS = ("train", "validation", "test")
THUMBNAIL_SIDE = 32
# What is kept of each picture as it was before it was fitted.
ORIGINAL = np.dtype([("digest", "<u8"), ("size", "<u4", 2), ("extent", "<f8", 2), ("is_16_bit", "?")])


def digest(content: bytes) -> int:
    """Identifies a picture, so that copies are known whatever their files are called."""
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little")


def filled_up(images: Images, count: int) -> Images:
    """Repeated until there are at least this many, so that a model is compiled for only one shape."""
    return np.resize(images, (max(count, len(images)), *images.shape[1:]))


def joined(groups: Rows, first: Rows, second: Rows) -> Rows:
    """The groups, merged wherever a row of `first` and its row of `second` belong together."""
    if not len(first):
        return groups
    from scipy.sparse import coo_array, csgraph  # slow to import, and much data has nothing to merge

    count = int(groups.max()) + 1
    links = coo_array((np.ones(len(first)), (groups[first], groups[second])), shape=(count, count))
    _, component = csgraph.connected_components(links, directed=False)
    _, lowest_group = np.unique(component, return_index=True)
    return np.asarray(lowest_group[component[groups]], np.intp)


@dataclass(frozen=True)
class Collection:
    """All that a source holds. `images` may be memory-mapped."""

    images: Images
    digests: NDArray[np.uint64]
    targets: Array
    classes: tuple[str, ...]
    parts: dict[str, Rows]  # train, and validation and test where the source has its own
    findings: tuple[Finding, ...] = ()
    thumbnails: Images | None = None
    files: Sequence[str] = ()  # of each image, where it came from one
    origin: str = ""  # the folder or label file
    listing: "Listing | None" = None  # which also has the files that were no pictures
    layout: str = ""
    originals: Array | None = None  # a row of ORIGINAL for each image
    # A number for each image, which it shares with its near-copies. None where only exact copies count.
    copies: Rows | None = None
    label_names: tuple[str, ...] = ()  # where the source has numbers as labels, what each stands for
    labels: tuple[str, ...] = ()  # as the source has them, where data.classes made other classes of them
    named_groups: Sequence[str] = ()  # of each image, such as its patient; "" for none
    grouped_by: str = ""
    other_fits: dict[Any, Images] = field(default_factory=dict)  # by their decoders, where the files are out of reach

    def __repr__(self) -> str:
        return f"<Collection of {len(self.targets):,} images>"

    @cached_property
    def copy_groups(self) -> Rows:
        """A number for each image, which it shares with its copies, exact or not."""
        return np.unique(self.digests, return_inverse=True)[1] if self.copies is None else self.copies

    @cached_property
    def groups(self) -> Rows:
        """A number for each image, which it shares with all that must be in one split with it."""
        if not len(self.named_groups):
            return self.copy_groups
        names = np.array(self.named_groups)
        _, first_rows, name_of_row = np.unique(names, return_index=True, return_inverse=True)
        named = np.flatnonzero(names != "")
        return joined(self.copy_groups, named, first_rows[name_of_row[named]])

    def reversed(self) -> "Collection":
        """With its classes in the opposite order."""
        return replace(self, classes=self.classes[::-1], targets=len(self.classes) - 1 - self.targets)

    def of_rows(self, rows: Rows) -> "Collection":
        """For images that came from no files. The rows are in ascending order."""
        parts = {name: np.flatnonzero(np.isin(rows, own)) for name, own in self.parts.items()}
        return replace(
            self,
            images=self.images[rows],
            digests=self.digests[rows],
            targets=self.targets[rows],
            parts={name: own for name, own in parts.items() if len(own)},
            thumbnails=None if self.thumbnails is None else self.thumbnails[rows],
            originals=None if self.originals is None else self.originals[rows],
            copies=None if self.copies is None else self.copies[rows],
        )

    @property
    def everything(self) -> "Split":
        return Split(self, np.arange(len(self.targets)))

    def name(self, row: int) -> str:
        return self.files[row] if self.files else f"image {row}"


@dataclass(frozen=True)
class Split:
    """Some rows of a collection. Images are read only when they are asked for."""

    collection: Collection
    rows: Rows

    def __repr__(self) -> str:
        return f"<Split of {len(self):,} images>"

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def targets(self) -> Array:
        return self.collection.targets[self.rows]

    @property
    def digests(self) -> Array:
        return self.collection.digests[self.rows]

    @property
    def groups(self) -> Rows:
        return self.collection.groups[self.rows]

    def images(self, positions: slice | Rows = slice(None)) -> Images:
        return np.asarray(self.collection.images[self.rows[positions]])

    def batches(self, size: int) -> Iterator[Images]:
        return (self.images(slice(start, start + size)) for start in range(0, len(self), size))

    def sample(self, most: int) -> "Split":
        """Evenly spaced rows, so that a source that is sorted by class still shows every class."""
        return Split(self.collection, self.rows[self.sampled_positions(most)])

    def sampled_positions(self, most: int) -> Rows:
        return np.linspace(0, len(self) - 1, min(most, len(self))).astype(np.intp)

    @property
    def fingerprint(self) -> str:
        content = self.digests.tobytes() + self.targets.astype("<f8").tobytes()
        return hashlib.sha256(content + "\n".join(self.collection.classes).encode()).hexdigest()[:16]

    @property
    def pixels_checksum(self) -> str:
        """Of the images as they are fitted."""
        checksum = hashlib.sha256()
        for images in self.batches(64):
            checksum.update(np.ascontiguousarray(images).data)
        return checksum.hexdigest()

    def measure(self) -> Normalize:
        """The mean and deviation of each channel, for pixels in 0..1."""
        _, height, width, channels = self.collection.images.shape
        sums, squares = np.zeros(channels), np.zeros(channels)
        # 256 squares of a byte still add up exactly in float32.
        for batch in self.batches(min(256, max(1, 2**22 // (height * width)))):
            pixels = batch.reshape(len(batch), -1).astype(np.float32)
            sums += pixels.sum(0).reshape(-1, channels).sum(0, dtype=np.float64)
            squares += np.einsum("ij,ij->j", pixels, pixels).reshape(-1, channels).sum(0, dtype=np.float64)
        count = len(self) * height * width
        mean = sums / count
        std = np.sqrt(np.maximum(squares / count - mean**2, 1))  # a constant channel must not divide by zero
        return Normalize(mean=tuple((mean / 255).round(6).tolist()), std=tuple((std / 255).round(6).tolist()))


@dataclass(frozen=True)
class Dataset:
    source: str
    train: Split
    validation: Split
    test: Split
    findings: tuple[Finding, ...] = ()
    pixel_range: PixelRange | None = None  # where it was measured

    def __repr__(self) -> str:
        return f"<Dataset: {', '.join(f'{len(split):,} {name}' for name, split in self.splits.items())} images>"

    @property
    def classes(self) -> tuple[str, ...]:
        return self.train.collection.classes

    @property
    def fingerprint(self) -> str:
        return self.train.collection.everything.fingerprint

    @property
    def swapped_fingerprints(self) -> tuple[str, str] | None:
        """The fingerprints of all images and of the test images, with two classes in the other order."""
        if len(self.classes) != 2 or self.test.targets.ndim != 1:
            return None
        swapped = self.train.collection.reversed()
        return swapped.everything.fingerprint, Split(swapped, self.test.rows).fingerprint

    @property
    def known(self) -> Split:
        """The images whose labels training may use: those for training, and then those for validation."""
        return Split(self.train.collection, np.concatenate([self.train.rows, self.validation.rows]))

    @property
    def splits(self) -> dict[str, Split]:
        return {"train": self.train, "validation": self.validation, "test": self.test}

    def normalization(self, config: Config) -> Normalize:
        """As the config states it, or else as measured on the training part, with one value for each channel."""
        stated = config.data.normalize
        return stated.for_channels(config.input[2]) if stated else self.train.measure()
