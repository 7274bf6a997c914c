"""python -m benchmarks.cpu [commands] [throughput] [small] [medium] [precision]; by default, all of them."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import mean, median
from typing import Any

from PIL import Image

from benchmarks.contenders import PEERS, WAYS, Contender
from benchmarks.jobs import JOBS
from builder.report.text import table
from builder.support.files import bytes_text
from builder.support.hardware import processor_flags, processor_name

PARTS = ("commands", "throughput", "small", "medium", "precision")
ROUNDS, TURN_SECONDS = 7, 0.7
SEEDS = {"small": 3, "medium": 1}
SWEEPS = {
    "10,000 different networks": """
models: small
grid:
  layers.0.conv.filters: [8, 16, 32, 64, 128]
  layers.3.conv.kernel: [1, 3, 5, 7]
  layers.4.conv.filters: [16, 32, 64, 128, 256]
  layers.7.conv.kernel: [1, 3, 5, 7]
  layers.8.conv.filters: [32, 64, 128, 256, 512]
  head.dense: [[], [32], [64], [128], [64, 64]]
budget: {params: 500k}
""",
    "2,500 recipes for 4 networks": """
models: resnet20
grid: {head.dropout: [0, 0.1], layers.1.basic.repeat: [2, 3]}
random:
  count: 2500
  values: {train.learning_rate: {min: 0.001, max: 1, log: true}, train.weight_decay: {min: 0, max: 0.1}}
""",
}


def python(*arguments: object) -> str:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def process_seconds(*arguments: object, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        python("-m", "builder", *arguments)
        times.append(time.perf_counter() - started)
    return median(times)


def commands(scratch: Path) -> None:
    rows = [
        [command, f"{process_seconds(*command.split(), repeats=9):.2f}"]
        for command in ("--help", "summary resnet50", "list", "compare small medium")
    ]
    photo = scratch / "photo.jpg"
    Image.effect_mandelbrot((1600, 1200), (-2, -1, 1, 1), 50).convert("RGB").save(photo)
    rows.append(["predict small photo.jpg", f"{process_seconds('predict', 'small', photo, repeats=3):.2f}"])
    for count in (1_000, 10_000):
        path = scratch / "deep.yaml"
        path.write_text("input: [32, 32, 3]\nlayers:\n" + "  - conv: {filters: 16}\n" * count)
        rows.append([f"summary, {count:,} layers", f"{process_seconds('summary', path, repeats=3):.2f}"])
    for title, text in SWEEPS.items():
        path.write_text(text)
        rows.append([f"sweep --dry-run, {title}", f"{process_seconds('sweep', path, '--dry-run', repeats=3):.2f}"])
    starts = [python("-m", "benchmarks.first_step", "small", scratch).split() for _ in range(3)]
    for column, title in enumerate(("import keras", "from there to the end of small's first step")):
        rows.append([title, f"{median(float(start[column]) for start in starts):.2f}"])
    print(table(["Command", "Seconds"], rows), end="\n\n", flush=True)


def throughput() -> None:
    rows = []
    for job in JOBS:
        with ExitStack() as stack:
            ways = {way: stack.enter_context(Contender(way, job)) for way in WAYS}
            for contender in ways.values():
                contender.ready.result()
            rounds = [{way: ways[way].images_per_second(TURN_SECONDS) for way in ways} for _ in range(ROUNDS)]
            rates = {way: median(turn[way] for turn in rounds) for way in ways}
            fastest = max(PEERS, key=rates.__getitem__)
            for way, rate in rates.items():
                ratio = median(turn["Ours"] / turn[way] for turn in rounds)
                name = f"{way} (the fastest peer)" if way == fastest else way
                rows.append([job.title, name, f"{rate:,.1f}", f"{ratio:.2f}", bytes_text(ways[way].peak_bytes())])
    print(table(["Job", "Way", "Images/s", "Ours ÷ it", "Peak memory"], rows, left=2), end="\n\n", flush=True)


def train(model: str, out: Path, *settings: str) -> dict[str, Any]:
    options = [part for setting in settings for part in ("--set", setting)]
    command = [sys.executable, "-m", "builder", "train", model, "--json", "--out", str(out), *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"training {model} failed")
    return {"peak_bytes": usage.ru_maxrss * 1024} | dict(json.loads(output))


def report(title: str, runs: list[dict[str, Any]]) -> float:
    """Prints the runs' figures, and returns their mean training time."""
    for score in ("validation", "test"):
        accuracies = [run[score]["accuracy"] for run in runs]
        print(f"{title}, {score}: {mean(accuracies):.2%} ({', '.join(f'{value:.2%}' for value in accuracies)})")
    seconds = float(mean(run["train_seconds"] for run in runs))
    peak = bytes_text(max(run["peak_bytes"] for run in runs))
    print(f"{title}: {seconds:.0f} s in {runs[0]['device']['precision']}; peak memory {peak}", flush=True)
    return seconds


def time_to_accuracy(model: str, scratch: Path) -> None:
    report(model, [train(model, scratch, f"train.seed={seed}") for seed in range(SEEDS[model])])


def in_float32(scratch: Path) -> None:
    """To hold against the part `small`, on a processor with bfloat16."""
    seeds = range(SEEDS["small"])
    report("small", [train("small", scratch, f"train.seed={seed}", "train.precision=float32") for seed in seeds])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the runs here")
    options = parser.parse_args()
    if set(options.parts) - set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    print(f"{processor_name()}; {' '.join(processor_flags())}\n", flush=True)
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (options.keep or Path(temporary)).absolute()
        scratch.mkdir(parents=True, exist_ok=True)
        for part in options.parts or PARTS:
            if part == "commands":
                commands(scratch)
            elif part == "throughput":
                throughput()
            elif part == "precision":
                in_float32(scratch)
            else:
                time_to_accuracy(part, scratch)


if __name__ == "__main__":
    main()
