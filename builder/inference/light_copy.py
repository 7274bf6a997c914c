"""A model's LiteRT copy in the cache. Once it is there, using the model no longer waits for Keras to start."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from builder.data.cache import recalled, remembered
from builder.data.dataset import Array, Images
from builder.export.card import Card
from builder.export.runtimes import litert_runner
from builder.plan import make_plan
from builder.runs.model import TrainedModel
from builder.runs.predictor import Answers, joined_answers, with_distances
from builder.startup import import_keras, native_logs, without_logging_setup
from builder.support.hardware import core_count
from builder.support.process import one_at_a_time
from builder.support.progress import Progress
from builder.tasks.rules import Rule

VERSION = 1  # raise it when the copy of a model would be another
MOST_PARAMS = 50_000_000  # converting takes several times the weights' memory
LEAST_PARAMS_TO_MENTION = 2_000_000
MOST_INTERPRETERS = 4  # each packs the weights anew
PIXELS_AT_ONCE = 16 * 32 * 32  # more would fall out of a core's cache
NO_COPY = np.empty(0, np.uint8)


def light_answer(model: TrainedModel, progress: Progress) -> Callable[[Images], Answers] | None:
    """None where LiteRT cannot run the model, or where the copy cannot be made or kept."""
    plan = make_plan(model.config)
    if plan.params > MOST_PARAMS:
        return None
    # The rule and the names are applied outside, so runs that differ only in those share a copy.
    card = Card.of(model, has_features=True).model_copy(update={"rule": Rule()})
    key = f"light copy {VERSION} {model.network_identity}"
    content = recalled(key)
    if content is None:
        import_keras(progress.verbose)
        import keras

        if keras.backend.backend() != "tensorflow":
            return None
        if plan.params >= LEAST_PARAMS_TO_MENTION:
            progress.note(f"Preparing {model.config.name}, so that it starts at once from now on")
        try:
            content = remembered(key, lambda: _verified_copy(model, card, progress))
        except OSError:  # predicting must work on a full or read-only disk
            return None
    return _answering(content.tobytes(), card, model.references()) if len(content) else None


def _verified_copy(model: TrainedModel, card: Card, progress: Progress) -> Array:
    import keras

    from builder.export import litert
    from builder.export.serving import Served
    from builder.export.verify import FEW_IMAGES, require_same_answers, sample_photographs
    from builder.trained import keras_predictor, trained_model, with_features

    with keras.device("cpu:0"), TemporaryDirectory() as scratch:
        network, path = trained_model(model), Path(scratch, "model.tflite")
        images = sample_photographs(card.decoder).images(slice(FEW_IMAGES))
        expected = keras_predictor(model, network).answer(images)
        try:
            with one_at_a_time(), native_logs(progress.verbose), without_logging_setup():
                litert.write(Served(with_features(model, network), card), path)
                content = path.read_bytes()
                require_same_answers(model.task, expected, litert_runner(content, card, threads=1)(images))
        except OSError:
            raise
        except Exception:  # the converter and the runtime each have errors of their own, and Keras can still answer
            return NO_COPY
    return np.frombuffer(content, np.uint8)


def _answering(content: bytes, card: Card, references: Array | None) -> Callable[[Images], Answers]:
    """Cores that each take images of their own are faster than cores that share every layer."""
    count = min(core_count(), MOST_INTERPRETERS)
    at_once = max(1, PIXELS_AT_ONCE // (card.input[0] * card.input[1]))
    loading = threading.Lock()

    @cache
    def runner(number: int) -> Callable[[Images], Answers]:
        return litert_runner(content, card, threads=core_count() // count)

    def on_one(number: int, images: Images) -> Answers:
        with loading:
            run = runner(number)
        parts = [run(images[start : start + at_once]) for start in range(0, len(images), at_once)]
        return parts[0] if len(parts) == 1 else joined_answers(parts)

    def answer(images: Images) -> Answers:
        if len(images) < count:
            answers = on_one(0, images)
        else:
            with ThreadPoolExecutor(count) as pool:
                answers = joined_answers(list(pool.map(on_one, range(count), np.array_split(images, count))))
        return with_distances(answers, references)

    return answer
