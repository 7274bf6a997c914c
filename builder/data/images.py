"""The one way from a picture to a model's input, for training, evaluation and prediction alike."""

import itertools
import math
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from builder.data import deep_files, picture_files
from builder.data.dataset import THUMBNAIL_SIDE, Array, Images, digest
from builder.data.picture_files import UnreadableError as UnreadableError
from builder.errors import InputError
from builder.spec import Config
from builder.spec.recipe import PixelRange
from builder.support import limits

MODES = {1: "L", 3: "RGB"}
FULL_SIZE_JPEG = 512  # pixels on the shorter side
JPEG_START_OF_SCAN = b"\xda"
LEAST_SIDE_FOR_COPIES = 16  # in smaller pictures, a near-copy cannot be told from a look-alike
NEARLY_WHITE = 224
MOST_THREADS = 8  # each may hold a whole photograph
LEAST_BYTES_FOR_THREADS = 4_000  # on smaller files, threads only wait for each other
FILES_PER_JOB = 32


class Picture(NamedTuple):
    pixels: Images
    digest: int  # of the original, so that models with different inputs get the same splits
    thumbnail: bytes = bytes(THUMBNAIL_SIDE**2)  # grey and square, to know a copy that is not exact
    size: tuple[int, int] = (0, 0)  # the original's height and width
    extent: tuple[float, float] = (math.nan, math.nan)  # its lowest and highest value, if it has more than 8 bits
    is_16_bit: bool = False


def original_of(picture: Picture) -> tuple[object, ...]:
    """As a row of ORIGINAL."""
    return picture.digest, picture.size, picture.extent, picture.is_16_bit


