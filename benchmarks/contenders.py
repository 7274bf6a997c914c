"""Each way of training, in a process of its own, so that they can take turns and be measured apart."""

import itertools
import multiprocessing
import resource
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import zoo
from builder.data import Dataset, load_dataset
from builder.plan import Plan
from builder.startup import start_keras
from builder.training.schedules import run_length

WARM_UP_SECONDS = 1
_state: dict[str, Any] = {}


def ours(plan: Plan, dataset: Dataset, *, pipeline_only: bool = False) -> Iterator[int]:
    """Like the others, yields the number of images that it has just trained on."""
    from keras import ops

    from builder.training.devices import choose_device
    from builder.training.trainer import Trainer

    length = run_length(plan.config.train, len(dataset.train))
    trainer = Trainer(plan, dataset, dataset.train.measure(), length, choose_device(plan.config))
    trainer.start_weights()
    if pipeline_only:  # shuffling, gathering, augmenting and the call itself, with the model taken out

        def no_model(state: Any, pixels: Any, *_: Any) -> Any:
            return state._replace(loss_sum=ops.sum(pixels))

        trainer.engine._step = no_model  # type: ignore[method-assign, assignment]
    state = trainer.engine.first_state()
    for epoch in itertools.count():
        for call in trainer.feed.epoch(epoch % length.epochs):
            state = trainer.engine.run_steps(state, *call)
            float(state.loss_sum)
            yield trainer.feed.steps_per_call * length.batch_size


def stock_keras(plan: Plan, dataset: Dataset) -> Iterator[int]:
    """`fit` with its defaults. It has no Muon for kernels and does no augmentation, both of which save it time."""
    import keras

    from builder.model.network import build_model

    batch_size = run_length(plan.config.train, len(dataset.train)).batch_size
    model = build_model(plan, dataset.train.measure())
    model.compile("sgd" if plan.config.train.optimizer.type == "sgd" else "adam", "sparse_categorical_crossentropy")
    sample = dataset.train.sample(batch_size * max(6, 4_000 // batch_size // (1 + plan.macs // 10**7)))
    ends: list[float] = []
    timer = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: ends.append(time.perf_counter()))
    while True:
        ends.clear()
        started = time.perf_counter()
        model.fit(sample.images(), sample.targets, batch_size, verbose=0, callbacks=[timer])
        # Each `fit` has a set-up that a real training pays only once, so that is left out.
        _state["unpaid"] += time.perf_counter() - started - (ends[-1] - ends[0])
        yield len(sample) - batch_size


def pytorch(plan: Plan, dataset: Dataset) -> Iterator[int]:
    from benchmarks.twin import training_steps

    batch_size = run_length(plan.config.train, len(dataset.train)).batch_size
    return (batch_size for _ in training_steps(plan, dataset, batch_size))


WAYS: dict[str, Callable[[Plan, Dataset], Iterator[int]]] = {
    "ours": ours,
    "pipeline": lambda plan, dataset: ours(plan, dataset, pipeline_only=True),
    "keras": stock_keras,
    "pytorch": pytorch,
}


def _start(way: str, model: str) -> None:
    if way != "pytorch":
        start_keras(verbose=False)
    plan = zoo.plan(model, ["train.device=cpu"])
    _state.update(unpaid=0, steps=WAYS[way](plan, load_dataset(plan.config)))
    _rate(0)
    _rate(WARM_UP_SECONDS)


def _rate(seconds: float) -> float:
    _state["unpaid"] = 0
    started, images = time.perf_counter(), next(_state["steps"])
    while time.perf_counter() - started < seconds:
        images += next(_state["steps"])
    return float(images / (time.perf_counter() - started - _state["unpaid"]))


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


class Contender(ProcessPoolExecutor):
    def __init__(self, way: str, model: str) -> None:
        super().__init__(1, multiprocessing.get_context("spawn"))
        self.submit(_start, way, model).result()

    def images_per_second(self, seconds: float) -> float:
        return self.submit(_rate, seconds).result()

    def peak_bytes(self) -> int:
        return self.submit(_peak_bytes).result()
