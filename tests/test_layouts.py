"""Each way of keeping labelled images, in several spellings."""

import io
import json
import shutil
import tarfile
import unicodedata
import zipfile
from pathlib import Path

import pytest
from conftest import TINY, plan_of
from openpyxl import Workbook
from PIL import Image

from builder.data.sources.layouts import list_source
from builder.errors import InputError
from builder.runs.migrations import first_reading
from builder.support import limits

pytestmark = pytest.mark.quick

# Pictures 0 to 5 are for training, and 6 and 7 are held out.
PETS = [(number, "dog" if number % 2 else "cat") for number in range(8)]
ALL_TRAIN = [(label, "train") for _, label in PETS]


def held_out_as(part):
    return [(label, "train" if number < 6 else part) for number, label in PETS]


def draw(*names, shade=99):
    for name in names:
        path = Path("data", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (2, 2), shade).save(path, "PNG")


def fill(pattern, number, label, splits):
    values = {"n": number, "c": label, "s": splits[number >= 6], "cat": 1 - number % 2, "dog": number % 2}
    return pattern.format(**values, pair=number // 2)


def lay(pattern, *splits):
    """Each picture's shade is its number, so a test knows it whatever its name."""
    for number, label in PETS:
        draw(fill(pattern, number, label, splits or ("", "")), shade=number)


def sheet(name, header, row, *splits, pets=PETS):
    lines = [fill(row, number, label, splits or ("", "")) for number, label in pets]
    put(name, "\n".join([header, *lines] if header else lines))


def put(name, text):
    Path("data", name).parent.mkdir(parents=True, exist_ok=True)
    Path("data", name).write_text(text, encoding="utf-8")


def listed(source="", *settings):
    return list_source(Path("data", source).absolute(), plan_of(TINY, *settings).config)


def shade_of(file):
    with Image.open(file) as picture:
        return picture.getpixel((0, 0))


def reading(listing):
    """The label and the split of each picture, by its number."""
    rows = zip(map(shade_of, listing.files), listing.targets, listing.parts, strict=True)
    return [(listing.classes[target], part) for _, target, part in sorted(rows)]


def left_out(listing):
    examples = [
        example for finding in listing.findings if finding.kind == "passed_over" for example in finding.examples
    ]
    assert not any("/" in finding.message for finding in listing.findings)
    return sorted(str(Path(example).relative_to(Path("data").absolute())) for example in examples)


@pytest.mark.parametrize(
    "pattern",
    [
        "{s}/{c}/{n}.png",
        "{c}/{s}/{n}.png",
        "pets/{c}/images/{s}/{n}.png",
        "seg_{s}/seg_{s}/{c}/{n}.png",
        "pets/pets/{s}/images/{c}/{n}.png",
        "{s}/pets/{c}/{n}.png",
        "{s}/{c}/images/{n}.png",
    ],
)
@pytest.mark.parametrize(
    ("train", "other", "part"),
    [("train", "dev", "validation"), ("Training", "hold-out", "test"), ("trainset", "test1", "test")],
)
def test_splits_in_folders(pattern, train, other, part):
    lay(pattern, train, other)
    assert reading(listed()) == held_out_as(part)


def test_eval_is_the_split_that_is_left():
    draw("training/a/1.png", "validation/a/2.png", "evaluation/a/3.png")
    assert listed().parts == ["test", "train", "validation"]


@pytest.mark.parametrize(
    "name", ["{c}.{n}", "{c}_00{n}", "{c} ({n})", "{c}{n}", "{c}-a{n}f", "0{n}_{c}", "IMG_{n}-{c}", "{c}_{n}_jpg.rf.a1"]
)
@pytest.mark.parametrize("folder", ["", "images/", "{s}/", "{s}/{s}/"])
def test_the_class_in_the_name(name, folder):
    lay(f"{folder}{name}.png", "train", "val")
    assert reading(listed()) == (held_out_as("validation") if "{s}" in folder else ALL_TRAIN)


def test_names_with_two_readings_need_the_key():
    lay("{c}_{n}_{s}.png", "indoors", "outdoors")
    with pytest.raises(InputError, match=r"(?s)data\.layout.*class-starts-name.*class-ends-name"):
        listed()
    assert listed("", "data.layout=class-ends-name").classes == ("indoors", "outdoors")
    with pytest.raises(InputError, match="did you mean 'class-ends-name'"):
        listed("", "data.layout=class-end-name")
    with pytest.raises(InputError, match="not laid out as label-file"):
        listed("", "data.layout=label-file")


def test_a_cameras_names_are_not_classes():
    lay("{s}_{n}.png", "IMG", "DSC")
    with pytest.raises(InputError, match="has no class folders"):
        listed()


@pytest.mark.parametrize("pattern", ["train/{c}/{n}.png", "train/{c}.{n}.png", "{c}/{n}.png"])
def test_unlabelled_folders_are_left_out(pattern):
    lay(pattern)
    extras = ["unlabeled/9.png"]
    if "train" in pattern:
        extras = ["seg_pred/seg_pred/1.png", "test1/1.png", "test2/unknown/1.png", *extras]
    draw(*extras)
    listing = listed()
    assert (reading(listing), left_out(listing)) == (ALL_TRAIN, extras)


@pytest.mark.parametrize(
    ("pictures", "companions"),
    [
        ("{c}/images/{n}.png", "{c}/Lung Masks/m{n}.png"),
        ("{c}/{n}.png", "{c}/thumbnails/{n}.png"),
        ("{c}/{c} ({n}).png", "{c}/{c} ({n})_mask_1.png"),
        ("{c}/{n}.png", "{c}/thumb_{n}.png"),
        ("{c}/{n}.png", "thumbs/{n}.png"),
        ("{c}/{n}.png", "masks/{c}/{n}.png"),
        ("images/{c}/{n}.png", "annotations/{c}/{n}_seg.png"),
        ("images/{c}_{n}.png", "annotations/trimaps/{c}_{n}.png"),
        ("train/{c}/{n}.png", "train_masks/{c}/{n}.png"),
    ],
)
def test_masks_and_thumbnails_are_left_out(pictures, companions):
    lay(pictures)
    lay(companions)
    listing = listed()
    assert reading(listing) == ALL_TRAIN
    assert left_out(listing) == sorted(fill(companions, *pet, ("", "")) for pet in PETS)


@pytest.mark.parametrize(
    "classes", [("bus", "train"), ("hats", "masks"), ("images", "masks", "train"), ("dev", "ops"), ("mask", "no_mask")]
)
@pytest.mark.parametrize("pattern", ["{}/{}.png", "{}/images/{}.png", "train/{}/{}.png", "{}/mask_{}.png"])
def test_a_class_may_have_any_name(classes, pattern):
    draw(*(pattern.format(name, number) for name in classes for number in range(3)))
    listing = listed()
    assert (listing.classes, listing.parts) == (classes, ["train"] * 3 * len(classes))


def test_images_and_masks_alone_need_the_key():
    lay("images/{n}.png")
    lay("masks/{n}.png")
    with pytest.raises(InputError, match=r"could be a class.*class-folders"):
        listed()
    assert listed("", "data.layout=class-folders").classes == ("images", "masks")
    sheet("labels.csv", "id,label", "{n},{c}")
    assert {Path(file).parent.name for file in listed().files} == {"images"}


def test_folds_in_folders():
    lay("fold_{pair}/{c}/{n}.png")
    assert [part for _, part in reading(listed())] == ["train"] * 4 + ["validation"] * 2 + ["test"] * 2


@pytest.mark.parametrize(
    ("pictures", "name", "header", "row"),
    [
        ("train/x{n}.png", "labels.csv", "id,breed", "x{n},{c}"),
        ("train/000{n}.png", "labels.tsv", "\timage_id\tkind", "{pair}\t{n}\t{c}"),
        ("train_images/{n}.png", "train.csv", "image_id,label", "{n}.png,{c}"),
        ("images_{pair}/{n}.png", "a.csv", "image,dx,age", "{n}.png,{c},4{pair}"),
        ("images/{n}.png", "annotations/a.csv", "", "{n}.png;{c}"),
        ("Photos/A{n}.PNG", "a.csv", "file,label", "photos\\a{n}.png,{c}"),
        (unicodedata.normalize("NFD", "été/{n}.png"), "a.csv", "file,label", "été/{n}.png,{c}"),
        ("images/{n}.png", "a.csv", "file,label", "C:\\Users\\me\\pets\\{n}.png,{c}"),
        ("my images/{n} b.png", "list.txt", "", "my images/{n} b.png {c}"),
        ("jpg/x{n}.png", "list.txt", "", "x{n} {c}"),
        ("jpg/{n}.png", "list.txt", "label file", "{c} jpg/{n}.png"),
        ("jpg/{n}.png", "list.txt", "", "{n}.png\t{c}\t{dog}\t{pair}\t6{dog}\t63"),
        ("jpg/{n}.png", "a.csv", "photo,kind,Notes,weight,shot", "{n}.png,{c},fine {pair},1.{n}1,s{n}"),
        ("jpg/{n}.png", "a.csv", "file,class_id,class_name", "{n}.png,{dog},{c}"),
        ("jpg/{n}.png", "a.csv", "file, cat, dog, Unlabeled", "{n}.png, {cat}, {dog}, 0"),
        ("a b/{n}.png", "a.csv", "annotator,choice,image", "1,{c},/data/local-files/?d=a%20b/{n}.png"),
        ("jpg/{n}.png", "a.csv", "annotator,pet,image,lead_time", "{dog},{c},/data/upload/1/0a1b2c3d-{n}.png,2"),
        ("train/{n}.png", "train/metadata.jsonl", "", '{{"file_name": "{n}.png", "label": "{c}"}}'),
        ("{c}/{pair}.png", "a.csv", "file,label", "{pair}.png,{c}"),
        ("images/{c}/x{n}.png", "meta/train.txt", "", "{c}/x{n}"),
    ],
)
def test_label_files_alone_or_in_their_folder(pictures, name, header, row):
    lay(pictures)
    sheet(name, header, row)
    assert reading(listed(name)) == ALL_TRAIN
    assert reading(listed()) == ALL_TRAIN


@pytest.mark.parametrize(
    "content",
    [
        [{"image": f"{n}.png", "label": label} for n, label in PETS],
        {f"{n}.png": label for n, label in PETS},
        {"labels": [[f"{n}.png", label] for n, label in PETS]},
        {name: [f"{n}.png" for n, label in PETS if label == name] for name in ("cat", "dog")},
        [
            {"data": {"image": f"/data/upload/{n}.png"}, "annotations": [{"result": [{"value": {"choices": [label]}}]}]}
            for n, label in PETS
        ],
        {
            "images": [{"id": n, "file_name": f"{n}.png"} for n, _ in PETS],
            "annotations": [{"image_id": n, "category_id": n % 2} for n, _ in PETS],
            "categories": [{"id": 0, "name": "cat"}, {"id": 1, "name": "dog"}],
        },
    ],
)
def test_json(content):
    lay("images/{n}.png")
    put("a.json", json.dumps(content))
    assert reading(listed("a.json")) == ALL_TRAIN


def test_a_workbook_with_a_tab_for_each_split():
    lay("{n}.png")
    book = Workbook()
    for title, pets in (("Train", PETS[:6]), ("Test", PETS[6:])):
        tab = book.create_sheet(title)
        for row in [("image", "label"), *pets]:
            tab.append(row)
    book.save("data/a.xlsx")
    assert reading(listed("a.xlsx")) == held_out_as("test")


@pytest.mark.parametrize(
    ("heading", "train", "other", "part"),
    [
        ("is_valid", "False", "True", "validation"),
        ("isTest", "0", "1", "test"),
        ("is_training_image", "1", "0", "test"),
        ("train", "yes", "no", "test"),
        ("Usage", "Training", "PublicTest", "test"),
        ("data set", "train", "dev", "validation"),
        ("fold", "train", "holdout", "test"),
        ("kfold", "9", "10", "test"),
    ],
)
def test_a_split_column_is_kept(heading, train, other, part):
    lay("{n}.png")
    sheet("a.csv", f"file,kind,{heading}", "{n}.png,{c},{s}", train, other)
    assert reading(listed("a.csv")) == held_out_as(part)


def test_folds_stay_whole():
    lay("{n}.png")
    sheet("a.csv", "file,label,fold", "{n}.png,{c},{pair}")
    assert listed("a.csv").parts == ["train"] * 4 + ["validation"] * 2 + ["test"] * 2


def test_a_split_column_that_cannot_be_read_is_not_ignored():
    lay("{n}.png")
    sheet("a.csv", "file,label,split", "{n}.png,{c},{s}", "A", "B")
    with pytest.raises(InputError, match="'A' should be train, validation or test"):
        listed("a.csv")


def test_splits_in_the_paths_of_a_label_file():
    lay("{s}/{n}.png", "train", "val")
    sheet("a.csv", "file,label", "{s}/{n}.png,{c}", "train", "val")
    assert reading(listed("a.csv")) == held_out_as("validation")


@pytest.mark.parametrize("name", ["{}/_classes.csv", "{}.csv", "labels/{}_list.txt"])
def test_a_label_file_for_each_split(name):
    lay("{s}/{n}.png", "train", "valid")
    sheet(name.format("train"), "file,cat,dog", "{n}.png,{cat},{dog}", pets=PETS[:6])
    sheet(name.format("valid"), "file,dog,cat", "{n}.png,{dog},{cat}", pets=PETS[6:])
    assert reading(listed()) == held_out_as("validation")
    assert listed("", "head.task=multilabel").targets.tolist() == [[1, 0], [0, 1]] * 4


def test_class_folders_for_training_and_a_label_file_for_validation():
    lay("{s}/{c}/images/{n}.png", "train", "moved")
    for number, label in PETS[6:]:
        draw(f"val/images/{number}.png", shade=number)
        shutil.rmtree(f"data/moved/{label}")
    sheet("val/val_annotations.txt", "", "{n}.png\t{c}\t{n}\t3{dog}", pets=PETS[6:])
    assert reading(listed()) == held_out_as("validation")


def test_a_competitions_folder():
    lay("train/{n}.png")
    draw("test/0.png", "test/1.png")
    sheet("train.csv", "id,site,target", "{n},s{pair},{c}")
    put("test.csv", "id,site\n0,s1\n1,s2")
    put("sample_submission.csv", "id,target\n0,cat\n1,cat")
    listing = listed()
    assert reading(listing) == ALL_TRAIN
    assert left_out(listing) == ["sample_submission.csv", "test.csv", "test/0.png", "test/1.png"]


@pytest.mark.parametrize("blank", ["", "-1", "?"])
def test_test_rows_with_no_label_are_left_out(blank):
    lay("{n}.png")
    draw("9.png")
    sheet("a.csv", f"file,label,split\n9.png,{blank},test", "{n}.png,{c},train")
    listing = listed("a.csv")
    assert (reading(listing), left_out(listing)) == (ALL_TRAIN, ["9.png"])


def test_a_missing_image_is_never_replaced_by_its_namesake():
    draw("train/1.png", "test/1.png", "test/2.png")
    put("train.csv", "file,label\n1.png,a\n2.png,b\ntrain/2.png,c")
    assert [Path(file).exists() for file in listed("train.csv").files] == [True, False, False]


def test_a_name_that_fits_two_files_is_refused():
    draw("may/1.png", "june/1.png")
    put("a.csv", "file,label\n1.png,a")
    with pytest.raises(InputError, match=r"a.csv:2: .*could be .*june/1.png or .*may/1.png"):
        listed("a.csv")


def test_a_label_file_that_disagrees_with_the_folders_needs_the_key():
    lay("{c}/{n}.png")
    sheet("LICENSE.txt", "", "{c}/{n}.png CC-BY by someone")
    sheet("a.csv", "file,split", "{c}/{n}.png,{s}", "train", "test")
    assert reading(listed()) == held_out_as("test")
    sheet("a.csv", "file,label", "{c}/{n}.png,{s}", "young", "old")
    with pytest.raises(InputError, match=r"(?s)label-file.*class-folders"):
        listed()
    assert reading(listed("", "data.layout=class-folders")) == ALL_TRAIN
    assert listed("", "data.layout=label-file").classes == ("old", "young")


def test_label_studios_several_choices():
    put("a.csv", 'image,choice\n1.png,sea lion\n2.png,"{""choices"": [""sea lion"", ""wet""]}"')
    listing = listed("a.csv", "head.task=multilabel")
    assert (listing.classes, listing.targets.tolist()) == (("sea lion", "wet"), [[1, 0], [1, 1]])
    with pytest.raises(InputError, match="several tags"):
        listed("a.csv")


def test_train_among_columns_of_tags_is_a_tag():
    put("a.csv", "file,bus,train\n1.png,1,0\n2.png,1,1")
    listing = listed("a.csv", "head.task=multilabel")
    assert (listing.classes, listing.parts) == (("bus", "train"), ["train", "train"])


def test_the_printed_table_reads_back_after_a_spreadsheet():
    rows = [("-5", "'-5"), ("007", "7"), ("NA", "NA"), ("1.5", "1.5"), ("true", "TRUE"), ("=x", "'=x")]
    draw(*(f"{name}/1.png" for name, _ in rows))
    lines = [f"{Path('data', name).absolute()}/1.png;{cell};validation" for name, cell in rows]
    put("a.csv", "\r\n".join(["file;label;split", *lines]))
    listing = listed("a.csv")
    assert [listing.classes[target] for target in listing.targets] == [name for name, _ in rows]
    assert set(listing.parts) == {"validation"}
    put("a.csv", "file,label,split\n/a/4.png,sea lion,train\n/a/2.png,,train\n/a/3.png,'+ve,test")
    listing = listed("a.csv", "head.task=multilabel")
    assert (listing.classes, listing.targets.tolist()) == (("+ve", "sea lion"), [[0, 1], [0, 0], [1, 0]])


@pytest.mark.parametrize("heading", ["patient_id", "PatientID", "Subject", "lesion_id", "video name"])
def test_a_column_of_patients_groups_unasked(heading):
    sheet("a.csv", f"file,{heading},kind", "{n}.png,p{pair},{c}")
    listing = listed("a.csv")
    assert listing.groups == ["p0", "p0", "p1", "p1", "p2", "p2", "p3", "p3"]
    assert (listing.classes, listing.grouped_by) == (("cat", "dog"), f"the column {heading}")
    assert listed("a.csv", "data.group=none").groups is None


@pytest.mark.parametrize("header", ["file,patient_age,label", "file,note,lesion"])
def test_other_columns_do_not_group(header):
    sheet("a.csv", header, "{n}.png,4{pair},{c}")
    listing = listed("a.csv")
    assert (listing.classes, listing.groups) == (("cat", "dog"), None)


def test_groups_on_request():
    lay("{c}/farm{pair}_{n}.png")
    assert listed("", r"data.group=farm(\d+)_").groups == list("01230123")
    sheet("a.csv", "file,farm,kind", "{c}/farm{pair}_{n}.png,f{pair},{c}")
    assert listed("a.csv", "data.group=Farm").groups[1:3] == ["f0", "f1"]
    for group, message in (("barn", "is no column, and matches no path"), ("a(", "nor a regular expression")):
        with pytest.raises(InputError, match=message):
            listed("", f"data.group={group}", "data.layout=class-folders")


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar"])
def test_an_archive_is_unpacked_once(kind):
    lay("pets/{s}/{c}/{n}.png", "train", "test")
    archive = shutil.make_archive("pets", kind, "data")
    first = listed(Path(archive).absolute())
    assert reading(first) == held_out_as("test")
    written = Path(first.files[0]).stat().st_ctime_ns
    assert Path(listed(Path(archive).absolute()).files[0]).stat().st_ctime_ns == written
    draw("pets/train/hen/1.png")
    assert "hen" in listed(Path(shutil.make_archive("pets", kind, "data")).absolute()).classes


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("../1.png", tarfile.REGTYPE, "outside its folder"),
        ("cat/1.png", tarfile.SYMTYPE, "is a link"),
        ("notes", tarfile.REGTYPE, r"a\.tar: has no class folders"),
    ],
)
def test_an_archive_holds_only_plain_files(name, kind, message):
    entry = tarfile.TarInfo(name)
    entry.type, entry.linkname = kind, "elsewhere"
    with tarfile.open("a.tar", "w") as archive:
        archive.addfile(entry, io.BytesIO())
    with pytest.raises(InputError, match=message):
        listed(Path("a.tar").absolute())


