"""A reading has to explain what is there, and `data.pattern` and `data.classes` say what is meant."""

import csv
import io
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import TINY, plan_of
from openpyxl import Workbook
from PIL import Image

import builder
from builder.data.sources.layouts import list_source
from builder.errors import InputError
from builder.runs.folder import MANIFEST
from builder.runs.images import dataset_of

quick = pytest.mark.quick

CLASSES = ("cat", "dog", "owl")
# Twelve patients, with two pictures of each class. The last two patients are for testing.
ROWS = [
    {"n": n, "k": n % 3, "c": CLASSES[n % 3], "p": n // 6, "s": "test" if n >= 60 else "train", "in_train": int(n < 60)}
    for n in range(72)
]
LABELS = [row["c"] for row in ROWS]
PARTS = [row["s"] for row in ROWS]


def lay(path, rows=ROWS):
    """A picture's first pixel is its number."""
    for row in rows:
        pixels = np.random.default_rng(row["n"]).integers(256, size=(8, 8), dtype=np.uint8)
        pixels[0, 0] = row["n"]
        file = Path("data", path.format(**row))
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(file)


def sheet(name, header, line, rows=ROWS):
    Path("data", name).parent.mkdir(parents=True, exist_ok=True)
    Path("data", name).write_text("\n".join([*[header] * bool(header), *(line.format(**row) for row in rows)]))


def listed(source="", *settings):
    return list_source(Path("data", source).absolute(), plan_of(TINY, *settings).config)


def in_order(listing, values):
    numbers = [np.asarray(Image.open(io.BytesIO(Path(file).read_bytes())))[0, 0] for file in listing.files]
    return [value for _, value in sorted(zip(numbers, values, strict=True))]


def labels(listing):
    return in_order(listing, [listing.classes[target] for target in listing.targets])


def advice_in(message):
    return [shlex.split(line.partition("with --set ")[2])[0] for line in message.splitlines() if "with --set " in line]


@quick
@pytest.mark.parametrize(
    "path",
    [
        "50{p}/{c}/{n}.png",
        "{c}/x{p}/{n}.png",
        "P{p}/{c}_{n}.png",
        "p{p}_{c}_{n}.png",
        "{p}/{c}_{n}.png",
        "{p}/{c}{n}.png",
    ],
)
def test_the_first_advice_keeps_patients_together(cli, path):
    lay(path)
    refusal = cli("data", "data")
    assert refusal.status == 2
    found = cli("data", "data", "--json", "--set", advice_in(refusal.err)[0]).json
    assert (found["classes"], len(found["groups"])) == (list(CLASSES), 12)
    assert found["splits"]["test"]["images"] % 6 == 0


@quick
def test_numbered_patients_with_one_class_each_in_the_names(cli):
    rows = [row | {"c": CLASSES[row["p"] % 3], "p": row["p"] + 1} for row in ROWS]
    lay("{p}/{p}_{n}_{c}.png", rows)
    listing = listed("", advice_in(cli("data", "data").err)[0])
    assert labels(listing) == [row["c"] for row in rows]
    assert in_order(listing, listing.groups) == [str(row["p"]) for row in rows]


@quick
@pytest.mark.parametrize("name", ["{c}_{n}", "{camera}_{n}", "{c}_{longer}s_{n}"])
def test_numbered_classes_whose_names_add_nothing(name):
    rows = [row | {"camera": ("IMG", "DSC")[row["n"] % 2], "longer": "big_" * (row["n"] % 2)} for row in ROWS]
    lay("{k}/" + name + ".png", rows)
    assert labels(listed()) == [str(row["k"]) for row in ROWS]


@quick
@pytest.mark.parametrize(
    ("path", "groups"),
    [
        ("{c}/2023-05-1{in_train}/{n}.png", 0),
        ("{c}/202{in_train}/{n}.png", 0),
        ("{c}/{site}_images/{n}.png", 0),
        ("{c}/2023-05-{p:02}/{n}.png", 12),
        ("{c}/Patient{p}_{n}.png", 12),
    ],
)
def test_subfolders_and_names_that_say_what_they_are(path, groups):
    lay(path, [row | {"site": ("google", "bing")[row["in_train"]]} for row in ROWS])
    listing = listed()
    assert (labels(listing), len(set(listing.groups or ()))) == (LABELS, groups)
    assert listed("", "data.group=none").groups is None


@quick
def test_numbered_parts_of_the_images_are_no_classes():
    lay("Skin1000_images_part_{in_train}/x{n}.png")
    sheet("metadata.csv", "image_id,dx", "x{n},{c}")
    assert labels(listed()) == LABELS


@quick
def test_a_list_of_paths_does_not_settle_which_level_is_the_class():
    lay("{c}/patient{p}/study{in_train}/{n}.png")
    sheet("paths.csv", "", "{c}/patient{p}/study{in_train}/{n}.png")
    with pytest.raises(InputError, match=r"(?s)study0, study1.*the classes cat, dog, owl, in 12 groups"):
        listed()


@quick
def test_a_chosen_column_works_beside_lists_of_the_splits(cli):
    lay("images/{n}.png")
    sheet("entries.csv", "file,finding,visit", "{n}.png,{c},{p}")
    sheet("train_list.txt", "", "{n}.png", ROWS[:60])
    sheet("test_list.txt", "", "{n}.png", ROWS[60:])
    listing = listed("", advice_in(cli("data", "data").err)[0])
    assert (labels(listing), in_order(listing, listing.parts)) == (LABELS, PARTS)


@quick
def test_masks_beside_the_splits_are_no_split():
    lay("{s}/{c}/{n}.png")
    lay("ground_truth/{c}/{n}_mask.png", ROWS[60:])
    assert labels(listed("", "data.pattern={split}/{label}/*")) == LABELS


@quick
def test_names_that_would_be_merged(cli):
    rows = [row | {"c": ("Class 1", "Class 2", "Nothing")[row["k"]], "count": row["n"] // 3} for row in ROWS]
    lay("typed/{c}_{count}.png", rows)
    lay("project/{c}-!-{count}.png", rows)
    Path(shutil.make_archive("project", "zip", "data/project")).rename("data/project.tm")
    first, *_ = advice_in(cli("data", "data/typed").err)
    assert labels(listed("typed", first)) == labels(listed("project.tm")) == [row["c"] for row in rows]


@quick
def test_a_few_pictures_in_a_subfolder_stay_in_their_class():
    lay("{c}/more/{n}.png", ROWS[:6])
    lay("{c}/{n}.png", ROWS[6:])
    listing = listed()
    assert labels(listing) == LABELS
    assert [finding.examples for finding in listing.findings] == [("cat/more", "dog/more", "owl/more")]


@quick
@pytest.mark.parametrize(
    ("path", "pattern"),
    [
        ("wrapper/{s}_{c}/{p}-{n}.png", "{split}_{label}/{group}-#"),
        ("{s}/{p}/{c}/{n}.png", "{split}/{group}/{label}"),
        ("{p}/a/b/{s}/IMG_{n}_{c}.png", "{Group}/**/{split}/*_{label}.png"),
        ("{s}/{c}/{p}/{n}.png", '["train/{label}/{group}/*", "test\\\\{label}\\\\{group}/"]'),
    ],
)
def test_patterns(path, pattern):
    lay(path)
    listing = listed("", f"data.pattern={pattern}")
    assert (labels(listing), in_order(listing, listing.parts)) == (LABELS, PARTS)
    assert in_order(listing, listing.groups) == [str(row["p"]) for row in ROWS]


@quick
@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("data.pattern={class}/*", "use {label}"),
        ("data.pattern={label}/x/*", "fits no image's whole path, such as cat/0.png"),
        ("data.pattern=*/{label}", "gives each image a label of its own"),
        ("data.pattern={split}/{label}_*", "fits no image"),
        ("data.classes={pet: [cat, dgo]}", "no image has the label 'dgo'; did you mean 'dog'"),
        ("data.classes={cat: pet}", "the new name comes first: {pet: cat}"),
        ("data.classes={a: cat, b: [cat, dog]}", "cat would be both a and b"),
        ("data.classes={a: > 0}", "in quotes"),
        ("data.classes={a: cat, b: *}", "in quotes"),
        ("data.classes={pet:[cat,dog]}", "a space after each colon"),
        ("data.classes=cat,dog", "no image has the label 'cat,dog'"),
    ],
)
def test_a_wrong_setting_is_named(cli, setting, message):
    lay("{c}/{n}.png")
    result = cli("data", "data", "--set", setting)
    assert (result.status, message in result.err) == (2, True), result.err


@quick
@pytest.mark.parametrize(
    ("classes", "names"),
    [
        ("{pet: [cat, dog]}", ["pet", "pet", "owl"]),
        ("{cat: dog, dog: cat}", ["dog", "cat", "owl"]),
        ("{owl: null}", ["cat", "dog"]),
        ("[owl, cat]", ["cat", "owl"]),
        ("{bird: owl, other: '*'}", ["other", "other", "bird"]),
    ],
)
def test_classes_are_renamed_merged_and_dropped(classes, names):
    lay("{c}/{n}.png")
    assert labels(listed("", f"data.classes={classes}")) == names * 24


@quick
def test_numbers_are_cut_into_classes():
    lay("{n}.png")
    sheet("a.csv", "file;area", "{n}.png;{k},0{k}")
    cut = 'data.classes={ok: 0, slight: "> 0 and < 2", bad: ">= 2"}'
    assert labels(listed("a.csv", cut)) == ["ok", "slight", "bad"] * 24
    with pytest.raises(InputError, match=r"no class takes the label 1\.01"):
        listed("a.csv", 'data.classes={ok: 0, bad: "> 2"}')
    sheet("a.csv", "file,area\nx.png,#DIV/0!", "{n}.png,{k}")
    with pytest.raises(InputError, match="no class takes the label #DIV/0!"):
        listed("a.csv", cut)


@quick
def test_tags_spellings_and_public_data_can_be_merged(cli):
    lay("{n}.png")
    sheet("a.csv", "file,tags", "{n}.png,{c};all")
    listing = listed("a.csv", "head.task=multilabel", "data.classes={pet: [cat, dog], all: null}")
    assert (listing.classes, listing.targets.tolist()) == (("owl", "pet"), [[0, 1], [0, 1], [1, 0]] * 24)
    sheet("a.csv", "file,label\n0.png,Cat", "{n}.png,{c}", ROWS[1:])
    assert listed("a.csv", *advice_in(cli("data", "data/a.csv").err)).classes == ("Cat", "dog", "owl")
    counts = cli("data", "digits", "--json", "--set", "data.classes={round: [0, 8], '*': null, one: 1}").json["counts"]
    assert {name: sum(parts.values()) for name, parts in counts.items()} == {"one": 182, "round": 178 + 174}


@quick
def test_a_second_copy_is_left_out_and_a_class_of_copies_is_refused(cli):
    lay("cells/{c}/{n}.png")
    lay("cells/cells/{c}/{n}.png")
    listing = listed()
    assert (labels(listing), [finding.count for finding in listing.findings]) == (LABELS, [72])
    lay("cells/favourites/{n}.png", ROWS[:9])
    shutil.rmtree("data/cells/cells")
    message = cli("data", "data").err
    assert "9 of the 9 pictures of 'favourites' have another label" in message
    dropping = re.search("--set '(.*?)'", message)[1]
    assert cli("data", "data", "--json", "--set", dropping).json["classes"] == list(CLASSES)


@quick
def test_other_pictures_below_the_class_folders_can_be_left_out(cli):
    lay("{c}/{n}.png")
    lay("old/{c}/other{n}.png", ROWS[:9])
    *_, leaving_out = advice_in(cli("data", "data").err)
    assert labels(listed("", leaving_out)) == LABELS


@quick
def test_training_on_one_class_is_refused_with_advice_that_works(cli):
    lay("{s}/{c}/{n}.png", [row | {"s": "test"} if row["k"] else row for row in ROWS])
    message = cli("data", "data").err
    assert "train has only one class, cat, as in data for anomaly detection" in message
    assert cli("data", "data", "--json", "--set", *advice_in(message)).json["classes"] == list(CLASSES)


@quick
@pytest.mark.parametrize(
    ("name", "line", "message"),
    [
        ("labels.xml", '<image file="in_{n}.png" class="{c}"/>', "in a form that is not read"),
        ("imagelabels.mat", "MATLAB", "in a form that is not read"),
        ("notes.csv", "in_{n}.png", "gives no labels that can be read"),
    ],
)
def test_a_file_that_may_hold_the_labels_is_not_passed_over(name, line, message):
    lay("in_{n}.png", ROWS[:36])
    lay("out_{n}.png", ROWS[36:])
    sheet(name, "", line, ROWS[:36])
    with pytest.raises(InputError, match=f"(?s){name}: .*{message}.*class-starts-name"):
        listed()
    assert listed("", "data.layout=class-starts-name").classes == ("in", "out")


@quick
def test_a_table_in_any_folder_has_to_agree_with_the_class_folders():
    lay("{c}/x{n}.png")
    sheet("docs/more/info.csv", "file,class", "x{n}.png,{k}")
    assert builder.read_data("data").dataset.classes == CLASSES
    sheet("docs/more/info.csv", "file,class", "x{n}.png,{in_train}")
    with pytest.raises(InputError, match=r"(?s)info\.csv: gives other labels \(0, 1\).*class-folders"):
        listed()


@quick
def test_a_label_files_images_stay_together_by_their_folders():
    lay("70{p:02}/{n}.png")
    sheet("a.csv", "file,label", "70{p:02}/{n}.png,{c}")
    assert listed("a.csv").groups == [f"70{row['p']:02}" for row in ROWS]
    assert listed("a.csv", "data.group=none").groups is None


@quick
def test_boxes_and_pixels_are_called_what_they_are():
    lay("boxes/images/{s}/{n}.png")
    for row in ROWS:
        sheet("boxes/labels/{s}/{n}.txt".format(**row), "", "{k} 0.5 0.5 0.2 0.25", [row])
    with pytest.raises(InputError, match="has boxes for object detection"):
        listed("boxes")
    sheet("faces/a.csv", "emotion,pixels", "{k}," + "{n} " * 100)
    for source in ("faces", "faces/a.csv"):
        with pytest.raises(InputError, match=r"seem to be pixels.*data=\(images, labels\)"):
            listed(source)


@quick
def test_edge_impulses_labels_correct_the_names():
    rows = [row | {"name": row["c"] if row["n"] > 20 else "unknown", "s": f"{row['s']}ing"} for row in ROWS]
    path = "{s}/{name}.3s4{n}.png"
    lay(path, rows)
    files = [
        {"path": path.format(**row), "category": row["s"], "label": {"type": "label", "label": row["c"]}}
        for row in rows
    ]
    Path("data/info.labels").write_text(json.dumps({"version": 1, "files": files}))
    listing = listed()
    assert (labels(listing), in_order(listing, listing.parts)) == (LABELS, PARTS)


@quick
@pytest.mark.parametrize(
    ("path", "sheets"),
    [
        (
            "images/{n}.png",
            [
                ("images.txt", "", "9{n} {n}.png"),
                ("image_class_labels.txt", "", "9{n} {k}"),
                ("train_test_split.txt", "", "9{n} {in_train}"),
                ("classes.txt", "", "{k} {c}", ROWS[:3]),
            ],
        ),
        (
            "images/{c}/{n}.png",
            [
                ("a.csv", "id,file", "i{n},{c}/{n}.png"),
                ("b.csv", "id,class", "i{n},{k}"),
                ("c.csv", "id,set", "i{n},{s}"),
            ],
        ),
        ("{n}.png", [("labels.csv", "file,label", "{n}.png,{c}"), ("test.txt", "", "{n}.png", ROWS[60:])]),
        ("{n}.png", [("labels.csv", "file,label", "{n}.png,{c}"), ("splits.txt", "", "{n}.png {s}")]),
        ("{c}/{n}.png", [("test.txt", "", "{c}/{n}.png", ROWS[60:])]),
        (
            "{s}/{n}.png",
            [
                ("Train.csv", "ClassId,Path", "{c},train/{n}.png", ROWS[:60]),
                ("Test.csv", "ClassId,Path", "{c},test/{n}.png", ROWS[60:]),
                ("Meta.csv", "ClassId,Path", "sign {k},train/{n}.png", ROWS[:3]),
            ],
        ),
    ],
)
def test_several_lists_make_one_reading(path, sheets):
    lay(path)
    for arguments in sheets:
        sheet(*arguments)
    listing = listed()
    assert (labels(listing), in_order(listing, listing.parts)) == (LABELS, PARTS)


@quick
def test_a_number_and_a_word_with_no_header_could_both_be_the_label(cli):
    lay("{n}.png")
    sheet("a.txt", "", "{n}.png {in_train} {c}")
    numbers, names = advice_in(cli("data", "data/a.txt").err)
    assert (listed("a.txt", numbers).classes, labels(listed("a.txt", names))) == (("0", "1"), LABELS)


@quick
def test_minus_one_is_no_unless_zero_is():
    rows = [{"n": 0, "a": 1, "b": -1}, {"n": 1, "a": -1, "b": 1}, {"n": 2, "a": 1, "b": 1}]
    sheet("a.txt", "3\nRound Wet", "{n}.png {a:2} {b:2}", rows)
    listing = listed("a.txt", "head.task=multilabel")
    assert (listing.classes, listing.targets.tolist()) == (("Round", "Wet"), [[1, 0], [0, 1], [1, 1]])
    sheet("a.txt", "Round Wet", "{n}.png {a} {b}", [*rows, {"n": 3, "a": 0, "b": 1}])
    with pytest.raises(InputError, match="'-1' should be 1 or 0"):
        listed("a.txt", "head.task=multilabel")


@quick
def test_merged_cells_are_filled_and_a_formula_needs_a_value():
    book = Workbook()
    for row in [["Pets"], ["file", "tags"], ["0.png", "cat"], ["1.png"], ["2.png", "dog"]]:
        book.active.append(row)
    book.active.merge_cells("A1:B1")
    book.active.merge_cells("B3:B4")
    Path("data").mkdir()
    book.save("data/a.xlsx")
    assert listed("a.xlsx", "head.task=multilabel").targets.tolist() == [[1, 0], [1, 0], [0, 1]]
    book.active["B5"] = "=B3"
    book.save("data/a.xlsx")
    with pytest.raises(InputError, match=r"a\.xlsx:5: column 2 is a formula with no stored value"):
        listed("a.xlsx", "head.task=multilabel")


@quick
def test_an_encoding_is_named_and_its_mark_is_binding():
    Path("data").mkdir()
    text = "file,label\n0.png,café\n".encode("cp1252")
    Path("data/a.csv").write_bytes(text)
    assert "Read a.csv as WINDOWS-1252 text, as it is not UTF-8: café" in map(str, listed("a.csv").findings)
    Path("data/a.csv").write_bytes(b"\xef\xbb\xbf" + text)
    with pytest.raises(InputError, match="starts with the mark of UTF-8"):
        listed("a.csv")


@quick
def test_ppm_pictures_are_their_png_forms():
    lay("a/{c}/{n}.pgm")
    lay("b/{c}/{n}.png")
    assert builder.read_data("data/a").dataset.fingerprint == builder.read_data("data/b").dataset.fingerprint


@quick
def test_the_csv_of_an_archive_keeps_its_groups_and_outlives_the_cache(cli, monkeypatch):
    lay("{c}/patient_{p}/{n}.png")
    archive = shutil.make_archive("pets", "zip", "data")
    before, text = cli("data", archive, "--json").json, cli("data", archive, "--csv").out
    header, first, *_ = csv.reader(io.StringIO(text))
    assert (header, first[0]) == (["file", "label", "split", "group"], f"{archive}/cat/patient_0/0.png")
    monkeypatch.setenv("CNN_BUILDER_CACHE", str(Path("other cache").absolute()))
    Path("a.csv").write_text(text)
    after = cli("data", "a.csv", "--json").json
    assert (after["splits"], after["groups"].keys()) == (before["splits"], before["groups"].keys())
    assert cli("data", "a.csv", "--csv").out == text


def test_a_run_keeps_its_pattern_and_classes_for_other_data(cli):
    lay("own/50{p}/{c}/{n}.png")
    settings = {"data.pattern": "{group}/{label}/*", "data.classes": {"pet": ["cat", "dog"]}, "train.epochs": 1}
    run = builder.train(TINY, "data/own", set=settings, progress=False)
    assert cli("evaluate", run.folder, "--json").json["confusion"] == run.record.test.confusion
    others = [row | {"n": row["n"] + 100} for row in ROWS[:12] if row["c"] != "dog"]
    for name, path in {"alike": "7{p}/{c}/{n}.png", "plain": "{c}/{n}.png", "deep": "{c}/video_{p}/{n}.png"}.items():
        lay(f"{name}/{path}", others)
        scores = cli("evaluate", run.folder, "--data", f"data/{name}", "--json").json
        assert {name: row["images"] for name, row in scores["per_class"].items()} == {"owl": 4, "pet": 4}


@pytest.mark.parametrize("path", ["{c}/x{p}/{n}.png", "{c}/patient{p}_{n}.png"])
def test_a_run_without_a_list_of_its_files_keeps_a_reading_that_has_changed(path):
    """Release 0.2.0 read such data with no setting, and kept only the rows of each split."""
    lay(path)
    settings = {"data.layout": "class-folders", "data.group": "none", "train.epochs": 1}
    run = builder.train(TINY, "data", set=settings, progress=False)
    run._write_arrays("splits.npz", run.splits())
    del run.record.checksums[MANIFEST]
    dataset = dataset_of(run, run.config.with_data(layout=None, group=None))
    assert dataset.test.fingerprint == run.record.data.splits["test"].fingerprint
