"""Each way of doing a job, in a process of its own, so that they can take turns and be measured apart."""

import itertools
import multiprocessing
import resource
import time
import timeit
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

from benchmarks.jobs import Job
from builder.startup import start_keras
from builder.support.hardware import multiplies_in_bfloat16
from builder.training.schedules import run_length

WARM_UP_SECONDS = 0.5
_state: dict[str, Any] = {}


class Way(NamedTuple):
    is_peer: bool
    autocast: bool = False
    is_compiled: bool = False
    batch_size: int | None = None  # by default the recipe's

    def __str__(self) -> str:
        if not self.is_peer:
            return "Ours"
        parts = ["PyTorch", "autocast" if self.autocast else "float32"]
        parts += ["compiled"] if self.is_compiled else []
        return ", ".join([*parts, f"batch {self.batch_size}"] if self.batch_size else parts)


OURS = Way(is_peer=False)


def ours(job: Job) -> Iterator[int]:
    """Like the others, yields the number of images that it has just worked on. They always have their full size."""
    start_keras(verbose=False)
    from builder.training.devices import choose_device
    from builder.training.trainer import Trainer
    from builder.training.weight_sources import weight_source

    plan, dataset, batch_size = job.prepared()
    length = run_length(plan.config.train, len(dataset.train))
    trainer = Trainer(plan, dataset, dataset.train.measure(), length, choose_device(plan, batch_size=length.batch_size))
    trainer.start_weights(weight_source(plan.config))
    state = trainer.engine.first_state()
    while job.forward_batch:
        yield len(trainer.engine.logits(state, dataset.train.sample(batch_size), batch_size))
    for epoch in itertools.count():
        for call in trainer.feed.epoch(epoch % length.epochs):
            state = trainer.engine.run_steps(state, *call)
            float(state.loss_sum)
            yield trainer.feed.steps_per_call * batch_size


def pytorch(job: Job, way: Way) -> Iterator[int]:
    from benchmarks import twin

    plan, dataset, batch_size = job.prepared()
    batch_size = way.batch_size or batch_size
    model = twin.from_timm(job.timm_name, len(dataset.classes)) if job.timm_name else twin.Twin(plan)
    work = twin.forward_passes if job.forward_batch else twin.training_steps
    mode = twin.Mode("cpu", way.autocast, "default" if way.is_compiled else None)
    return (batch_size for _ in work(model, plan, batch_size, mode))


def ways_for(job: Job) -> list[Way]:
    # Without bfloat16 in the processor, autocast is emulated, and many times slower.
    autocast = multiplies_in_bfloat16() and "train.precision=float32" not in job.settings
    peers = [Way(True, autocast, False, size) for size in job.peer_batches or [None]]
    peers += [Way(True, autocast, True, size) for size in job.peer_batches[-2:] or [None]]
    return [OURS, *dict.fromkeys([*peers, Way(is_peer=True)])]


def matrix_operations_per_second() -> float:
    import torch

    side = 4_096
    matrix = torch.randn(side, side, dtype=torch.bfloat16 if multiplies_in_bfloat16() else torch.float32)
    return 2 * side**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=5))


def _start(way: Way, job: Job) -> None:
    _state["steps"] = pytorch(job, way) if way.is_peer else ours(job)
    _rate(0)
    _rate(WARM_UP_SECONDS)


def _rate(seconds: float) -> float:
    started, images = time.perf_counter(), next(_state["steps"])
    while time.perf_counter() - started < seconds:
        images += next(_state["steps"])
    return float(images / (time.perf_counter() - started))


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


class Contender(ProcessPoolExecutor):
    def __init__(self, way: Way, job: Job) -> None:
        super().__init__(1, multiprocessing.get_context("spawn"))
        self.ready = self.submit(_start, way, job)

    def images_per_second(self, seconds: float) -> float:
        return self.submit(_rate, seconds).result()

    def peak_bytes(self) -> int:
        return self.submit(_peak_bytes).result()