@dataclass(frozen=True)
class Decoder:
    shape: tuple[int, int, int]
    resize: str
    # With `measure`, pictures of more than 8 bits are each scaled alone, and have to be decoded again.
    pixel_range: PixelRange = "type"
    digests_all_bits: bool = True  # a run of format 1 knew such a picture by its 8-bit form
    antialias: bool = field(default=True, repr=False)  # without it, a picture is shrunk as phones and OpenCV do it
    identifies: bool = field(default=True, repr=False)  # predicting needs no digest and no thumbnail

    @classmethod
    def of(cls, config: Config) -> "Decoder":
        data = config.data
        is_by_type = data.pixel_range == "measure" and data.is_public
        return cls(config.input, data.resize, "type" if is_by_type else data.pixel_range)

    def settled(self) -> "Decoder":
        """For use on single pictures, where there is no data to measure."""
        return replace(self, pixel_range="type") if self.pixel_range == "measure" else self

    @cached_property
    def for_pixels_only(self) -> "Decoder":
        return replace(self, identifies=False)

    def from_file(self, source: Path | str | BinaryIO) -> Picture:
        try:
            # Not through a Path, as making one is slow beside a small picture.
            with open(source, "rb") if isinstance(source, str | os.PathLike) else source as file:  # noqa: PTH123
                try:
                    return self._from_file(file)
                except Image.DecompressionBombError:
                    with picture_files.our_pixel_limit():
                        return self._from_file(file)
        except Image.DecompressionBombError:
            raise UnreadableError(f"larger than the limit of {limits.IMAGE_PIXELS:,} pixels") from None
        except picture_files.PILLOW_ERRORS as error:
            raise UnreadableError(getattr(error, "strerror", None) or str(error)) from None

    def _from_file(self, file: BinaryIO) -> Picture:
        file.seek(0)
        image = picture_files.opened(file)
        if self.digests_all_bits and deep_files.is_deep_colour(image):
            return self._from_deep(*deep_files.colour_pixels(file))
        if image.format not in ("JPEG", "MPO") or min(image.size) <= FULL_SIZE_JPEG or not self.antialias:
            return self.from_image(image)
        # A large JPEG decodes much faster at reduced size, but is then known only by its bytes.
        size = image.height, image.width
        image.draft(None, (4 * max(self.shape),) * 2)
        picture = self.from_image(image)
        file.seek(0)
        return picture._replace(digest=digest(_without_jpeg_header(file.read())), size=size)

    def from_image(self, image: Image.Image) -> Picture:
        if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these to white
            return self._from_deep(*deep_files.grey_pixels(image))
        plain = _plain(picture_files.upright(image))
        if not self.identifies:
            return Picture(self._fitted(plain), 0)
        return Picture(self._fitted(plain), digest(plain.tobytes()), _thumbnail(plain), (plain.height, plain.width))

    def from_array(self, pixels: Array) -> Picture:
        """[height, width] or [height, width, channels]. Any type but uint8 is scaled by the pixel range."""
        if pixels.dtype != np.uint8:
            has_opacity = pixels.dtype == np.uint16 and pixels.shape[2:] in ((2,), (4,)) and self.shape[2] in MODES
            parts = deep_files.without_alpha(pixels) if has_opacity else (pixels, None)
            return self._from_deep(*parts)._replace(digest=digest(pixels.tobytes()))
        if not self.identifies:
            return Picture(self._fitted_array(pixels), 0)
        return Picture(
            self._fitted_array(pixels), digest(pixels.tobytes()), _thumbnail(_as_image(pixels)), pixels.shape[:2]
        )

    def _from_deep(self, pixels: Array, opacity: Images | None = None) -> Picture:
        is_transparent = opacity is not None and opacity.min() < 255
        # What lies under a clear pixel says nothing of the data's range.
        shown = pixels[opacity > 0] if opacity is not None and is_transparent and opacity.any() else pixels
        known = shown[np.isfinite(shown)] if pixels.dtype.kind == "f" else shown
        if not known.size:
            raise UnreadableError("it has no values that are numbers")
        extent = float(known.min()), float(known.max())
        if self.pixel_range == "type":
            white = 1 if pixels.dtype.kind == "f" else 65535
            if not 0 <= extent[0] <= extent[1] <= white:
                raise UnreadableError(f"its values run from {extent[0]:g} to {extent[1]:g}, outside 0 to {white}")
            scaled = _bytes(pixels, 0, white)
        else:
            scaled = _bytes(pixels, *(extent if self.pixel_range == "measure" else self.pixel_range))
        content = pixels.astype("<f8" if pixels.dtype.kind == "f" else "<i8") if self.digests_all_bits else scaled
        stretched, identity = _bytes(pixels, *extent), content.tobytes()
        if opacity is not None and is_transparent:
            scaled, stretched = (np.asarray(_as_image(np.dstack([each, opacity]))) for each in (scaled, stretched))
            identity += opacity.tobytes()
        thumbnail = _thumbnail(_as_image(stretched))
        is_16_bit = pixels.dtype.kind == "u" and pixels.dtype.itemsize == 2
        return Picture(self._fitted_array(scaled), digest(identity), thumbnail, pixels.shape[:2], extent, is_16_bit)

    def from_files(self, paths: Iterable[str]) -> Iterator[Picture | UnreadableError]:
        """In parallel and in order, with only a few in memory at a time."""
        threads = min(os.cpu_count() or 1, MOST_THREADS)
        remaining = iter(paths)
        with ThreadPoolExecutor(threads) as pool:
            while window := list(itertools.islice(remaining, threads * FILES_PER_JOB * 4)):
                size = min(FILES_PER_JOB, math.ceil(len(window) / threads))
                jobs = [window[start : start + size] for start in range(0, len(window), size)]
                for results in (map if _is_small(window[0]) else pool.map)(self._job, jobs):
                    yield from results

    def _job(self, paths: list[str]) -> list[Picture | UnreadableError]:
        results: list[Picture | UnreadableError] = []
        for path in paths:
            try:
                results.append(self.from_file(path))
            except UnreadableError as error:
                results.append(UnreadableError(str(error)))  # without the traceback, which holds the pixels
        return results

    def _fitted_array(self, pixels: Array) -> Images:
        if pixels.shape == self.shape:
            return pixels
        if pixels.shape[2:] not in ((), (1,), (2,), (3,), (4,)):
            advice = "; put its channels last" if pixels.shape[0] in (1, 3, 4, self.shape[2]) else ""
            raise InputError(f"an image of shape {pixels.shape} cannot be fitted to an input of {self.shape}{advice}")
        return self._fitted(_as_image(pixels))

    def _fitted(self, image: Image.Image) -> Images:
        height, width, channels = self.shape
        if channels not in MODES:
            raise InputError(f"pictures have 1 or 3 channels, but the model's `input` has {channels}")
        if image.mode != MODES[channels]:
            image = image.convert(MODES[channels])
        if image.size == (width, height):
            pass
        elif self.resize == "crop" and self.antialias:
            image = ImageOps.fit(image, (width, height), Image.Resampling.BILINEAR)
        elif self.resize == "crop":
            scale = min(image.width / width, image.height / height)
            left, top = (image.width - width * scale) / 2, (image.height - height * scale) / 2
            image = _sampled(image, (width, height), (left, top, image.width - left, image.height - top))
        elif self.resize == "pad":
            scale = min(width / image.width, height / image.height)
            size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
            inner, image = self._stretched(image, size), Image.new(image.mode, (width, height))
            image.paste(inner, ((width - size[0]) // 2, (height - size[1]) // 2))
        else:
            image = self._stretched(image, (width, height))
        return np.asarray(image).reshape(self.shape)

    def _stretched(self, image: Image.Image, size: tuple[int, int]) -> Image.Image:
        if self.antialias:
            return image.resize(size, Image.Resampling.BILINEAR)
        return _sampled(image, size, (0, 0, *image.size))


@dataclass(frozen=True)
class CentreDecoder(Decoder):
    """Fits a picture to a square as timm does for its ImageNet weights: a bicubic resize, then a crop of the centre."""

    share: float = 1  # of the shorter side, that is kept

    def _fitted_array(self, pixels: Array) -> Images:
        return self._fitted(_as_image(pixels)) if pixels.shape == self.shape else super()._fitted_array(pixels)

    def _fitted(self, image: Image.Image) -> Images:
        side = self.shape[0]
        shorter = math.floor(side / self.share)

        def kept(length: int) -> tuple[float, float]:
            """Where the crop lies in the original, so that a long strip is never enlarged whole."""
            resized = shorter * length // min(image.size)
            start = round((resized - side) / 2)
            return start * length / resized, (start + side) * length / resized

        (left, right), (top, bottom) = kept(image.width), kept(image.height)
        return super()._fitted(image.resize((side, side), Image.Resampling.BICUBIC, (left, top, right, bottom)))


def _sampled(image: Image.Image, size: tuple[int, int], box: tuple[float, float, float, float]) -> Image.Image:
    """Each new pixel comes from the four nearest old ones alone, however far the picture shrinks."""
    return image.transform(size, Image.Transform.EXTENT, box, Image.Resampling.BILINEAR)


def _is_small(path: str) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) < LEAST_BYTES_FOR_THREADS  # noqa: PTH113, PTH202


def _plain(image: Image.Image) -> Image.Image:
    """As opaque 8-bit grey or RGB."""
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        image = _over_ground(image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)


def _over_ground(image: Image.Image) -> Image.Image:
    """The ground is white, unless a light drawing would vanish on it."""
    over_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    is_blank = np.asarray(over_white).min() >= NEARLY_WHITE
    if is_blank and np.ptp(np.asarray(image.getchannel("A"))):
        return Image.alpha_composite(Image.new("RGBA", image.size, "black"), image)
    return over_white


def _as_image(pixels: Images) -> Image.Image:
    if pixels.shape[2:] in ((), (2,), (3,), (4,)):
        return _plain(Image.fromarray(pixels))
    return Image.fromarray(pixels.mean(axis=2).astype(np.uint8))


def _thumbnail(image: Image.Image) -> bytes:
    if min(image.size) < LEAST_SIDE_FOR_COPIES:
        return bytes(THUMBNAIL_SIDE**2)
    return image.convert("L").resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BILINEAR).tobytes()


def _without_jpeg_header(content: bytes) -> bytes:
    """The compressed pixels, which stay the same when a program edits only the tags."""
    start = 2
    while content[start : start + 1] == b"\xff" and content[start + 1 : start + 2] != JPEG_START_OF_SCAN:
        start += 2 + int.from_bytes(content[start + 2 : start + 4])
    return content[start:] or content


def _bytes(pixels: Array, black: float, white: float) -> Images:
    """Values beyond the two are clipped, and one that is not a number is black."""
    above_black = pixels if black == 0 else pixels.astype(np.float64) - black
    scaled = above_black * np.float32(255 / ((white - black) or 1))
    return np.asarray(np.rint(np.nan_to_num(scaled).clip(0, 255)), np.uint8)
