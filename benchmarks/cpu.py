"""python -m benchmarks.cpu [throughput|accuracy] [MODEL...]: training speed against PyTorch, or time to accuracy."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import mean, median
from typing import Any

from benchmarks.contenders import OURS, Contender, matrix_operations_per_second, ways_for
from benchmarks.jobs import JOBS, Job
from builder.report.text import table
from builder.support.files import bytes_text
from builder.support.hardware import processor_flags, processor_name

ROUNDS, TURN_SECONDS = 7, 0.7
SEEDS = {"small": 3, "medium": 3}


def throughput(jobs: Sequence[Job], settings: Sequence[str]) -> None:
    rows, matrix_rate = [], matrix_operations_per_second()
    print(f"A large matrix product reaches {matrix_rate / 1e9:,.0f} GFLOP/s", flush=True)
    for job in (job._replace(settings=tuple(settings)) for job in jobs):
        with ExitStack() as stack:
            ways = {way: stack.enter_context(Contender(way, job)) for way in ways_for(job)}
            for contender in ways.values():
                contender.ready.result()
            rounds = [{way: ways[way].images_per_second(TURN_SECONDS) for way in ways} for _ in range(ROUNDS)]
            rates = {way: median(turn[way] for turn in rounds) for way in ways}
            fastest = max((way for way in ways if way.is_peer), key=rates.__getitem__)
            for way, rate in rates.items():
                ratio = median(turn[OURS] / turn[way] for turn in rounds)
                name = f"{way} (the fastest peer)" if way == fastest else str(way)
                share = rate * job.operations_for_an_image() / matrix_rate
                peak = bytes_text(ways[way].peak_bytes())
                rows.append([job.title, name, f"{rate:,.1f}", f"{ratio:.2f}", f"{share:.0%}", peak])
    headings = ["Job", "Way", "Images/s", "Ours ÷ it", "Of the matrix rate", "Peak memory"]
    print(table(headings, rows, left=2), end="\n\n", flush=True)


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


def report(title: str, runs: list[dict[str, Any]]) -> None:
    for score in ("validation", "test"):
        accuracies = [run[score]["accuracy"] for run in runs]
        print(f"{title}, {score}: {mean(accuracies):.2%} ({', '.join(f'{value:.2%}' for value in accuracies)})")
    seconds = float(mean(run["train_seconds"] for run in runs))
    peak = bytes_text(max(run["peak_bytes"] for run in runs))
    print(f"{title}: {seconds:.0f} s in {runs[0]['device']['precision']}; peak memory {peak}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=("throughput", "accuracy"), default="throughput")
    parser.add_argument("models", nargs="*", metavar="MODEL")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="as train.precision=float32")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the runs here")
    options = parser.parse_args()
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    print(f"{processor_name()}; {' '.join(processor_flags())}\n", flush=True)
    if options.part == "throughput":
        throughput([job for job in JOBS if not options.models or job.name in options.models], options.set)
        return
    with tempfile.TemporaryDirectory() as temporary:
        out = (options.keep or Path(temporary)).absolute()
        for model in options.models or SEEDS:
            seeds = range(SEEDS.get(model, 1))
            report(model, [train(model, out, f"train.seed={seed}", *options.set) for seed in seeds])


if __name__ == "__main__":
    main()
