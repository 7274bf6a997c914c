"""JPEG and PNG files fitted inside a TensorFlow graph, as `Decoder` fits them outside one."""

from typing import Any

import tensorflow as tf

from builder.export.card import Card
from builder.export.orientation import orientation_of

GREY = (0.299, 0.587, 0.114)  # as Pillow weighs red, green and blue


def can_fit_files(card: Card) -> bool:
    """TensorFlow's decoder cannot scale deep pictures by a range of their own."""
    return card.input[2] in (1, 3) and card.pixel_range == "type"


def fitted_files(files: Any, card: Card) -> Any:
    def fitted(content: Any) -> Any:
        image = _upright(_decoded(content), orientation_of(content))
        if card.input[2] == 1:
            image = tf.round(tf.reduce_sum(image * GREY, axis=-1, keepdims=True))
        return tf.saturate_cast(tf.round(_resized(image, card)), tf.uint8)

    return tf.map_fn(fitted, files, fn_output_signature=tf.TensorSpec(card.input, tf.uint8))


def _decoded(content: Any) -> Any:
    def from_jpeg() -> Any:
        return tf.cast(tf.io.decode_jpeg(content, channels=3, dct_method="INTEGER_ACCURATE"), tf.float32)

    def from_png() -> Any:
        pixels = tf.cast(tf.io.decode_png(content, channels=4), tf.float32)
        opacity = pixels[..., 3:] / 255
        return pixels[..., :3] * opacity + 255 * (1 - opacity)

    return tf.cond(tf.io.is_jpeg(content), from_jpeg, from_png)


def _upright(image: Any, orientation: Any) -> Any:
    def is_one_of(*values: int) -> Any:
        return tf.reduce_any(tf.equal(orientation, values))

    turned = tf.cond(is_one_of(5, 6, 7, 8), lambda: tf.transpose(image, (1, 0, 2)), lambda: image)
    mirrored = tf.cond(is_one_of(2, 3, 6, 7), lambda: turned[:, ::-1], lambda: turned)
    return tf.cond(is_one_of(3, 4, 7, 8), lambda: mirrored[::-1], lambda: mirrored)


def _resized(image: Any, card: Card) -> Any:
    wanted = tf.constant(card.input[:2], tf.float32)
    size = tf.cast(tf.shape(image)[:2], tf.float32)
    if card.resize == "crop":
        scale = tf.reduce_max(wanted / size) / card.crop_share
        return tf.raw_ops.ScaleAndTranslate(
            images=image[None],
            size=card.input[:2],
            scale=[scale, scale],
            translation=(wanted - size * scale) / 2,
            kernel_type="triangle" if card.crop_share == 1 else "keyscubic",
        )[0]
    if card.resize == "pad":
        inner = tf.cast(tf.maximum(tf.round(size * tf.reduce_min(wanted / size)), 1), tf.int32)
        corner = (card.input[:2] - inner) // 2
        shrunk = tf.image.resize(image, inner, antialias=True)
        return tf.image.pad_to_bounding_box(shrunk, corner[0], corner[1], *card.input[:2])
    return tf.image.resize(image, card.input[:2], antialias=True)
