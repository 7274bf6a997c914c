"""Each way of doing a job, in a process of its own, so that they can take turns and be measured apart."""

import itertools
import multiprocessing
import resource
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

from benchmarks.jobs import Job
from builder.startup import start_keras
from builder.support.hardware import multiplies_in_bfloat16
from builder.training.schedules import run_length

WARM_UP_SECONDS = 0.5
_state: dict[str, Any] = {}


def ours(job: Job) -> Iterator[int]:
    """Like the others, yields the number of images that it has just worked on. They always have their full size."""
    start_keras(verbose=False)
    from builder.training.devices import choose_device
    from builder.training.trainer import Trainer
    from builder.training.weight_sources import weight_source

    plan, dataset, batch_size = job.prepared()
    length = run_length(plan.config.train, len(dataset.train))
    trainer = Trainer(plan, dataset, dataset.train.measure(), length, choose_device(plan))
    trainer.start_weights(weight_source(plan.config))
    state = trainer.engine.first_state()
    while job.forward_batch:
        yield len(trainer.engine.logits(state, dataset.train.sample(batch_size), batch_size))
    for epoch in itertools.count():
        for call in trainer.feed.epoch(epoch % length.epochs):
            state = trainer.engine.run_steps(state, *call)
            float(state.loss_sum)
            yield trainer.feed.steps_per_call * batch_size


def stock_keras(job: Job) -> Iterator[int]:
    """`fit` with its defaults. It has no Muon for kernels and does no augmentation, both of which save it time."""
    start_keras(verbose=False)
    import keras

    from builder.model.network import build_model

    plan, dataset, batch_size = job.prepared()
    model = build_model(plan, dataset.train.measure())
    while job.forward_batch:
        yield len(model.predict_on_batch(dataset.train.images(slice(batch_size))))
    model.compile("sgd" if plan.config.train.optimizer.type == "sgd" else "adam", "sparse_categorical_crossentropy")
    sample = dataset.train.sample(batch_size * max(4, 4_000 // batch_size // (1 + plan.macs // 10**7)))
    ends: list[float] = []
    timer = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: ends.append(time.perf_counter()))
    while True:
        ends.clear()
        started = time.perf_counter()
        model.fit(sample.images(), sample.targets, batch_size, verbose=0, callbacks=[timer])
        # Each `fit` has a set-up that a real training pays only once, so that is left out.
        _state["unpaid"] += time.perf_counter() - started - (ends[-1] - ends[0])
        yield len(sample) - batch_size


def pytorch(job: Job, *, autocast: bool, compiler_mode: str | None = None) -> Iterator[int]:
    from benchmarks import twin

    plan, dataset, batch_size = job.prepared()
    model = twin.from_timm(job.timm_name, len(dataset.classes)) if job.timm_name else twin.Twin(plan)
    work = twin.forward_passes if job.forward_batch else twin.training_steps
    return (batch_size for _ in work(model, plan, batch_size, twin.Mode("cpu", autocast, compiler_mode)))


PEERS: dict[str, Callable[[Job], Iterator[int]]] = {"PyTorch float32": partial(pytorch, autocast=False)}
if multiplies_in_bfloat16():  # elsewhere autocast is emulated, and many times slower
    PEERS["PyTorch autocast"] = partial(pytorch, autocast=True)
PEERS["PyTorch compiled"] = partial(pytorch, autocast=multiplies_in_bfloat16(), compiler_mode="default")
WAYS = {"Ours": ours, "Stock Keras": stock_keras, **PEERS}


def _start(way: str, job: Job) -> None:
    _state.update(unpaid=0, steps=WAYS[way](job))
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
    def __init__(self, way: str, job: Job) -> None:
        super().__init__(1, multiprocessing.get_context("spawn"))
        self.ready = self.submit(_start, way, job)

    def images_per_second(self, seconds: float) -> float:
        return self.submit(_rate, seconds).result()

    def peak_bytes(self) -> int:
        return self.submit(_peak_bytes).result()
