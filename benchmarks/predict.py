"""python -m benchmarks.predict FOLDER: `predict` against timm on a folder of JPEGs, and against its own runtime."""

import sys
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import onnxruntime
import timm
import torch

import builder
import zoo
from builder.spec.pretrained import IMAGENET

ROUNDS = 3
PEER_BATCHES = (4, 16)
ARRAY_CALLS = 2_000


def in_turns(ways: dict[str, Callable[[], object]], calls: int) -> None:
    """Prints each way's seconds for a call, and how many times as long it takes as the first."""
    for way in ways.values():
        way()
    rounds = [{name: timeit.timeit(way, number=calls) / calls for name, way in ways.items()} for _ in range(ROUNDS)]
    first = next(iter(ways))
    for name in ways:
        ratio = median(turn[name] / turn[first] for turn in rounds)
        print(f"{name}: {median(turn[name] for turn in rounds):.3g} s, {ratio:.2f} times as long", flush=True)


def photographs(folder: Path) -> None:
    files, ours = sorted(map(str, folder.rglob("*.jpg"))), builder.open("efficientnet-b0")
    theirs = timm.create_model("efficientnet_b0.ra_in1k", pretrained=True).eval().to(memory_format=torch.channels_last)
    mean, std = (255 * torch.tensor(values) for values in (IMAGENET.mean, IMAGENET.std))

    def timm_loop(batch_size: int) -> None:
        for start in range(0, len(files), batch_size):
            pixels = [ours.decoder.for_pixels_only.from_file(file).pixels for file in files[start : start + batch_size]]
            with torch.inference_mode():
                theirs(((torch.from_numpy(np.stack(pixels)) - mean) / std).permute(0, 3, 1, 2)).softmax(1)

    ways: dict[str, Callable[[], object]] = {f"Ours, {len(files):,} photographs": lambda: ours.predict(files)}
    in_turns(ways | {f"timm, batch {size}": partial(timm_loop, size) for size in PEER_BATCHES}, calls=1)


def one_array() -> None:
    run, image = zoo.run("small"), np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
    assert isinstance(run, builder.Run)
    session = onnxruntime.InferenceSession(run.resolved(run.record.exports["onnx"].path))
    bare = partial(session.run, None, {"image": image[None]})
    in_turns({"ONNX Runtime, one array": bare, "run.predict": partial(run.predict, image)}, ARRAY_CALLS)


if __name__ == "__main__":
    one_array()
    photographs(Path(sys.argv[1]))
