"""python -m benchmarks.photos FOLDER [PART...]: the recipes for photographs, on a folder with train/ and test/."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import builder
from benchmarks.cpu import train
from builder.data import load_dataset
from builder.data.conditions import AS_THEY_ARE, under_conditions
from builder.data.refitting import without_antialiasing
from builder.export.formats import open_export
from builder.runs.folder import TEST_RESULTS
from builder.support.files import bytes_text

PARTS = ("peer", "photos-quick", "photos", "photos-mobile", "audit", "unfamiliar")
WRONG_SHARE = 0.05


def peer(folder: Path, python: str) -> None:
    started = time.perf_counter()
    found = json.loads(subprocess.check_output([python, "-m", "benchmarks.photos_peer", str(folder)]))
    print(f"peer: test {found['accuracy']:.2%} in {time.perf_counter() - started:.0f} s", flush=True)


def recipe(name: str, folder: Path, out: Path, settings: list[str]) -> builder.Run:
    started = time.time()
    result = train(name, out, f"data.source={folder}", *settings)
    run, seconds = builder.Run.open(result["run"]), time.time() - started
    until_scored = (run.folder / TEST_RESULTS).stat().st_mtime - started
    print(
        f"{name}: validation {result['validation']['accuracy']:.2%}, test {result['test']['accuracy']:.2%}, "
        f"calibration error {result['test']['calibration_error']:.1%}, epoch {result['best_epoch']}; scored after "
        f"{until_scored:.0f} s, exported after {seconds:.0f} s; peak memory {bytes_text(result['peak_bytes'])}",
        flush=True,
    )
    return run


def as_int8(run: builder.Run) -> None:
    export = run.export("litert-int8", progress=False)
    predictor, _ = open_export(Path(export.path))
    test = load_dataset(run.config).test
    print(
        f"as int8: {export.bytes:,} bytes, {export.latency_ms:.1f} ms, {export.points_lost:.2f} validation points lost"
    )
    splits = {AS_THEY_ARE: test, "without antialiasing": without_antialiasing(test, run.decoder)}
    for condition, split in (splits | under_conditions(test, run.decoder)).items():
        print(f"  test, {condition}: {np.mean(predictor.outputs(split).argmax(1) == split.targets):.2%}", flush=True)


def audit(folder: Path, out: Path) -> None:
    """Gives a twentieth of the training images another label at random."""
    files, random = sorted(folder.glob("train/*/*")), np.random.default_rng(0)
    classes = sorted({file.parent.name for file in files})
    wrong = {files[index] for index in random.choice(len(files), round(WRONG_SHARE * len(files)), replace=False)}
    lines = ["file,label,split"]
    for file in files:
        others = [name for name in classes if name != file.parent.name]
        lines.append(f"{file},{random.choice(others) if file in wrong else file.parent.name},train")
    lines += [f"{file},{file.parent.name},test" for file in sorted(folder.glob("test/*/*"))[::20]]
    (out / "labels.csv").write_text("\n".join(lines), encoding="utf-8")
    first = builder.train("photos-quick", out / "labels.csv", out=out / "audit", progress=False).audit()[: len(wrong)]
    print(f"audit: {sum(Path(row['file']) in wrong for row in first)} of {len(wrong)} in the first {len(wrong)}")


def unfamiliar(out: Path, others: Path) -> None:
    run = builder.decide(out / "runs/photos-quick", familiar=0.95, out=out / "unfamiliar", progress=False)
    accepted = np.mean([prediction.verdict == "sure" for prediction in run.predict(others)])
    print(f"unfamiliar: accepts {run.record.rule_on_test['familiar']:.1%} of its own, and {accepted:.1%} of the others")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--others", type=Path, help="pictures of none of the classes, for the last part")
    parser.add_argument("--set", action="append", default=[], dest="settings", metavar="KEY=VALUE")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the runs here, and use the cache as it is")
    parser.add_argument("--peer-python", default=".venv-bench/bin/python", help="a Python that has timm")
    options: Any = parser.parse_args()
    if set(options.parts) - set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    with tempfile.TemporaryDirectory() as temporary:
        out = (options.keep or Path(temporary)).absolute()
        out.mkdir(parents=True, exist_ok=True)
        for part in options.parts or PARTS:
            if not options.keep:  # so that no recipe finds its features ready
                os.environ["CNN_BUILDER_CACHE"] = str(out / f"cache-{part}")
            if part == "peer":
                peer(options.folder, options.peer_python)
            elif part == "audit":
                audit(options.folder, out)
            elif part == "unfamiliar" and options.others:
                unfamiliar(out, options.others)
            elif part == "photos-mobile":
                as_int8(recipe(part, options.folder, out, options.settings))
            elif part != "unfamiliar":
                recipe(part, options.folder, out, options.settings)


if __name__ == "__main__":
    main()
