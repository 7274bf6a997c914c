"""Trees of patients, sites, splits and classes, in any order: each is read rightly or refused, and never misread."""

import ast
import re
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import builder
from builder.data.sources.layouts import list_source
from builder.errors import InputError

pytestmark = pytest.mark.quick

NAMES = {
    "class": [("benign", "malignant"), ("0", "1"), ("class_0", "class_1", "class_2"), ("bus", "car", "train")],
    "patient": [
        [spelling.format(number) for number in range(12)] for spelling in ("patient_{}", "{}", "90{:02}", "P-{:03}")
    ]
    + [["ann", "bo", "cy", "di", "ed", "flo", "gus", "hal", "ida", "jo", "kim", "lu"]],
    "site": [("leeds", "lyon"), ("site1", "site2", "site3"), ("A", "B")],
    "split": [("train", "test"), ("Training", "val"), ("train_set", "holdout")],
    "filler": [("images",), ("slides",)],
}
PARTS = {"test": "test", "val": "validation", "holdout": "test"}
BASE = {"input": [8, 8, 1], "layers": [], "head": {}}


@st.composite
def trees(draw):
    """Each picture's path, with its class, its split and its patient."""
    extras = draw(st.sets(st.sampled_from(["patient", "site", "split", "filler"])))
    levels = draw(st.permutations(["class", *sorted(extras)]))
    names = {level: draw(st.sampled_from(choices)) for level, choices in NAMES.items()}
    has_one_class_each, counts_in_folder, last_trained = (
        draw(st.booleans()),
        draw(st.booleans()),
        draw(st.integers(6, 10)),
    )
    sites, classes, pictures = draw(st.permutations(range(12))), names["class"], {}
    for number, patient in enumerate(names["patient"]):
        for label in [classes[number % len(classes)]] if has_one_class_each else classes:
            site, split = names["site"][sites[number] % len(names["site"])], names["split"][number > last_trained]
            own = {"class": label, "patient": patient, "site": site, "split": split, "filler": names["filler"][0]}
            folder = "/".join(own[level] for level in levels)
            part = PARTS.get(split, "train") if "split" in levels else "train"
            for _ in range(2):
                count = sum(path.startswith(f"{folder}/") or not counts_in_folder for path in pictures)
                pictures[f"{folder}/{count}.png"] = label, part, patient if "patient" in levels else None
    return pictures


def is_right(listing, pictures, root):
    paths = [Path(file).relative_to(root).as_posix() for file in listing.files]
    found = zip(listing.targets, listing.parts, listing.groups or [None] * len(paths), strict=True)
    return pictures == {
        path: (listing.classes[target], part, group) for path, (target, part, group) in zip(paths, found, strict=True)
    }


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(trees())
def test_a_tree_is_read_rightly_or_refused_with_advice_that_does(pictures):
    with tempfile.TemporaryDirectory() as root:
        for path in pictures:
            Path(root, path).parent.mkdir(parents=True, exist_ok=True)
            Path(root, path).write_text(path)

        def listed(advice):
            return list_source(Path(root), builder.load(BASE, advice, data=root).config)

        try:
            readings, refusal = [listed({})], ""
        except InputError as error:
            refusal = str(error)
            readings = (listed(ast.literal_eval(advice)) for advice in re.findall(r"set=(\{.*\})$", refusal, re.M))
        assert any(is_right(listing, pictures, root) for listing in readings), refusal
