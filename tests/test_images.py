"""The decoder and folders, on pictures that the tests draw."""

import os
import shutil
import struct
import unicodedata
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import zoo
from builder.data import load_dataset, read_source
from builder.data.images import Decoder, UnreadableError
from builder.errors import InputError

pytestmark = pytest.mark.quick

DECODER = Decoder((4, 4, 3), "stretch")
ORANGE = (255, 128, 0)


def decoded(image, name="picture.png", decoder=DECODER, **options):
    image.save(name, **options)
    return decoder.from_file(name).pixels


@pytest.mark.parametrize("ending", ["jpg", "png", "webp", "bmp", "tif", "gif"])
def test_formats(ending):
    np.testing.assert_allclose(decoded(Image.new("RGB", (300, 70), ORANGE), f"a.{ending}")[2, 2], ORANGE, atol=3)


@pytest.mark.parametrize(
    ("image", "ending", "expected"),
    [
        (Image.new("L", (9, 9), 77), "png", (77, 77, 77)),
        (Image.new("1", (9, 9), 1), "png", (255, 255, 255)),
        (Image.new("RGB", (9, 9), ORANGE).quantize(), "png", ORANGE),
        (Image.new("CMYK", (9, 9), (0, 127, 255, 0)), "jpg", ORANGE),
        (Image.new("RGBA", (9, 9), (255, 0, 0, 0)), "png", (255, 255, 255)),
        (Image.new("RGBA", (9, 9), (0, 0, 0, 128)), "webp", (127, 127, 127)),
        (Image.new("LA", (9, 9), (0, 0)), "png", (255, 255, 255)),
        (Image.new("I;16", (9, 9), 32768), "png", (128, 128, 128)),
        (Image.new("I;16B", (9, 9), 32768), "tif", (128, 128, 128)),
        (Image.new("F", (9, 9), 0.5), "tif", (128, 128, 128)),
    ],
)
def test_modes(image, ending, expected):
    np.testing.assert_allclose(decoded(image, f"a.{ending}")[1, 1], expected, atol=2)


def test_a_transparent_palette_entry_is_white():
    assert (decoded(Image.new("RGB", (9, 9), ORANGE).quantize(), "a.gif", transparency=0) == 255).all()


@pytest.mark.parametrize("ending", ["jpg", "png", "webp", "tif"])
def test_exif_rotation(ending):
    image = Image.new("RGB", (400, 200))
    image.paste("white", (0, 0, 200, 200))
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise, which brings the left side to the top
    result = decoded(image, f"a.{ending}", exif=exif)
    assert result[0].min() > 240
    assert result[3].max() < 15


def test_resize_methods():
    image = Image.new("L", (12, 4), 100)
    image.paste(200, (3, 0, 9, 4))
    stretch, crop, pad = (decoded(image, decoder=Decoder((6, 6, 1), way))[..., 0] for way in ("stretch", "crop", "pad"))
    assert (stretch[0, 0], stretch[0, 3]) == (100, 200)
    assert (crop == 200).all()
    assert pad[:, 3].tolist() == [0, 0, 200, 200, 0, 0]


