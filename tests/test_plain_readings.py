"""Every snippet of the manual gives the answers that `predict` gives, for each task, rule and format."""

import io
import json
import re
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from conftest import python, write
from PIL import Image, PngImagePlugin
from sklearn.datasets import load_digits
from test_docs import DOCS, snippets

import builder
from builder.data.images import Decoder, UnreadableError
from builder.export.card import Card
from builder.export.encoded import fitted_files
from builder.models import Run

DIGITS = load_digits()
IMAGES = (DIGITS.images / 16 + np.random.default_rng(0).normal(0, 0.25, DIGITS.images.shape)).clip(0, 1)
IS_ROUND, IS_HIGH = np.isin(DIGITS.target, (0, 6, 8, 9)), DIGITS.target > 4
STRIPES = (np.indices((8, 8))[0] % 2 * 255).astype(np.uint8)
LABELS = {
    "multiclass": (DIGITS.target, ()),
    "binary": (np.where(IS_ROUND, "defect", "ok"), ()),
    "multilabel": (np.stack([IS_ROUND, IS_HIGH], axis=1).astype(int), ("round", "high")),
    "regression": (DIGITS.target * 1.0, ("digit",)),
}
CASES = {
    "binary": ("binary", {}, "stretch"),
    "binary with recall": ("binary", {"recall": 0.97, "find": "defect"}, "crop"),
    "classes with recall": ("multiclass", {"recall": 0.97, "find": ["3", "8"]}, "stretch"),
    "classes that may be withheld": ("multiclass", {"accuracy": 0.95, "familiar": 0.95}, "pad"),
    "tags with recall": ("multilabel", {"recall": 0.97, "find": "round", "familiar": 0.95}, "stretch"),
    "numbers": ("regression", {"familiar": 0.95}, "stretch"),
}
NETWORK = {"name": "digits", "input": [8, 8, 3], "layers": [{"conv": {"filters": 16, "norm": "batch"}}, "pool"]}

IN_MEDIAPIPE = """
import json, shutil, sys
sys.modules["tensorflow"] = None  # MediaPipe would import it, only for its docs
program, *files = sys.argv[1:]
found = []
for file in files:
    shutil.copy(file, "photo.jpg")
    exec(program.replace("print(", "str.format('', "), names := {})
    categories = names["result"].classifications[0].categories
    found.append([names["best"].category_name, [each.category_name for each in categories if each.score > 0.5]])
print(json.dumps(found))
"""


def answer_of(prediction):
    return prediction.get("label") or sorted(prediction.get("tags", prediction.get("values", {}).values()))


def telling_files(run):
    """Two pictures of each answer, and of each that the rule has changed. They are far from any threshold."""
    by_kind = {}
    for number, pixels in enumerate([STRIPES, *np.rint(IMAGES[:200] * 255).astype(np.uint8)]):
        wide = np.pad(pixels, [(0, 0), (4, 4)], constant_values=255) if run.config.data.resize == "crop" else pixels
        Image.fromarray(wide[1:7] if run.config.data.resize == "pad" else wide).save(file := f"{number}.png")
        (prediction,) = run.predict(file)
        nudged = run.predict(
            [(np.asarray(Image.open(file)) * gain + lift).astype(np.uint8) for gain, lift in ((0.85, 0), (0.9, 25))]
        )
        kind = prediction.get("label"), str(prediction.get("tags")), prediction.get("verdict")
        if all((each.get("label"), str(each.get("tags")), each.get("verdict")) == kind for each in nudged):
            is_overruled = "top" in prediction and prediction.top[0]["label"] not in str(answer_of(prediction))
            by_kind.setdefault((*kind, is_overruled), (file, prediction))
    return dict(by_kind.values())


