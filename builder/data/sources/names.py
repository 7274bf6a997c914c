"""What the name of a folder, a file or a column says about its contents."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise

from builder.data.sources.listing import DIGIT, PART_NAMES

# Each has a second meaning, for where a plainer name has the first: `eval` beside `val` is the test set.
OTHER_PART_NAMES = {
    "dev": ("validation", "test"), "devel": ("validation", "test"), "development": ("validation", "test"),
    "eval": ("validation", "test"), "evaluation": ("validation", "test"),
    "holdout": ("test", "validation"), "heldout": ("test", "validation"),
}  # fmt: skip
SHORT_PART_NAMES = {"trainval": "train", "trn": "train", "validate": "validation", "tst": "test", "tests": "test"}
PICTURE_WORDS = {
    "image", "images", "img", "imgs", "photo", "photos", "picture", "pictures", "pics", "jpg", "jpeg", "png", "scans",
    "frames", "original", "originals", "raw", "rgb", "files", "data", "dataset", "all", "part", "batch",
}  # fmt: skip
COMPANION_WORDS = {
    "mask", "masks", "seg", "segs", "segmentation", "segmentations", "annotation", "annotations", "label", "labels",
    "gt", "groundtruth", "truth", "trimap", "trimaps", "thumb", "thumbs", "thumbnail", "thumbnails", "preview",
    "previews", "overlay", "overlays",
}  # fmt: skip
NOTES_WORDS = {"annotation", "annotations", "label", "labels", "meta", "metadata", "split", "splits", "lists", "csv"}
UNLABELLED = re.compile(r"un(labell?ed|sorted)( images| data)?|no labels?|to (label|sort|predict)")
NOT_CLASSES = PICTURE_WORDS | {
    "dsc", "dscn", "dscf", "pxl", "dji", "gopr", "mvimg", "screenshot", "screen", "shot", "whats", "app", "frame",
    "scan", "copy", "patient", "subject", "video", "vid", "left", "right",
}  # fmt: skip
NOT_LABELS = {
    "readme", "license", "licence", "licenses", "credits", "attribution", "submission", "predictions", "checksums",
    "boxes", "bbox", "log",
}  # fmt: skip
GROUP_WORDS = ("patient", "subject", "participant", "video", "lesion")  # the widest first
GROUP_FOLDER = re.compile(rf"({'|'.join(GROUP_WORDS)}|case|study|slide|clip|session)[\W_]*(id)?[\W_]*[a-z]?\d.*", re.I)
DATE = re.compile(r"((19|20)\d\d([-_. ][01]\d|[-_. ]?[01]\d[-_. ]?[0-3]\d)|\d\d?[-_.]\d\d?[-_.](19|20)\d\d)\D*")
ORIGIN_WORDS = {"google", "bing", "flickr", "web", "download", "downloads", "phone", "new", "folder", "more", "extra"}
FOLD_FOLDER = re.compile(r"(k?fold|split|cv)[-_ ]?\d+", re.I)
FEWEST_IN_A_CLASS = 3  # on average. A name that is rarer names no class
TO_PREDICT = {"pred", "predict", "prediction", "predictions", "inference", "unknown", "unlabeled", "unlabelled"}


def words(name: str) -> list[str]:
    """In lower case and without numbers: SegTrain_2 is seg and train."""
    return [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def plain_part(name: str) -> str | None:
    """The split of a name with train, validation or test as a word, such as training_set, seg_test or TrainImages."""
    return next((PART_NAMES[word] for word in words(name) if word in PART_NAMES), None)


@lru_cache(maxsize=4096)
def part_meanings(name: str) -> tuple[str, ...]:
    """The splits that a name may stand for, the likelier first."""
    if part := plain_part(name):
        return (part,)
    for word in [*words(name), *map("".join, pairwise(words(name)))]:
        word = re.sub("(set|data|images|list)$", "", word)
        if part := PART_NAMES.get(word) or SHORT_PART_NAMES.get(word):
            return (part,)
        if word in OTHER_PART_NAMES:
            return OTHER_PART_NAMES[word]
    return ()


def parts_named(names: Iterable[str]) -> dict[str, str]:
    """The split of each of these names that has one."""
    meanings = {name: part_meanings(name) for name in sorted(set(names))}
    parts = {name: found[0] for name, found in meanings.items() if len(found) == 1}
    by_words: dict[tuple[str, ...], str] = {}  # Dev and dev are one split
    for name, found in meanings.items():
        if len(found) > 1:
            free = next((part for part in found if part not in parts.values()), found[0])
            parts[name] = by_words.setdefault(tuple(words(name)), free)
    return parts


def says_only_pictures(name: str) -> bool:
    """True of images, JPEGImages and part_2, which hold pictures and say nothing about them."""
    return bool(words(name)) and PICTURE_WORDS.issuperset(words(name))


@lru_cache(maxsize=4096)
def says_companions(name: str) -> bool:
    """True of masks, lung_masks and thumbnails, but not of seg_train."""
    return not COMPANION_WORDS.isdisjoint(words(name)[-1:] if plain_part(name) else words(name))


def says_group(name: str) -> bool:
    """True of patient_07 and Video3."""
    return bool(GROUP_FOLDER.fullmatch(name))


def says_origin(name: str) -> bool:
    """True of 2023, 2023-05-17, google_images and New folder (2), which say when or how pictures were collected."""
    is_dated = DATE.fullmatch(name) or re.fullmatch(r"20[1-3]\d", name)
    return bool(is_dated or (words(name) and set(words(name)) - ORIGIN_WORDS <= PICTURE_WORDS))


def are_codes(names: set[str]) -> bool:
    """As patients have them. Classes may too."""
    return all(DIGIT.search(name) for name in names) and len({tuple(words(name)) for name in names}) < 3


def says_notes(name: str) -> bool:
    return not NOTES_WORDS.isdisjoint(words(name))


def says_unlabelled(name: str) -> bool:
    return bool(UNLABELLED.fullmatch(" ".join(words(name))))


def says_to_predict(name: str) -> bool:
    """Wider than `says_unlabelled`, for a folder that is known not to be a class."""
    return says_unlabelled(name) or not TO_PREDICT.isdisjoint(words(name))
