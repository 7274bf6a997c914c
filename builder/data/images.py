"""The one way from a picture to a model's input, for training, evaluation and prediction alike."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from builder.data.dataset import Array, Images
from builder.errors import InputError
from builder.spec import Config

MODES = {1: "L", 3: "RGB"}


@dataclass(frozen=True)
class Decoder:
    shape: tuple[int, int, int]
    resize: str

    @classmethod
    def of(cls, config: Config) -> "Decoder":
        return cls(config.input, config.data.resize)

    def from_file(self, path: Path) -> Images:
        try:
            with Image.open(path) as image:
                return self._fitted(ImageOps.exif_transpose(image))
        except OSError as error:
            raise InputError(f"{path}: {error}") from None

    def from_array(self, pixels: Array) -> Images:
        if pixels.shape == self.shape and pixels.dtype == np.uint8:
            return pixels
        return self._fitted(Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels))

    def _fitted(self, image: Image.Image) -> Images:
        height, width, channels = self.shape
        if channels not in MODES:
            raise InputError(f"pictures have 1 or 3 channels, but the model's `input` has {channels}")
        image = image.convert(MODES[channels])
        if self.resize == "crop":
            image = ImageOps.fit(image, (width, height), Image.Resampling.BILINEAR)
        elif self.resize == "pad":
            image = ImageOps.pad(image, (width, height), Image.Resampling.BILINEAR)
        else:
            image = image.resize((width, height), Image.Resampling.BILINEAR)
        return np.asarray(image).reshape(self.shape)
