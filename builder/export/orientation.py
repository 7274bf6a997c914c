"""A JPEG's or a PNG's orientation, read inside a TensorFlow graph from the places that Pillow reads it from.

TensorFlow reads no tags, and phones store most portraits lying on their side.
"""

from typing import Any

import numpy as np
import tensorflow as tf

ORIENTATION_TAG, ENTRY_BYTES, MOST_ENTRIES = 274, 12, 256
TAG_BYTES = 2**17  # that are looked at, from the start of a file's EXIF
JPEG_EXIF, PNG_EXIF = b"Exif\0\0", b"eXIf"
PNG_EXIF_AS_TEXT, PNG_XMP = b"Raw profile type exif\0", b"XML:com.adobe.xmp\0"


def orientation_of(content: Any) -> Any:
    """From 1 to 8. EXIF says it, or else XMP."""
    exif, xmp = tf.cond(tf.io.is_jpeg(content), lambda: _jpeg_tags(content), lambda: _png_tags(content))
    orientation = tf.concat([_in_exif(exif), _in_xmp(xmp), [1]], axis=0)[0]
    return tf.where((orientation >= 1) & (orientation <= 8), orientation, 1)


def _jpeg_tags(content: Any) -> tuple[Any, Any]:
    return _after(content, JPEG_EXIF), content


def _png_tags(content: Any) -> tuple[Any, Any]:
    # As text, EXIF is three lines of heading, and then hexadecimal digits.
    digits = tf.strings.regex_replace(_png_text(content, PNG_EXIF_AS_TEXT), r"^\n.*\n.*\n|\n", "")
    values = _numbers(tf.strings.lower(digits))
    values = tf.reshape(tf.where(values > ord("9"), values - ord("a") + 10, values - ord("0")), (-1, 2))
    every_byte = tf.constant([bytes([value]) for value in range(256)])
    from_text = tf.strings.reduce_join(tf.gather(every_byte, (values[:, 0] * 16 + values[:, 1]) % 256))
    # The chunk's name is looked for with the byte order after it, as the pixels may well hold any four bytes.
    chunks = [order + _after(content, PNG_EXIF + order) for order in (b"II*\0", b"MM\0*")]
    found = tf.stack([*chunks, _after(from_text, JPEG_EXIF), from_text])
    return found[tf.argmax(tf.strings.length(found) > 4)], _png_text(content, PNG_XMP)


def _png_text(content: Any, keyword: bytes) -> Any:
    """The text under a keyword, in any of PNG's three kinds of chunk."""
    text = _chunk(content, b"tEXt" + keyword) + _chunk(content, b"iTXt" + keyword + b"\0\0\0\0")
    compressed = _chunk(content, b"zTXt" + keyword + b"\0") + _chunk(content, b"iTXt" + keyword + b"\1\0\0\0")
    return tf.cond(compressed == "", lambda: text, lambda: tf.io.decode_compressed(compressed, "ZLIB"))


def _chunk(content: Any, mark: bytes) -> Any:
    """The rest of the PNG chunk that begins with this mark, whose length stands before it."""
    rest = _after(content, mark)
    start = tf.maximum(tf.strings.length(content) - tf.strings.length(rest) - len(mark) - 4, 0)
    length = tf.io.decode_raw(tf.strings.substr(content, start, 4), tf.int32, little_endian=False)[0]
    return tf.strings.substr(rest, 0, tf.maximum(length - len(mark) + 4, 0))


def _in_exif(exif: Any) -> Any:
    """The value of the orientation entry in the first directory, if there is one. A later one is the thumbnail's."""
    numbers = _numbers(exif)
    is_little_endian = numbers[0] == ord("I")

    def read(places: Any, size: int) -> Any:
        weights = 256 ** np.arange(size)
        parts = tf.gather(numbers, (places[..., None] + np.arange(size)) % TAG_BYTES)
        return tf.reduce_sum(parts * tf.where(is_little_endian, weights, weights[::-1]), axis=-1)

    directory = read(tf.constant(4, tf.int64), 4)
    entries = directory + 2 + ENTRY_BYTES * tf.range(tf.minimum(read(directory, 2), MOST_ENTRIES))
    entries = tf.boolean_mask(entries, read(entries, 2) == ORIENTATION_TAG)
    is_long = read(entries + 2, 2) == 4
    return tf.where(is_long, read(entries + 8, 4), read(entries + 8, 2))


def _in_xmp(xmp: Any) -> Any:
    starts = [tf.strings.substr(_after(xmp, b"tiff:Orientation" + mark), 0, 1) for mark in (b'="', b">")]
    return tf.cast(tf.io.decode_raw(tf.strings.join(starts), tf.uint8), tf.int64) - ord("0")


def _numbers(content: Any) -> Any:
    return tf.cast(tf.io.decode_raw(content, tf.uint8, fixed_length=TAG_BYTES), tf.int64)


def _after(content: Any, mark: bytes) -> Any:
    """What follows the mark, or nothing."""
    parts = tf.raw_ops.StringSplitV2(input=[content], sep=mark, maxsplit=1).values
    return tf.concat([parts, [b"", b""]], axis=0)[1]