def test_an_image_past_the_pixel_limit_is_refused_from_its_header():
    Image.new("L", (1, 1)).save("huge.png")
    content = Path("huge.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 16_000, 16_000) + content[24:29]
    Path("huge.png").write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(UnreadableError, match="limit of 250,000,000 pixels"):
        DECODER.from_file("huge.png")


def draw(folder, count, ending="png"):
    """Different pictures each time."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(list(f"{folder}{ending}".encode()))
    for number in range(count):
        Image.fromarray(random.integers(256, size=(8, 8), dtype=np.uint8)).save(f"{folder}/{number}.{ending}")


def config(*settings, data="photos"):
    return zoo.plan("digits", settings, data=data).config


def sizes(dataset):
    return [len(split) for split in dataset.splits.values()]


def test_every_file_of_an_untidy_folder_is_used_or_reported():
    draw("photos/cat", 4, "JPG")
    draw("photos/cat/more", 3, "webp")
    draw("photos/dog", 3, "tif")
    shutil.copy("photos/cat/more/0.webp", "photos/cat/no-ending")
    draw("photos/.thumbnails", 2)
    draw("photos/__MACOSX/cat", 2)
    for name in ("cat/._0.jpg", "cat/Thumbs.db", ".DS_Store", "cat/notes.txt", "README.md", "docs/a.pdf"):
        Path("photos", name).parent.mkdir(exist_ok=True)
        Path("photos", name).write_text("not a picture")
    Path("photos/dog/loop").symlink_to(Path("photos/dog").resolve())
    collection = read_source(config())
    assert collection.classes == ("cat", "dog")
    assert np.bincount(collection.targets).tolist() == [8, 3]
    for reported in ("notes.txt", "README.md", "a.pdf", "no readable images: docs"):
        assert reported in "\n".join(map(str, collection.findings))


def test_unreadable_images_are_all_named_and_stop_the_training(cli):
    draw("photos/cat", 5, "jpg")
    draw("photos/dog", 5)
    Path("photos/cat/cut.jpg").write_bytes(Path("photos/cat/0.jpg").read_bytes()[:-20])
    Path("photos/dog/empty.png").touch()
    Path("photos/dog/phone.heic").write_bytes(b"heic")
    Path("photos/dog/gone.png").symlink_to("nowhere")
    result = cli("train", "digits", "--data", "photos")
    assert result.status == 2
    assert not Path("runs").exists()
    skipping = read_source(config("data.skip_unreadable=true"))
    assert len(skipping.images) == 10
    for name in ("cut.jpg", "empty.png", "phone.heic", "gone.png"):
        assert name in result.err
        assert name in "\n".join(map(str, skipping.findings))


def test_own_splits_in_any_case_and_a_class_missing_from_one():
    cafe = "café"
    for folder, count in ((f"Train/{cafe}", 10), ("Train/10", 10), ("Train/2", 10), ("VALID/2", 2)):
        draw(f"photos/unpacked/{folder}", count)
    draw(f"photos/unpacked/test/{unicodedata.normalize('NFD', cafe)}", 3)
    dataset = load_dataset(config())
    assert (dataset.classes, sizes(dataset)) == (("2", "10", cafe), [30, 2, 3])
    assert dataset.test.targets.tolist() == [2, 2, 2]


def test_a_class_may_be_called_train():
    draw("photos/train", 10)
    draw("photos/bus", 10)
    assert load_dataset(config()).classes == ("bus", "train")


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["."], "has no class folders"),
        (["train", "test"], "need class folders inside"),
        (["train/a", "val/a", "valid/a"], "both val and valid"),
        (["car", "train/steam", "train/diesel"], "could be a split or a class"),
        (["test/a", "test/b"], "no train folder"),
        (["train/cat", "train/dog", "test/dgo"], "no training images of: dgo"),
        (["train/cat", "test/Cat"], "another spelling of"),
    ],
)
def test_layouts_that_are_refused(folders, message):
    for folder in folders:
        draw(f"photos/{folder}", 5)
    with pytest.raises(InputError, match=message):
        load_dataset(config())


def test_copies_stay_on_one_side_and_overlap_between_own_splits_is_reported():
    draw("photos/train/a", 30)
    draw("photos/train/b", 30)
    shutil.copytree("photos/train/a", "photos/train/a-copies")
    shutil.move("photos/train/a-copies", "photos/train/a/copies")
    train, validation, test = (set(split.digests) for split in load_dataset(config()).splits.values())
    assert len(train) + len(validation) + len(test) == len(train | validation | test) == 60

    shutil.copytree("photos/train/b", "photos/test/b")
    draw("photos/train/b/more", 5)
    assert [finding.count for finding in load_dataset(config()).findings if finding.kind == "leak"] == [30]


def test_the_cache_is_memory_mapped_and_notices_changed_files(monkeypatch):
    draw("photos/a", 3, "bmp")
    first = read_source(config())
    assert isinstance(first.images, np.memmap)
    with monkeypatch.context() as patch:
        patch.setattr(Decoder, "from_files", lambda *_: pytest.fail("the cache was not used"))
        read_source(config())

    before = Path("photos/a/0.bmp").stat()
    Image.new("L", (8, 8), 5).save("photos/a/0.bmp")
    os.utime("photos/a/0.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))  # the same size and date
    assert (read_source(config()).images[0] == 5).all()
    assert (first.images[0] != 5).any()  # a training in progress keeps what it had


def test_models_with_different_inputs_get_the_same_splits():
    draw("photos/a", 20, "jpg")
    draw("photos/b", 20)
    assert load_dataset(config()).test.fingerprint == load_dataset(config("input=[2, 2, 3]")).test.fingerprint


def test_split_names_inside_longer_names():
    for folder in ("training_set/cats", "training_set/dogs", "SegTest/cats"):
        draw(f"photos/{folder}", 10)
    dataset = load_dataset(config())
    assert (dataset.classes, sizes(dataset)) == (("cats", "dogs"), [16, 4, 10])


@pytest.mark.parametrize("side", [16, 600])
def test_a_copy_is_known_whatever_its_tags_or_mode(side):
    image = Image.fromarray(np.random.default_rng(0).integers(256, size=(side, side, 3), dtype=np.uint8))
    tags = Image.Exif()
    tags[0x010E] = "edited"
    image.save("a.jpg"), image.save("b.jpg", exif=tags), image.save("c.png"), image.convert("RGBA").save("d.png")
    image.rotate(90).save("e.jpg")
    a, b, c, d, e = (DECODER.from_file(path).digest for path in sorted(Path().iterdir()))
    assert a == b != c == d != e != a


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_as_pillow_turns_it(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    found = decoded(Image.fromarray(np.arange(48, dtype=np.uint8).reshape(4, 4, 3)), exif=exif)
    np.testing.assert_array_equal(found, ImageOps.exif_transpose(Image.open("picture.png")))
