"""The library inside somebody else's process: threads, shared state, arrays as programs have them, and disks."""

import errno
import io
import os
import random
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from conftest import TINY, python, write_digit_folder
from PIL import Image
from sklearn.datasets import load_digits

import builder
from builder.models import Run

DIGITS = load_digits()
PIXELS = np.round(DIGITS.images * 255 / 16).astype(np.uint8)


@pytest.fixture
def run(digits_run):
    return Run.open(shutil.copytree(digits_run.folder, "runs/digits/1"))


def labels(predictions):
    return [prediction.label for prediction in predictions]


@pytest.mark.parametrize("format", ["savedmodel", "litert", "onnx"], ids=["keras", "litert", "onnx"])
def test_threads_that_share_a_run_get_their_own_answers(run, format):
    expected = labels(run.predict(PIXELS[:400]))
    run.export(format)
    shared = builder.open(run.folder)
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda row: labels(shared.predict(PIXELS[row : row + 1 + row % 3]))[0], range(400))
    assert list(found) == expected


def test_threads_leave_the_process_as_it_was():
    program = """
import logging, os, sys, warnings
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from PIL import Image
import builder

def state():
    return (
        os.fstat(2).st_ino, sys.stderr, sys.stdout, list(warnings.filters), dict(os.environ),
        logging.getLogger("tensorflow").level, sys.getrecursionlimit(),
    )

before, run = state(), builder.open("zoo:digits")
with ThreadPoolExecutor(4) as pool:
    list(pool.map(lambda _: run.predict(np.zeros((8, 8), "uint8")), range(200)))
assert state() == before
os.write(2, b"still here")
"""
    assert python("-c", program) == (0, "", "still here")


def test_the_callers_code_inside_predicting_is_its_own(run):
    draws, stream = [], sys.stderr
    run.predict(PIXELS[:2])  # loading the model draws numbers too, which would hide a repeat
    for _ in range(2):
        with builder.predicting(run, PIXELS[:2]) as predictions:
            draws += [(random.random(), np.random.random()) for _ in predictions]
            assert sys.stderr is stream
    assert len(set(draws)) == 4


def test_floats_that_a_resize_took_past_their_range_are_still_read_rightly(run):
    def enlarged(image):
        return np.asarray(Image.fromarray(image.astype(np.float32)).resize((20, 20), Image.Resampling.BICUBIC))

    for white in (1, 255):
        images = np.stack([enlarged(image * white / 16) for image in DIGITS.images[:300]])
        assert images.min() < 0 and images.max() > 1.05 * white
        assert np.mean(np.array(labels(run.predict(images))) == DIGITS.target[:300].astype(str)) > 0.95
    images = DIGITS.images[:300] / 16
    images[0, 0, 0] = 1.01
    assert builder.train(TINY, (images, DIGITS.target[:300])).given_data.train.images().max() == 255


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (np.append(DIGITS.images[:9] / 16, np.full((1, 8, 8), 0.5) + 3 * np.eye(8), axis=0), "clip them"),
        (DIGITS.images / 16 + 0.9, "clip them"),
        ((DIGITS.images - DIGITS.images.mean()) / DIGITS.images.std(), "give raw ones"),
        (DIGITS.images / 16 - 0.3, "give raw ones"),
    ],
    ids=["a few far above 1", "brightened", "standardised", "centred"],
)
def test_floats_of_no_clear_range_are_refused(run, images, message):
    with pytest.raises(builder.InputError, match=message):
        run.predict(images)


def test_a_channels_first_image_is_not_taken_for_three():
    with pytest.raises(builder.InputError, match="channels first, or 3 grey images"):
        builder.predict("zoo:small", np.zeros((3, 32, 32), np.uint8))
    with pytest.raises(builder.InputError, match="put its channels last"):
        builder.predict("zoo:small", np.zeros((2, 3, 32, 32), np.uint8))
    assert len(builder.predict("zoo:small", np.zeros((3, 32, 32, 1), np.uint8))) == 3


def test_a_run_on_twelve_bits_reads_shares_or_says_why_not():
    raw = (DIGITS.images * 4095 / 16).astype(np.uint16)
    run = builder.train(TINY, (raw, DIGITS.target))
    expected = labels(run.predict(raw[:100]))
    assert labels(run.predict(raw[:100] / 4095)) == labels(run.predict(raw[:100].astype(float))) == expected
    for unclear in (raw[:100] / 65_535, raw[:100] / 4095 * 255):
        with pytest.raises(builder.InputError, match="this model's from 0 to 4095"):
            run.predict(unclear)


def test_predict_takes_a_files_bytes(run):
    Image.fromarray(PIXELS[3]).save("three.png")
    content = Path("three.png").read_bytes()
    assert labels(run.predict(content)) == ["3"]
    assert labels(run.predict([bytearray(content), io.BytesIO(content), "three.png"])) == ["3"] * 3
    with pytest.raises(builder.InputError, match="the bytes of a picture: not a JPEG"):
        run.predict(b"junk")


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
@pytest.mark.parametrize("call", ["export", "decide", "compare"])
def test_a_disk_that_takes_nothing_is_named(run, monkeypatch, call, code):
    def refuse(_):
        raise OSError(code, os.strerror(code))

    calls = {
        "export": lambda: run.export("onnx"),
        "decide": lambda: run.decide(accuracy=0.9),
        "compare": lambda: builder.compare(run, html="reports/report.html"),
    }
    monkeypatch.setattr(os, "fsync", refuse)
    with pytest.raises(builder.InputError, match=f"^(runs|reports)[^:]*: {os.strerror(code)}"):
        calls[call]()


@pytest.mark.parametrize("format", ["savedmodel", "onnx"])
def test_a_full_disk_is_named_and_not_the_one_that_is_copied_from(run, monkeypatch, format):
    def opened(path, mode="r", *more, really=Path.open, **options):
        return really(Path("/dev/full") if "w" in mode and "full" in path.parts else path, mode, *more, **options)

    monkeypatch.setattr(Path, "open", opened)
    with pytest.raises(builder.InputError, match=r"^full[^:]*: No space left"):
        run.export(format, out="full")


def test_another_process_leaves_an_archive_that_is_in_use_in_the_cache(monkeypatch):
    monkeypatch.setenv("CNN_BUILDER_CACHE", str(Path("cache").resolve()))
    for name, count in (("mine", 60), ("earlier", 70), ("other", 80)):
        write_digit_folder(Path(name), count)
    files = builder.read_data(shutil.make_archive("mine", "zip", "mine")).dataset.train.collection.files
    assert python("-m", "builder", "data", shutil.make_archive("earlier", "zip", "earlier")).status == 0
    assert python("-m", "builder", "data", "other", CNN_BUILDER_CACHE_GB="1e-9").status == 0
    assert sorted(map(str, Path("cache").resolve().rglob("*.png"))) == sorted(files)