@pytest.mark.parametrize("case", CASES)
def test_the_manuals_snippets_give_the_runs_answers(case):
    task, decision, resize = CASES[case]
    settings = {"head": {"task": task}, "decision": decision, "data.resize": resize, "train.epochs": 3}
    run = builder.train(NETWORK, (IMAGES, LABELS[task][0]), names=LABELS[task][1], set=settings)
    paths = [run.export(format).path for format in ("litert", "litert-int8", "onnx")]
    files = telling_files(run)
    expected = [answer_of(prediction) for prediction in files.values()]
    assert len(set(map(str, expected))) > 1

    page = DOCS / "deployment.md"
    fitting, tensorflow, litert, onnx = snippets(page)
    last_lines = dict.fromkeys(["multiclass", "binary"], ("", ""))
    for name, *lines in re.findall(r"^\| `(\w+)` \| `(.*)` \| `(.*)` \|$", page.read_text(encoding="utf-8"), re.M):
        last_lines[name] = lines
    programs = {
        "tensorflow": tensorflow,
        "litert": litert,
        "int8": litert.replace("model.", "model-int8."),
        "onnx": onnx,
    }
    for runtime, program in programs.items():
        last_line = last_lines[task][runtime != "tensorflow"]
        program = program.rstrip().rpartition("\n")[0] + "\n" + last_line if last_line else program
        for (file, prediction), answer in zip(files.items(), expected, strict=True):
            shutil.copy(file, "digit.png")
            exec(fitting.replace('8, 8, 1, "stretch"', f"8, 8, 3, {resize!r}") + program, names := {})
            if task == "regression":
                assert names["values"] == pytest.approx(answer, abs=0.5 if runtime == "int8" else 1e-3)
            elif runtime == "tensorflow" and task == "multilabel" and prediction.verdict != "sure":
                assert (names["tags"], names["results"]["verdict"][0]) == ([], prediction.verdict)
            else:
                assert (names.get("label") or sorted(names["tags"])) == answer, (runtime, file)

    for path in paths:
        verdicts = [prediction.get("verdict") for prediction in builder.predict(path, list(files))]
        assert verdicts == [prediction.get("verdict") for prediction in files.values()]
    (mediapipe,) = snippets(DOCS / "photos.md")
    for path in paths[:2] if task != "regression" else ():
        program = mediapipe.replace("runs/photos-mobile/2/exports/model-int8.tflite", path)
        found = python("-c", IN_MEDIAPIPE, program, *files).json
        assert [sorted(tags) if task == "multilabel" else label for label, tags in found] == expected


def test_an_older_binary_file_is_kept_and_a_plain_one_is_written_beside_it():
    stored = Path(shutil.copytree(Path(__file__).parent / "fixtures/folder-run-format-2", "stored"))
    older = stored / "finished/exports/model.tflite"
    content, run = older.read_bytes(), Run.open(stored / "finished")
    newer = run.export("litert", data=stored / "photos").path
    assert (Path(newer).name, older.read_bytes()) == ("model-2.tflite", content)
    assert run.export("litert", data=stored / "photos").path == newer
    old_labels, new_labels = (
        [each.label for each in builder.predict(path, stored / "photos")] for path in (older, newer)
    )
    assert old_labels == new_labels
    assert set(new_labels) == {"defect", "ok"}


def served_weights(name):
    highest = max(Path("saved_models", name).iterdir(), key=lambda path: int(path.name))
    return json.loads((highest / "assets.extra/builder.json").read_text())["weights"]


def test_no_export_of_an_older_run_rolls_the_server_back():
    older, _ = (builder.train("digits", set={"train.epochs": 1, "train.seed": seed}) for seed in (0, 1))
    served = served_weights("digits")
    assert older.export(features=True).path == "saved_models/digits-features/1"
    shutil.rmtree(older.saved_model)
    write("theirs", "saved_models/digits/1/saved_model.pb")
    assert Path(older.export(), "saved_model.pb").is_file()
    assert Path(builder.export_model(shutil.copytree(older.folder, "kept")), "saved_model.pb").is_file()
    assert served_weights("digits") == served


PICTURE = np.random.default_rng(0).integers(256, size=(6, 4, 4), dtype=np.uint8)
XMP = '<x:xmpmeta><rdf:Description tiff:Orientation="{}"/></x:xmpmeta>'


