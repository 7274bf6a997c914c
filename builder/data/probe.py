"""A model that trains in a second, to ask questions of the data: fixed filters, pooling, and a ridge regression."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from sklearn.linear_model import Ridge

from builder.data.dataset import Array, Images, Rows, Split

SIDES = (32, 16)  # pictures are looked at in two sizes
PATCH = 5
FILTERS = 64
FLAT_PATCH = 0.003  # a variance. Added to each patch's own, it keeps noise from being raised to full contrast
WHITENING_EPSILON = 0.1
PENALTY = 0.3  # for each feature
FOLDS = 4
IMAGES_AT_ONCE = 32


class Probe:
    def __init__(self, split: Split) -> None:
        """The split has classes or tags."""
        self.classes, targets = split.collection.classes, split.targets
        self.is_wanted = targets[:, None] == np.arange(len(self.classes)) if targets.ndim == 1 else targets > 0
        self._folds = _folds(split.groups, self.is_wanted)
        self.pictures = np.concatenate([_shrunk(images) for images in split.batches(IMAGES_AT_ONCE)])
        self._filters = _filters(self.pictures)
        self.features = self.features_of(self.pictures)
        self.as_they_are = self.recognised(self.features, self.features)

    def features_of(self, pictures: Array) -> Array:
        starts = range(0, len(pictures), IMAGES_AT_ONCE)
        return np.concatenate([_features(pictures[start : start + IMAGES_AT_ONCE], self._filters) for start in starts])

    def recognised(self, learned: Array, asked: Array) -> Array:
        """For each image and class, whether it is of that class and is found, by a fit that has not seen its group.

        A class of n images finds those with its n highest outputs, which suits tags and rare classes too.
        """
        spread = learned.std(axis=0) + 1e-6
        outputs = np.zeros(self.is_wanted.shape)
        for fold in np.unique(self._folds):
            is_held = self._folds == fold
            ridge = Ridge(PENALTY * learned.shape[1])
            ridge.fit(learned[~is_held] / spread, self.is_wanted[~is_held].astype(np.float32))
            outputs[is_held] = ridge.predict(asked[is_held] / spread).reshape(is_held.sum(), -1)
        ranks = np.argsort(np.argsort(-outputs, axis=0, kind="stable"), axis=0)
        return np.asarray(self.is_wanted & (ranks < self.is_wanted.sum(axis=0)))


def _folds(groups: Rows, is_wanted: Array) -> Array:
    """A group stays in one fold, unless it is most of a class, which could then never be learned."""
    groups = np.unique(groups, return_inverse=True)[1]
    counts = np.zeros((groups.max() + 1, is_wanted.shape[1]))
    np.add.at(counts, groups, is_wanted)
    is_cut = np.any(2 * counts > counts.sum(axis=0), axis=1)[groups]
    units = np.unique(np.where(is_cut, -1 - np.arange(len(groups)), groups), return_inverse=True)[1]
    return np.asarray(np.random.default_rng(0).permutation(units.max() + 1)[units] % FOLDS)


def _shrunk(images: Images) -> Array:
    """As squares of the first size, with pixels in 0..1."""
    pixels = images.astype(np.float32) / 255
    for axis in (1, 2):
        step = images.shape[axis] / SIDES[0]
        if step > 1:
            pixels = ndimage.uniform_filter1d(pixels, round(step), axis)
        pixels = np.take(pixels, ((np.arange(SIDES[0]) + 0.5) * step).astype(int), axis)
    return pixels


def _filters(pictures: Array) -> Array:
    """Whitened patches of the pictures themselves, as in Coates, Lee and Ng, 2011."""
    random = np.random.default_rng(0)
    patches = _patches(random.choice(pictures, IMAGES_AT_ONCE))
    patches = patches.reshape(-1, patches.shape[-1])
    variances, directions = np.linalg.eigh(patches.T @ patches / len(patches))
    whitening = directions / np.sqrt(variances.clip(0) + WHITENING_EPSILON) @ directions.T
    whitened = patches @ whitening
    # Patches of plain ground would make useless filters, so those with more contrast are likelier.
    chances = np.square(whitened).sum(axis=1, dtype=np.float64) + 1e-9
    chosen = random.choice(whitened, FILTERS, p=chances / chances.sum())
    return np.asarray(whitening @ (chosen / (np.linalg.norm(chosen, axis=1, keepdims=True) + 1e-6)).T)


def _features(pictures: Array, filters: Array) -> Array:
    """The colours of 16 cells, each filter's mean response in the four quarters, and its highest anywhere."""
    parts = [_cell_means(pictures, 4)]
    for side in SIDES:
        responses = _patches(_cell_means(pictures, side)) @ filters
        for rectified in (np.maximum(responses, 0), np.maximum(-responses, 0)):
            parts += [_cell_means(rectified, 2), rectified.max(axis=1).max(axis=1)]
    return np.concatenate([part.reshape(len(pictures), -1) for part in parts], axis=1)


def _patches(pictures: Array) -> Array:
    """Each at zero mean and about unit contrast."""
    views = sliding_window_view(pictures, (PATCH, PATCH, pictures.shape[-1]), axis=(1, 2, 3))
    patches = views.reshape(*views.shape[:3], -1)
    patches = patches - patches.mean(axis=-1, keepdims=True)
    variances = np.einsum("...i,...i", patches, patches)[..., None] / patches.shape[-1]
    return np.asarray(patches / np.sqrt(variances + FLAT_PATCH))


def _cell_means(maps: Array, count: int) -> Array:
    """For a grid of this many cells each way."""
    images, side, _, channels = maps.shape
    cells = maps.reshape(images, count, side // count, count, side // count, channels)
    return np.asarray(cells.mean(axis=2).mean(axis=3))
