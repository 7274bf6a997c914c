"""python tests/kill_and_resume.py COUNT: kills trainings at random moments, and resumes each to the same weights."""

import collections
import json
import multiprocessing
import random
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import zoo
from builder.export.formats import open_export
from builder.models import Run
from builder.trained import trained_model
from builder.workflow import resume, train

SETTINGS = [
    "layers=[conv: {filters: 8, norm: batch}, pool]",
    "data.augment={flip: random, shift: 1}",
    "train={epochs: 5, batch_size: 64}",
]
# Writes are over in a moment, so some kills wait for one to begin.
WRITES = ["checkpoint.npz", "saved_model", "checkpoint.npz", "model.keras", "run.json"]


def start(out):
    train(zoo.plan("digits", SETTINGS), out)


def finish(out):
    """Checks what the kill left, resumes, and gives the weights."""
    for published in out.glob("saved_models/*/*"):
        open_export(published)[0].call(np.zeros((1, 8, 8, 1), np.uint8))
    if not (out / "runs/digits/1").exists():
        return None
    run = resume(out / "runs/digits/1")
    assert list(out.glob("saved_models/*/*")) == [run.saved_model]
    assert len((run.folder / "history.csv").read_text().splitlines()) == 1 + 5
    return b"".join(weight.tobytes() for weight in trained_model(run).get_weights())


def drafts(out):
    try:
        return [path.name for path in out.glob("runs/digits/1/.partial-*/*")]
    except OSError:  # gone while we looked
        return []


def phase(out):
    if not (out / "runs/digits/1").exists():
        return "before the run existed"
    if found := drafts(out):
        return f"while writing {found[0]}"
    return f"status {Run.open(out / 'runs/digits/1').record.status}"


def main(count):
    context = multiprocessing.get_context("forkserver")  # imports Keras once for all
    context.set_forkserver_preload(["builder.workflow", "tensorflow"])
    chance, phases = random.Random(0), collections.Counter()
    with tempfile.TemporaryDirectory() as scratch, context.Pool(1) as pool:
        pool.apply(int)
        started = time.perf_counter()
        pool.apply(start, [Path(scratch, "whole")])
        duration = time.perf_counter() - started
        expected = pool.apply(finish, [Path(scratch, "whole")])
        for attempt in range(2 * count):
            out = Path(scratch, str(attempt))
            victim = context.Process(target=start, args=[out])
            victim.start()
            if attempt % 2:
                time.sleep(chance.uniform(0, duration))
            else:
                while victim.is_alive() and WRITES[attempt // 2 % len(WRITES)] not in drafts(out):
                    time.sleep(0.0002)
                time.sleep(chance.uniform(0, 0.002))
            victim.kill()
            victim.join()
            if victim.exitcode == 0:
                continue  # it finished first, which proves nothing
            phases[moment := phase(out)] += 1
            weights = pool.apply(finish, [out])
            assert weights == expected or moment == "before the run existed", f"other weights after a kill {moment}"
            if phases.total() == count:
                break
    print(json.dumps(phases))


if __name__ == "__main__":
    main(int(sys.argv[1]))
