"""The SavedModel: raw pixels in, probabilities and a label out, with TensorFlow alone."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from builder.data.dataset import Array, Images


def write(model: keras.Model, classes: Sequence[str], path: Path) -> None:
    def serve(image: Any) -> dict[str, Any]:
        probabilities = model(tf.cast(image, tf.float32), training=False)
        return {"probabilities": probabilities, "label": tf.gather(list(classes), tf.argmax(probabilities, axis=-1))}

    # tf.saved_model.save would write a file whose variables a server cannot find.
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serving_default", serve, [tf.TensorSpec(model.input.shape, tf.uint8, name="image")])
    archive.write_out(str(path), verbose=False)


def load(path: Path) -> Callable[[Images], Array]:
    loaded = tf.saved_model.load(str(path))
    return lambda images: loaded.signatures["serving_default"](image=images)["probabilities"].numpy()
