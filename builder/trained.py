"""A finished run as a Keras model, and as a predictor."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import keras
import numpy as np

from builder.data.dataset import Images, filled_up
from builder.model.network import EAGER_BATCH, build_model, features_of
from builder.model.pretrained import load_timm_weights
from builder.model.stored import copy_weights, load_model
from builder.plan import make_plan
from builder.runs.imagenet import ImageNetModel
from builder.runs.predictor import Answers, Predictor, pad_single_image, some_answers
from builder.runs.run import Run
from builder.tasks.thresholds import distances
from builder.training.devices import backend

LEAST_MACS_FOR_FAST_LAYERS = 10_000_000  # a lighter model would be done before they are built


def trained_model(run: Run) -> keras.Model:
    """The run's best weights, in a model that takes raw pixels."""
    run.require_trained()
    plan = make_plan(run.config)
    if isinstance(run, ImageNetModel):
        model = build_model(plan, run.record.data.normalize, seed=0)
        load_timm_weights(model, plan, run.repository, with_head=True)
        return model
    return load_model(plan, run.record.data.normalize, run.model_file)


def with_features(run: Run, model: keras.Model) -> keras.Model:
    """The same layers, giving the outputs and the features."""
    return keras.Model(model.input, [model.output, features_of(model, make_plan(run.config))])


def keras_predictor(run: Run, model: keras.Model | None = None) -> Predictor:
    """From the stock layers that are saved and exported."""
    with _placed(run):
        return run.predictor(pad_single_image(_answering(run, model or trained_model(run))))


def quick_predictor(run: Run, model: keras.Model | None = None) -> Predictor:
    """The same outputs, but for rounding. From the first full batch on, they come from the CPU's faster layers."""
    with _placed(run):
        ready, plan = model or trained_model(run), make_plan(run.config)
    stock = keras_predictor(run, ready)
    if keras.backend.backend() != "tensorflow" or _is_on_gpu(run) or plan.macs < LEAST_MACS_FOR_FAST_LAYERS:
        return stock
    fast_answer: Callable[[Images], Answers] | None = None
    building = threading.Lock()

    def answer(images: Images) -> Answers:
        nonlocal fast_answer
        with building, _placed(run):
            if fast_answer is None and len(images) >= stock.batch_size:
                from builder.model.cpu_layers import CpuAssembler

                fast = CpuAssembler().model(plan, run.record.data.normalize)
                copy_weights(ready, fast, [node.name for node in plan.layers if node.account.params])
                fast_answer = _answering(run, fast)
        if fast_answer is None:
            return stock.answer(images)
        return some_answers(fast_answer(filled_up(images, max(stock.batch_size, EAGER_BATCH))), slice(len(images)))

    return run.predictor(answer)


def _is_on_gpu(run: Run) -> bool:
    return run.config.train.device != "cpu" and backend().find_gpu() is not None


def _placed(run: Run) -> AbstractContextManager[Any]:
    return keras.device("cpu:0") if run.config.train.device == "cpu" else nullcontext()


def _answering(run: Run, model: keras.Model) -> Callable[[Images], Answers]:
    both, references = with_features(run, model), run.references()
    # Where there is a GPU, Keras would compile with XLA, and do so also for a call on the CPU, where that is slow.
    both.jit_compile = keras.backend.backend() == "jax"
    in_use = threading.Lock()  # Keras keeps a call's state in the model

    def answer(images: Images) -> Answers:
        with in_use, _placed(run), backend().full_float32():
            outputs, features = both.predict_on_batch(images.astype(np.float32))
        answers = {"outputs": outputs, "features": features}
        if references is not None:
            answers["distance"] = distances(features, references)[:, None]
        return answers

    return answer
