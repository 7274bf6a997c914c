"""Opening a picture's file, whatever its format."""

import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from PIL import ExifTags, Image, UnidentifiedImageError

from builder.errors import InputError, require_extra
from builder.support import limits

FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "PPM")
HEIC_MARKS = (b"ftypheic", b"ftypheix", b"ftypheim", b"ftypheis", b"ftyphevc", b"ftypmif1", b"ftypmsf1")
PILLOW_ERRORS = OSError, ValueError, SyntaxError, EOFError, TypeError, RuntimeError, struct.error
# By EXIF orientation. Pillow's exif_transpose also rewrites the tags, and fails on one that is malformed.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

_LIMIT_LOCK = threading.Lock()


class UnreadableError(InputError):
    """Says why, and leaves naming the file to the caller."""


def opened(file: BinaryIO) -> Image.Image:
    """Not yet decoded. It takes a file and not a path, as by its path Pillow scrambles a rotated TIFF."""
    try:
        image = Image.open(file, formats=FORMATS)
    except UnidentifiedImageError:
        file.seek(4)
        if not file.read(8).startswith(HEIC_MARKS):
            raise UnreadableError("not a JPEG, PNG, WebP, BMP, TIFF, GIF, AVIF, PPM or HEIC image") from None
        file.seek(0)
        return _heic(file)
    _require_within_limit(image.size)
    return image


def _heic(file: BinaryIO) -> Image.Image:
    require_extra("heic", "pillow_heif")
    import pillow_heif

    picture = pillow_heif.open_heif(file)  # which turns it upright too
    _require_within_limit(picture.size)
    return Image.frombytes(picture.mode, picture.size, picture.data, "raw", picture.mode, picture.stride)


def _require_within_limit(size: tuple[int, int]) -> None:
    if size[0] * size[1] > limits.IMAGE_PIXELS:
        raise Image.DecompressionBombError


@contextmanager
def our_pixel_limit() -> Iterator[None]:
    """Pillow's limit is global and the caller's, so it is raised only while one picture needs that."""
    with _LIMIT_LOCK:
        theirs = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = limits.IMAGE_PIXELS // 2  # Pillow refuses twice its setting
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = theirs


def upright(image: Image.Image) -> Image.Image:
    image.load()
    turn = TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return image if turn is None else image.transpose(turn)
