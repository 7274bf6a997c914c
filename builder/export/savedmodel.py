"""The SavedModel: raw pixels in, probabilities and a label out, with TensorFlow alone."""

import errno
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from builder.data.dataset import Array, Images
from builder.export.card import CARD_NAME, Card
from builder.export.encoded import can_fit_files, fitted_files
from builder.export.serving import Served
from builder.runs.predictor import Answers, pad_single_image
from builder.tasks import task_named
from builder.tasks.rules import SURE

EXTRA_ASSETS = "assets.extra"  # TensorFlow's place for files that the graph does not read
ENCODED = "encoded"  # the signature that takes files


def _with_words(results: dict[str, Any], card: Card) -> dict[str, Any]:
    """Adds each image's `label` or `tags`, and its `verdict` where a rule can withhold an answer."""
    rule, task, outputs = card.rule, task_named(card.task), results[card.outputs["outputs"]]
    predicted, confidence = task.choice(outputs, rule, card.classes, keras.ops)
    verdict = tf.fill(tf.shape(outputs)[:1], SURE)
    for refusal, is_refused in rule.refused(confidence, results.get("distance")).items():
        verdict = tf.where(is_refused, refusal, verdict)
    words = {"verdict": verdict} if rule.withholds else {}
    if task.gives_labels and predicted.shape.rank == 1:
        words["label"] = tf.where(verdict == SURE, tf.gather(list(card.classes), predicted), verdict)
    elif task.gives_labels:
        words["tags"] = tf.where(predicted & (verdict == SURE)[:, None], list(card.classes), "")
    return results | words


def _as_ruled_columns(words: dict[str, Array], card: Card) -> Array:
    """The graph's own answers, in the form that a predictor reads."""
    given = words["label"][:, None] if "label" in words else words["tags"]
    columns = [given == np.array([name.encode() for name in card.classes], object)]
    columns += [words["verdict"][:, None] == refusal.encode() for refusal in card.rule.refusals]
    return np.concatenate(columns, axis=1).astype(np.float32)


@contextmanager
def plain_path() -> Iterator[Path]:
    """TensorFlow reads a path as a pattern, so it is never given one of the user's, which may hold [ or *."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, "model")


def write(served: Served, path: Path) -> None:
    card = served.card

    def from_pixels(image: Any) -> dict[str, Any]:
        # A server does not hold its input to the signature, and a network that ends in a pool takes any size.
        return _with_words(served.numbers(tf.ensure_shape(image, served.image_spec().shape)), card)

    def from_files(file: Any) -> dict[str, Any]:
        return pixel_function(fitting(file))  # type: ignore[no-any-return]

    # The archive traces each endpoint twice, and these are traced once.
    file_spec = tf.TensorSpec((None,), tf.string, name="file")
    fitting = tf.function(lambda file: fitted_files(file, card), [file_spec], autograph=False)
    pixel_function = tf.function(from_pixels, [served.image_spec()], autograph=False)
    endpoints = {"serving_default": (pixel_function, served.image_spec())}
    if can_fit_files(card):
        endpoints[ENCODED] = from_files, file_spec
    write_endpoints(served.model, endpoints, path)
    (path / EXTRA_ASSETS).mkdir()
    (path / EXTRA_ASSETS / CARD_NAME).write_text(card.model_dump_json(indent=1), encoding="utf-8")


def write_endpoints(model: keras.Model, endpoints: dict[str, tuple[Any, Any]], path: Path) -> None:
    """Each endpoint is a function and the description of its input."""
    # tf.saved_model.save would write a file whose variables a server cannot find.
    archive = keras.export.ExportArchive()
    archive.track(model)
    for name, (function, spec) in endpoints.items():
        archive.add_endpoint(name, tf.function(function, [spec], autograph=False))
    with plain_path() as plain:
        try:
            archive.write_out(str(plain), verbose=False)
        except tf.errors.OpError as error:  # how TensorFlow reports a full disk
            raise OSError(errno.EIO, error.message, str(plain)) from None
        shutil.move(plain, path)


def read_card(path: Path) -> Card:
    return Card.model_validate_json((path / EXTRA_ASSETS / CARD_NAME).read_bytes())


class Loaded:
    def __init__(self, path: Path) -> None:
        self.card = read_card(path)
        with plain_path() as plain:
            self.model = tf.saved_model.load(str(shutil.copytree(path, plain)))

    def __call__(self, images: Images) -> Answers:
        return pad_single_image(self._from_pixels)(images)

    def _from_pixels(self, images: Images) -> Answers:
        results = {
            name: found.numpy() for name, found in self.model.signatures["serving_default"](image=images).items()
        }
        answers = {key: results[name] for key, name in self.card.outputs.items()}
        if results.keys() & {"label", "tags"}:
            answers["ruled"] = _as_ruled_columns(results, self.card)
        return answers

    def from_files(self, contents: list[bytes]) -> Array | None:
        """The outputs for encoded pictures, where this export takes them."""
        if ENCODED not in self.model.signatures:
            return None
        results = self.model.signatures[ENCODED](file=tf.constant(contents))
        return results[self.card.outputs["outputs"]].numpy()  # type: ignore[no-any-return]


def load(path: Path) -> tuple[Callable[[Images], Answers], Card]:
    loaded = Loaded(path)
    return loaded, loaded.card
