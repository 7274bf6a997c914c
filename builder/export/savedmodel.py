"""The SavedModel: raw pixels in, probabilities and a label out, with TensorFlow alone."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from builder.data.dataset import Array, Images
from builder.scores import THRESHOLD


def write(model: keras.Model, task: str, classes: Sequence[str], path: Path) -> None:
    def serve(image: Any) -> dict[str, Any]:
        outputs = model(tf.cast(image, tf.float32), training=False)
        if task in ("regression", "multilabel"):
            return {"values" if task == "regression" else "probabilities": outputs}
        chosen = tf.cast(outputs[:, 0] > THRESHOLD, tf.int64) if task == "binary" else tf.argmax(outputs, axis=-1)
        return {"probabilities": outputs, "label": tf.gather(list(classes), chosen)}

    # tf.saved_model.save would write a file whose variables a server cannot find.
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serving_default", serve, [tf.TensorSpec(model.input.shape, tf.uint8, name="image")])
    archive.write_out(str(path), verbose=False)


def load(path: Path) -> Callable[[Images], Array]:
    loaded = tf.saved_model.load(str(path))

    def call(images: Images) -> Any:
        results = loaded.signatures["serving_default"](image=images)
        return results["values" if "values" in results else "probabilities"].numpy()

    return call