@pytest.mark.parametrize("limit", ["ARCHIVE_BYTES", "ARCHIVE_FILES"])
def test_an_archive_past_a_limit_is_refused(limit, monkeypatch):
    monkeypatch.setattr(limits, limit, 1)
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("cat/1.png", "x")
        archive.writestr("dog/1.png", "x")
    with pytest.raises(InputError, match="the limit of 1 "):
        listed(Path("a.zip").absolute())


@pytest.mark.parametrize("name", ["a.zip", "a.tgz", "a.xlsx", "a.json", "a.jsonl", "a.rar"])
@pytest.mark.parametrize("text", ["", "[1, 2", "[1, 2]", "{}"])
def test_a_damaged_file_is_named(name, text):
    put(name, text)
    with pytest.raises(InputError, match=name):
        listed(name)


def test_a_stored_run_keeps_its_reading():
    lay("{c}/{s}/{n}.png", "train", "val")
    draw("cat/masks/0.png")
    listing = first_reading.listing(plan_of(TINY, "data.source=data/").config)
    assert listing.parts == ["train"] * 9
    sheet("a.csv", "file,label,is_valid,patient_id", "{n}.png,'-{c},{dog},{pair}")
    listing = first_reading.listing(plan_of(TINY, "data.source=data/a.csv").config)
    assert (listing.classes, set(listing.parts), listing.groups) == (("'-cat", "'-dog"), {"train"}, None)


def test_links_give_no_picture_a_second_label():
    lay("{c}/{n}.png")
    links = {"cat/up": "..", "all": ".", "cat/dogs": "../dog", "kitty": "cat", "dog/self": "self", "me": "me"}
    for link, target in links.items():
        Path("data", link).symlink_to(target)
    listing = listed()
    assert (reading(listing), left_out(listing)) == (ALL_TRAIN, sorted(links))
