"""A finished run or a pretrained model as a Keras model, and as a predictor."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import keras
import numpy as np

from builder.data.dataset import Images, filled_up
from builder.model.network import EAGER_BATCH, build_model, features_of
from builder.model.stored import copy_weights, load_model
from builder.plan import make_plan
from builder.runs.folder import RunFolder
from builder.runs.model import TrainedModel
from builder.runs.predictor import Answers, Predictor, pad_single_image, predictor_of, some_answers, with_distances
from builder.training.devices import backend
from builder.training.pretrained import Pretrained

LEAST_MACS_FOR_FAST_LAYERS = 10_000_000  # a lighter model would be done before they are built


def trained_model(trained: TrainedModel) -> keras.Model:
    """Its best weights, in a model that takes raw pixels."""
    trained.require_trained()
    plan = make_plan(trained.config)
    if isinstance(trained, Pretrained):
        model = build_model(plan, trained.normalize, seed=0)
        trained.weights.load_whole(model, plan)
        return model
    assert isinstance(trained, RunFolder)
    return load_model(plan, trained.normalize, trained.model_file)


def with_features(trained: TrainedModel, model: keras.Model) -> keras.Model:
    """The same layers, giving the outputs and the features."""
    return keras.Model(model.input, [model.output, features_of(model, make_plan(trained.config))])


def keras_predictor(trained: TrainedModel, model: keras.Model | None = None) -> Predictor:
    """From the stock layers that are saved and exported."""
    with _placed(trained):
        return predictor_of(trained, pad_single_image(_answering(trained, model or trained_model(trained))))


def quick_predictor(trained: TrainedModel, model: keras.Model | None = None) -> Predictor:
    """The same outputs, but for rounding. From the first full batch on, they come from the CPU's faster layers."""
    with _placed(trained):
        ready, plan = model or trained_model(trained), make_plan(trained.config)
    stock = keras_predictor(trained, ready)
    if keras.backend.backend() != "tensorflow" or _is_on_gpu(trained) or plan.macs < LEAST_MACS_FOR_FAST_LAYERS:
        return stock
    fast_answer: Callable[[Images], Answers] | None = None
    building = threading.Lock()

    def answer(images: Images) -> Answers:
        nonlocal fast_answer
        with building, _placed(trained):
            if fast_answer is None and len(images) >= stock.batch_size:
                from builder.model.cpu_layers import CpuAssembler

                fast = CpuAssembler().model(plan, trained.normalize)
                copy_weights(ready, fast, [node.name for node in plan.layers if node.account.params])
                fast_answer = _answering(trained, fast)
        if fast_answer is None:
            return stock.answer(images)
        return some_answers(fast_answer(filled_up(images, max(stock.batch_size, EAGER_BATCH))), slice(len(images)))

    return predictor_of(trained, answer)


def _is_on_gpu(trained: TrainedModel) -> bool:
    return trained.config.train.device != "cpu" and backend().find_gpu() is not None


def _placed(trained: TrainedModel) -> AbstractContextManager[Any]:
    return keras.device("cpu:0") if trained.config.train.device == "cpu" else nullcontext()


def _answering(trained: TrainedModel, model: keras.Model) -> Callable[[Images], Answers]:
    both, references = with_features(trained, model), trained.references()
    # Where there is a GPU, Keras would compile with XLA, and do so also for a call on the CPU, where that is slow.
    both.jit_compile = keras.backend.backend() == "jax"
    in_use = threading.Lock()  # Keras keeps a call's state in the model

    def answer(images: Images) -> Answers:
        with in_use, _placed(trained), backend().full_float32():
            outputs, features = both.predict_on_batch(images.astype(np.float32))
        return with_distances({"outputs": outputs, "features": features}, references)

    return answer
