"""python -m benchmarks.gpu [--data SOURCE]: trains on a GPU host, checks it against the CPU, and times PyTorch."""

import argparse
import multiprocessing
import os
import subprocess
import tempfile
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import zoo
from builder.data import load_dataset
from builder.models import Run
from builder.report.text import table
from builder.startup import start_keras

LEAST_AGREEMENT = 0.99  # a GPU rounds differently, which may tip a close call
COMPARED_IMAGES = 1_000
PEER_COMPILER_MODES = (None, "reduce-overhead")  # the second replays each pass as one CUDA graph
PEER_STEPS = 100


def outputs_of(run: Run) -> np.ndarray:
    from builder.trained import keras_predictor

    return keras_predictor(run).outputs(load_dataset(run.config).validation.sample(COMPARED_IMAGES))


def ours(model: str, settings: list[str], out: str) -> tuple[Run, float, float, np.ndarray]:
    """The run, the seconds that its epochs and its steps alone take once they are compiled, and its outputs."""
    start_keras(verbose=False)
    from builder.training.schedules import Length
    from builder.training.trainer import Trainer
    from builder.workflow import train

    run = train(zoo.plan(model, settings), out)
    record = run.record
    length = Length(record.epochs, record.batch_size, record.steps_per_epoch)
    trainer = Trainer(zoo.plan(run.folder), load_dataset(run.config), run.normalize, length, record.device)
    trainer.start_weights(None)
    histories = [trainer.fit(Path(out, "no checkpoint"), hooks=[]).history for _ in range(4)]
    seconds = np.median([sum(row["seconds"] for row in history) for history in histories[1:]])
    calls = [call for epoch in range(length.epochs) for call in trainer.feed.epoch(epoch)]

    def all_steps() -> None:
        state = first_state
        for number, call in enumerate(calls):
            plan = trainer.growth.plan_at(number * trainer.feed.steps_per_call)
            state = trainer.engine.steps_for(plan)(state, *call)
        float(state.loss_sum)

    first_state = trainer.engine.first_state()
    return run, float(seconds), float(np.median(timeit.repeat(all_steps, number=1, repeat=3))), outputs_of(run)


def outputs_on_the_cpu(run: Run) -> np.ndarray:
    os.environ.update(CUDA_VISIBLE_DEVICES="", JAX_PLATFORMS="cpu")
    start_keras(verbose=False)
    return outputs_of(run)


def peer_seconds(folder: str) -> float:
    """For as many steps as the run made, at PyTorch's best rate. Where the run's images grow, the peer's do too."""
    import torch

    from benchmarks.twin import Mode, Twin, training_steps
    from builder.plan import Plan
    from builder.training.growth import Growth
    from builder.training.schedules import Length

    torch.backends.cudnn.benchmark = True
    record = Run.open(folder).record
    is_gpu = record.device.kind == "gpu"

    def step_seconds(plan: Plan, compiler_mode: str | None) -> float:
        mode = Mode("cuda" if is_gpu else "cpu", is_gpu, compiler_mode)
        torch.compiler.reset()
        steps, ends = training_steps(Twin(plan), plan, record.batch_size, mode), []
        for count in (10, PEER_STEPS):  # the first few warm it up
            for _ in range(count):
                next(steps)
            if is_gpu:
                torch.cuda.synchronize()
            ends.append(time.perf_counter())
        return (ends[1] - ends[0]) / PEER_STEPS

    length = Length(record.epochs, record.batch_size, record.steps_per_epoch)
    plans = Growth(zoo.plan(folder), length, record.data.splits["train"].images).plans
    by_size = {plan.input.output: plan for plan in plans}
    best = {size: min(step_seconds(plan, mode) for mode in PEER_COMPILER_MODES) for size, plan in by_size.items()}
    return length.steps * float(np.mean([best[plan.input.output] for plan in plans]))


def alone(function: Callable[..., Any], *arguments: object) -> Any:
    """In a process of its own, as a framework keeps the GPU's memory until it ends."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measured(model: str, settings: list[str], out: str, twin_python: str) -> list[str]:
    run, seconds, steps, outputs = alone(ours, model, settings, out)
    agreement = np.mean(outputs.argmax(1) == alone(outputs_on_the_cpu, run).argmax(1))
    if agreement < LEAST_AGREEMENT:
        raise SystemExit(f"{model}: the GPU and the CPU agree on only {agreement:.1%} of images")
    program = f"from benchmarks.gpu import peer_seconds; print(peer_seconds({str(run.folder)!r}))"
    peer = float(subprocess.check_output([twin_python, "-c", program], text=True))
    figures = (f"{value:.2f}" for value in (run.record.train_seconds - seconds, seconds, steps, peer, peer / steps))
    return [model, run.record.device.name, f"{run.record.test.value('accuracy'):.2%}", f"{agreement:.1%}", *figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["small", "fast"])
    parser.add_argument("--data", default="cifar10", help="without TensorFlow, a folder of CIFAR-10 images")
    parser.add_argument("--device", default="gpu", help="cpu tries the benchmark itself out")
    parser.add_argument("--twin-python", default=".venv-bench/bin/python", help="a Python that has PyTorch")
    options = parser.parse_args()
    settings = [f"data.source={options.data}", f"train.device={options.device}"]
    with tempfile.TemporaryDirectory() as out:
        rows = [measured(model, settings, out, options.twin_python) for model in options.models]
    headings = [
        "Model",
        "Device",
        "Test",
        "Agrees with CPU",
        "Compile s",
        "Train s",
        "Steps s",
        "PyTorch s",
        "Times as fast",
    ]
    print(table(headings, rows, left=2))


if __name__ == "__main__":
    main()
