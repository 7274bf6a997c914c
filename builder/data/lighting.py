"""How light, contrasty and colourful the training pictures were, to tell when a new one is far from them all."""

import numpy as np

from builder.data.dataset import Array, Images, Split
from builder.spec.recipe import Lighting

MOST_IMAGES = 5_000
MOST_SIDE = 16  # pixels that are looked at, each way
OUTLIERS = 0.002  # the share of training pictures that is left out at either end
MARGIN = 0.1  # of the way from black to white
DIM = 0.7  # of the usual brightness
ENOUGH_DIM_PICTURES, ENOUGH_DIM_SHARE = 2_000, 0.05
WORDS = (("darker", "lighter"), ("flatter", "harsher"), ("greyer", "more colourful"))


def lighting_of(train: Split, brightness: float) -> Lighting:
    """Training varies the light by up to `brightness`, which scales all three measures."""
    lowest, highest = np.quantile(_sampled_measures(train), [OUTLIERS, 1 - OUTLIERS], axis=0).astype(float)
    return Lighting(*(tuple(end.round(4).tolist()) for end in (lowest * (1 - brightness), highest * (1 + brightness))))


def has_dim_pictures_enough(train: Split) -> bool:
    """Whether the data itself teaches what dimming its pictures would."""
    brightness = _sampled_measures(train)[:, 0]
    dim_share = np.mean(brightness < DIM * np.median(brightness))
    return bool(dim_share >= ENOUGH_DIM_SHARE and dim_share * len(train) >= ENOUGH_DIM_PICTURES)


def warnings_about(images: Images, lighting: Lighting | None) -> list[str | None]:
    if lighting is None:
        return [None] * len(images)
    return [_warning(measures, lighting) for measures in _measures(images).tolist()]


def _warning(measures: list[float], lighting: Lighting) -> str | None:
    for value, lowest, highest, (less, more) in zip(measures, *lighting, WORDS, strict=True):
        # Near zero the margin is a share, or no picture could be below it.
        if lowest > MARGIN / 10 and value < max(lowest - MARGIN, lowest / 3):
            return f"far {less} than the training pictures"
        if value > highest + MARGIN:
            return f"far {more} than the training pictures"
    return None


def _sampled_measures(split: Split) -> Array:
    return np.concatenate([_measures(images) for images in split.sample(MOST_IMAGES).batches(64)])


def _measures(images: Images) -> Array:
    count, height, width, channels = images.shape
    some = images[:, :: max(1, height // MOST_SIDE), :: max(1, width // MOST_SIDE)]
    pixels = some.reshape(count, -1, channels) / np.float32(255)
    grey = pixels @ np.full(channels, 1 / channels, np.float32)
    colour = np.abs(pixels - grey[..., None]).reshape(count, -1)
    # By sums, as NumPy's mean and deviation would take longer than a small network does.
    brightness = grey.sum(axis=1) / grey.shape[1]
    contrast = np.sqrt(np.square(grey - brightness[:, None]).sum(axis=1) / grey.shape[1])
    return np.array([brightness, contrast, colour.sum(axis=1) / colour.shape[1]]).T