def saved(format, **options):
    Image.fromarray(PICTURE[..., :3]).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def exif_with(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return exif


def with_text(keyword, text, method, **options):
    texts = PngImagePlugin.PngInfo()
    getattr(texts, method)(keyword, text, **options)
    return saved("PNG", pnginfo=texts)


def png(pixels, clear=None):
    """Of the pixels' own depth, which Pillow cannot write."""

    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    colour_type = {1: 0, 2: 4, 3: 2, 4: 6}[pixels.shape[2]]
    header = struct.pack(">IIBBBBB", *pixels.shape[1::-1], 8 * pixels.itemsize, colour_type, 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(pixels.dtype.newbyteorder(">")).tobytes() for row in pixels)
    transparency = b"" if clear is None else chunk(b"tRNS", clear.astype(">u2").tobytes())
    chunks = chunk(b"IHDR", header) + transparency + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def decoded(content, shape=(6, 4, 3)):
    Path("picture").write_bytes(content)
    return Decoder(shape, "stretch").from_file("picture").pixels.astype(int)


def in_the_graph(content, shape=(6, 4, 3)):
    card = Card(task="binary", classes=("a", "b"), input=shape, resize="stretch", weights="", public_data=None)
    return fitted_files(tf.constant([content]), card).numpy()[0].astype(int)


AS_TEXT = f"\nexif\n{len(exif_with(3).tobytes()):8}\n{exif_with(3).tobytes().hex()}\n"
# An empty first directory, which leads to the thumbnail's, which says 3.
ONLY_THE_THUMBNAILS = b"Exif\0\0II*\0" + struct.pack("<IHIHHHII", 8, 0, 14, 1, 274, 3, 1, 3) + bytes(4)
TAGGED = {
    "XMP in a JPEG": (saved("JPEG", xmp=XMP.format(3).encode()), True),
    "XMP as an element": (saved("JPEG", xmp=b"<tiff:Orientation>3</tiff:Orientation>"), True),
    "EXIF before XMP": (saved("JPEG", exif=exif_with(1), xmp=XMP.format(3).encode()), False),
    "the thumbnail's EXIF": (saved("JPEG", exif=ONLY_THE_THUMBNAILS), False),
    "EXIF in a PNG": (saved("PNG", exif=exif_with(3)), True),
    "XMP in a PNG": (with_text("XML:com.adobe.xmp", XMP.format(3), "add_itxt"), True),
    "compressed XMP": (with_text("XML:com.adobe.xmp", XMP.format(3), "add_itxt", zip=True), True),
    "EXIF as text": (with_text("Raw profile type exif", AS_TEXT, "add_text"), True),
    "EXIF as compressed text": (with_text("Raw profile type exif", AS_TEXT, "add_text", zip=True), True),
}


@pytest.mark.parametrize("form", TAGGED)
def test_the_graph_turns_a_picture_as_training_does(form):
    content, is_turned = TAGGED[form]
    stored = np.asarray(Image.open(io.BytesIO(content)))
    expected = stored[::-1, ::-1] if is_turned else stored
    np.testing.assert_allclose(decoded(content), expected, atol=2)
    np.testing.assert_allclose(in_the_graph(content), expected, atol=2)


@pytest.mark.parametrize(("channels", "has_clear_colour"), [(1, True), (2, False), (3, True), (4, False)])
def test_a_16_bit_png_is_its_8_bit_form_in_training_and_in_the_graph(channels, has_clear_colour):
    shallow = PICTURE[..., :channels]
    deep = shallow.astype(np.uint16) * 257
    files = [png(pixels, pixels[0, 0] if has_clear_colour else None) for pixels in (shallow, deep)]
    np.testing.assert_allclose(decoded(files[1]), decoded(files[0]), atol=1)
    np.testing.assert_allclose(in_the_graph(files[1]), decoded(files[0]), atol=1)


def tiff(pixels, order, photometric, *, has_planes=False, is_compressed=False):
    strips = [plane.astype(f"{order}u2").tobytes() for plane in (np.moveaxis(pixels, 2, 0) if has_planes else [pixels])]
    strips = [zlib.compress(strip) for strip in strips] if is_compressed else strips
    sizes, (height, width, channels) = [len(strip) for strip in strips], pixels.shape
    tags = {
        256: [width], 257: [height], 258: [16] * channels, 259: [8 if is_compressed else 1], 262: [photometric],
        273: (8 + np.cumsum([0, *sizes[:-1]])).tolist(), 277: [channels], 278: [height], 279: sizes,
        284: [1 + has_planes],
    }  # fmt: skip
    body, entries = b"".join(strips), b""
    for tag, values in tags.items():
        packed = struct.pack(f"{order}{len(values)}H", *values).ljust(4, b"\0")
        if len(packed) > 4:
            body, packed = body + packed, struct.pack(f"{order}I", 8 + len(body))
        entries += struct.pack(f"{order}HHI", tag, 3, len(values)) + packed
    header = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(body))
    return header + body + struct.pack(f"{order}H", len(tags)) + entries + bytes(4)


@pytest.mark.parametrize("order", "<>")
def test_16_bit_tiffs_are_their_8_bit_forms_or_are_refused(order):
    deep = PICTURE.astype(np.uint16) * 256 + 100
    np.testing.assert_allclose(decoded(tiff(deep[..., :3], order, 2, has_planes=True)), PICTURE[..., :3], atol=1)
    with pytest.raises(UnreadableError, match="a plane for each colour"):
        decoded(tiff(deep[..., :3], order, 2, has_planes=True, is_compressed=True))
    for is_compressed in (False, True) if order == "<" else ():  # Pillow refuses the other order itself
        white_is_zero = tiff(deep[..., :1], order, 0, is_compressed=is_compressed)
        np.testing.assert_allclose(decoded(white_is_zero, (6, 4, 1)), 255 - PICTURE[..., :1], atol=1)
