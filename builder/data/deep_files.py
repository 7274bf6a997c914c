"""Pictures of more than 8 bits, in the forms that Pillow alone would read otherwise than their 8-bit twins."""

import io
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import Image, TiffImagePlugin

from builder.data.dataset import Array, Images
from builder.data.picture_files import FORMATS, UnreadableError, upright

OTHER_BYTE_ORDER = {";16B": ";16L", ";16L": ";16B", ";16N": ";16B"}
WHITE = 2**16 - 1
WHITE_IS_ZERO, PLANES = 0, 2  # TIFF's values for its photometric interpretation, and its planar configuration


class DeepPixels(NamedTuple):
    values: Array
    opacity: Images | None = None


def grey_pixels(image: Image.Image) -> DeepPixels:
    values = np.asarray(upright(image))
    if _tiff_tag(image, TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == WHITE_IS_ZERO:
        if values.dtype.kind != "u":
            raise UnreadableError("a TIFF of floats or signed numbers with white as zero does not say what is black")
        values = WHITE - values
    return _without_clear_colour(values, image)


def is_deep_colour(image: Image.Image) -> bool:
    """Whether an image that is not yet decoded has 16 bits for each colour. Pillow would keep only the high 8."""
    has_deep_tiles = any(_raw_mode(tile)[-4:] in OTHER_BYTE_ORDER for tile in getattr(image, "tile", []))
    return image.mode in ("RGB", "RGBA") and (has_deep_tiles or _has_deep_planes(image))


def colour_pixels(file: BinaryIO) -> DeepPixels:
    """Read a second time in the wrong byte order, the file gives its low 8 bits."""
    file.seek(0)
    content = file.read()
    image = Image.open(io.BytesIO(content), formats=FORMATS)
    mode = _raw_mode(image.tile[0])
    if mode == "LA;16B":  # Pillow has no other order for it, but its four bytes can pass for four channels
        return without_alpha(np.ascontiguousarray(_decoded(content, lambda _: "RGBA")).view(">u2").astype(np.uint16))
    if _has_deep_planes(image):
        if image.tile[0].codec_name != "raw":
            raise UnreadableError("a compressed 16-bit TIFF with a plane for each colour; save it interleaved")
        order = ";16L" if content.startswith(b"II") else ";16B"
        high = _decoded(content, lambda plane: plane[0] + order)
        low = _decoded(content, lambda plane: plane[0] + OTHER_BYTE_ORDER[order])
    else:
        high = _decoded(content, lambda same: same)
        low = _decoded(content, lambda same: same[:-4] + OTHER_BYTE_ORDER[same[-4:]])
        if mode.startswith("RGBa"):  # Pillow divides each byte by its opacity, which spoils the low ones
            low = np.where(high[..., 3:] < 255, high, low)
    values = high.astype(np.uint16) * 256 + low
    return without_alpha(values) if image.mode == "RGBA" else _without_clear_colour(values, image)


def without_alpha(values: Array) -> DeepPixels:
    """For 16-bit pixels whose last channel is their opacity."""
    colours = values[..., 0] if values.shape[2] == 2 else values[..., :3]
    return DeepPixels(colours, np.rint(values[..., -1] * (255 / WHITE)).astype(np.uint8))


def _without_clear_colour(values: Array, image: Image.Image) -> DeepPixels:
    """A PNG may name one colour that stands for transparency."""
    if "transparency" not in image.info:
        return DeepPixels(values)
    is_clear = np.all(np.atleast_3d(values) == image.info["transparency"], axis=2)
    return DeepPixels(values, np.where(is_clear, 0, 255).astype(np.uint8))


def _decoded(content: bytes, raw_mode_for: Callable[[str], str]) -> Array:
    image, tiles = Image.open(io.BytesIO(content), formats=FORMATS), []
    for tile in image.tile:
        mode = raw_mode_for(_raw_mode(tile))
        tiles.append(tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode))
    image.tile = tiles
    return np.asarray(upright(image))


def _has_deep_planes(image: Image.Image) -> bool:
    has_planes = _tiff_tag(image, TiffImagePlugin.PLANAR_CONFIGURATION) == PLANES
    return has_planes and 16 in _tiff_tag(image, TiffImagePlugin.BITSPERSAMPLE)


def _tiff_tag(image: Image.Image, number: int) -> Any:
    return image.tag_v2.get(number) if isinstance(image, TiffImagePlugin.TiffImageFile) else None


def _raw_mode(tile: Any) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) else tile.args)
