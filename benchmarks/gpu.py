"""python -m benchmarks.gpu [--data SOURCE]: trains on a GPU host, checks it against the CPU, and times PyTorch."""

import argparse
import csv
import multiprocessing
import os
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import zoo
from benchmarks.cpu import train
from builder.data import load_dataset
from builder.models import Run
from builder.report.text import table
from builder.startup import start_keras

LEAST_AGREEMENT = 0.99  # a GPU rounds differently, which may tip a close call


def outputs_on(device: str, folder: str) -> np.ndarray:
    if device == "cpu":
        os.environ.update(CUDA_VISIBLE_DEVICES="", JAX_PLATFORMS="cpu")
    start_keras(verbose=False)
    from builder.trained import keras_predictor

    run = Run.open(folder)
    return keras_predictor(run).outputs(load_dataset(run.config).validation.sample(1_000))


def twin_seconds(device: str, folder: str) -> float:
    import torch

    from benchmarks.twin import Mode, Twin, training_steps

    torch.backends.cudnn.benchmark = True
    run = Run.open(folder)
    plan, mode = zoo.plan(folder), Mode("cuda", autocast=True) if device == "gpu" else Mode("cpu", autocast=False)
    steps = training_steps(Twin(plan), plan, run.record.batch_size, mode)
    ends = []
    for count in (5, run.record.epochs * run.record.steps_per_epoch):  # the first few warm it up
        for _ in range(count):
            next(steps)
        if device == "gpu":
            torch.cuda.synchronize()
        ends.append(time.perf_counter())
    return ends[1] - ends[0]


def measured(model: str, device: str, settings: list[str], out: Path, twin_python: str) -> list[str]:
    result = train(model, out, f"train.device={device}", *settings)
    with (Path(result["run"]) / "history.csv").open() as file:
        first, *later = (float(row["seconds"]) for row in csv.DictReader(file))
    epoch = float(np.mean(later))
    seconds = epoch * result["epochs"]  # with validation, which the twin is spared
    # One process for each, as a framework keeps the GPU's memory until it ends.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        there, here = pool.map(outputs_on, (device, "cpu"), [result["run"]] * 2)
    program = f"from benchmarks.gpu import twin_seconds; print(twin_seconds({device!r}, {result['run']!r}))"
    twin = float(subprocess.check_output([twin_python, "-c", program], text=True))
    agreement = np.mean(there.argmax(1) == here.argmax(1))
    if agreement < LEAST_AGREEMENT:
        raise SystemExit(f"{model}: the GPU and the CPU agree on only {agreement:.1%} of images")
    figures = (f"{value:.2f}" for value in (first - epoch, seconds, twin, seconds / twin))
    return [model, result["device"]["name"], f"{result['test']['accuracy']:.2%}", f"{agreement:.1%}", *figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["small", "fast"])
    parser.add_argument("--data", default="cifar10", help="without TensorFlow, a folder of CIFAR-10 images")
    parser.add_argument("--device", default="gpu", help="cpu tries the benchmark itself out")
    parser.add_argument("--twin-python", default=".venv-bench/bin/python", help="a Python that has PyTorch")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as out:
        rows = [
            measured(model, options.device, [f"data.source={options.data}"], Path(out), options.twin_python)
            for model in options.models
        ]
    headings = ["Model", "Device", "Test", "Agrees with CPU", "Compile s", "Train s", "PyTorch s", "Ours ÷ PyTorch"]
    print(table(headings, rows, left=2))


if __name__ == "__main__":
    main()
