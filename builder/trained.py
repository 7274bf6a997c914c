"""A finished run as a Keras model, and as a predictor."""

from collections.abc import Callable

import keras
import numpy as np

from builder.data.dataset import Images, filled_up
from builder.model.network import EAGER_BATCH, build_model, features_of
from builder.model.pretrained import load_timm_weights
from builder.model.stored import copy_weights, load_model
from builder.plan import make_plan
from builder.runs.imagenet import ImageNetModel
from builder.runs.predictor import Answers, Predictor, never_alone
from builder.runs.run import Run
from builder.tasks.thresholds import distances

LEAST_MACS_FOR_FAST_LAYERS = 10_000_000  # a lighter model would be done before they are built


def trained_model(run: Run) -> keras.Model:
    """The run's best weights, in a model that takes raw pixels."""
    run.require_trained()
    plan = make_plan(run.config)
    if isinstance(run, ImageNetModel):
        model = build_model(plan, run.record.data.normalize)
        load_timm_weights(model, plan, run.repository, with_head=True)
        return model
    return load_model(plan, run.record.data.normalize, run.model_file)


def with_features(run: Run, model: keras.Model) -> keras.Model:
    """The same layers, giving the outputs and the features."""
    return keras.Model(model.input, [model.output, features_of(model, make_plan(run.config))])


def keras_predictor(run: Run, model: keras.Model | None = None) -> Predictor:
    return run.predictor(never_alone(_answering(run, model or trained_model(run))))


def quick_predictor(run: Run, model: keras.Model | None = None) -> Predictor:
    """The same outputs, but for rounding. From the first full batch on, they come from the CPU's faster layers."""
    ready, plan = model or trained_model(run), make_plan(run.config)
    stock = keras_predictor(run, ready)
    is_on_cpu = keras.backend.backend() == "tensorflow" and not keras.distribution.list_devices("gpu")
    if not is_on_cpu or plan.macs < LEAST_MACS_FOR_FAST_LAYERS:
        return stock
    fast_answer: Callable[[Images], Answers] | None = None

    def answer(images: Images) -> Answers:
        nonlocal fast_answer
        if fast_answer is None and len(images) < stock.batch_size:
            return stock.answer(images)
        if fast_answer is None:
            from builder.model.cpu_layers import CpuAssembler

            fast = CpuAssembler().model(plan, run.record.data.normalize)
            copy_weights(ready, fast, [node.name for node in plan.layers if node.account.params])
            fast_answer = _answering(run, fast)
        filled = filled_up(images, max(stock.batch_size, EAGER_BATCH))
        return {name: values[: len(images)] for name, values in fast_answer(filled).items()}

    return run.predictor(answer)


def _answering(run: Run, model: keras.Model) -> Callable[[Images], Answers]:
    both, references = with_features(run, model), run.references()

    def answer(images: Images) -> Answers:
        outputs, features = both.predict_on_batch(images.astype(np.float32))
        answers = {"outputs": outputs, "features": features}
        if references is not None:
            answers["distance"] = distances(features, references)[:, None]
        return answers

    return answer
