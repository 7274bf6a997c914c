"""Whatever a user has of an image, fitted as training fitted its own."""

import io
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeAlias

import numpy as np
from PIL import Image

from builder.data.dataset import Array, Images
from builder.data.images import Decoder, UnreadableError
from builder.data.pixels import pixel_scale, scaled
from builder.data.sources.listing import PICTURE_NAME
from builder.data.sources.walking import Walker
from builder.errors import InputError

OneImage: TypeAlias = Path | str | bytes | BinaryIO | Image.Image | Array
Inputs: TypeAlias = OneImage | Iterable[OneImage]


class Fitted(NamedTuple):
    path: str | None
    pixels: Images | UnreadableError


def fitted(inputs: Inputs, decoder: Decoder) -> Iterator[Fitted]:
    """In order. A folder stands for the pictures in it, and an array may hold many."""
    decoder = decoder.for_pixels_only
    is_one = _is_path(inputs) or _is_content(inputs) or hasattr(inputs, "__array__") or not isinstance(inputs, Iterable)
    items: Any = [inputs] if is_one and not _is_array_of_paths(inputs) else inputs
    for are_paths, group in itertools.groupby(items, _is_path):
        if are_paths:
            yield from _from_files(group, decoder)
        else:
            for item in group:
                yield from _from_memory(item, decoder)


def _is_path(item: object) -> bool:
    return isinstance(item, str | os.PathLike)


def _is_content(item: object) -> bool:
    """A file's bytes, or the open file."""
    return isinstance(item, bytes | bytearray | memoryview) or hasattr(item, "read")


def _from_content(item: Any, decoder: Decoder) -> Fitted:
    content = item.read() if hasattr(item, "read") else item
    if isinstance(content, str):
        raise InputError("a picture's file has to be opened with 'rb'")
    try:
        return Fitted(None, decoder.from_file(io.BytesIO(content)).pixels)
    except UnreadableError as error:
        return Fitted(None, error)


def _is_array_of_paths(inputs: Any) -> bool:
    return getattr(getattr(inputs, "dtype", None), "kind", "") in ("O", "U")


def _from_memory(item: Any, decoder: Decoder) -> Iterator[Fitted]:
    if isinstance(item, Image.Image):
        yield Fitted(None, decoder.from_image(item).pixels)
        return
    if _is_content(item):
        yield _from_content(item, decoder)
        return
    pixels = np.asarray(item)
    if pixels.ndim not in (2, 3, 4):
        raise InputError(
            "an image is a path, a file's bytes, a Pillow image, or an array of [height, width] or "
            f"[height, width, channels]; this is a {type(item).__name__} of shape {pixels.shape}"
        )
    has_channels = pixels.ndim == 3 and pixels.shape[2] in (1, 2, 3, 4, decoder.shape[2])
    if pixels.ndim == 3 and not has_channels and decoder.shape[2] > 1 and len(pixels) in (3, 4, decoder.shape[2]):
        raise InputError(
            f"an array of shape {pixels.shape} could be one image with its channels first, or {len(pixels)} grey "
            "images; give `array.transpose(1, 2, 0)` for the one, or `array[..., None]` for the others"
        )
    images = [pixels] if pixels.ndim == 2 or has_channels else pixels
    scale = pixel_scale(images, decoder.pixel_range)
    for image in images:
        yield Fitted(None, decoder.from_array(scaled(image, scale)).pixels)


def _from_files(paths: Iterable[Path | str], decoder: Decoder) -> Iterator[Fitted]:
    names, files = itertools.tee(_picture_files(paths))
    for name, result in zip(names, decoder.from_files(files), strict=True):
        yield Fitted(name, result if isinstance(result, UnreadableError) else result.pixels)


def _picture_files(paths: Iterable[Path | str]) -> Iterator[str]:
    for path in map(Path, paths):
        files = filter(_may_be_picture, Walker().files_under(path)) if path.is_dir() else iter([str(path)])
        first = next(files, None)
        if first is None:
            raise InputError(f"{path}: has no images in it")
        yield first
        yield from files


def _may_be_picture(file: str) -> bool:
    """As in training, a picture counts whatever its name."""
    if PICTURE_NAME.search(file):
        return True
    try:
        Decoder((1, 1, 1), "stretch").from_file(file)
    except UnreadableError:
        return False
    return True
