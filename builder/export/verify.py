"""Compares a reloaded export with the model that it came from."""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_sample_images

from builder.data.dataset import Array, Collection, Split
from builder.data.images import Decoder
from builder.data.refitting import is_shrunk, without_antialiasing
from builder.errors import CheckError
from builder.export.latency import timings
from builder.runs.integrity import checksum
from builder.runs.predictor import Answers, Predictor
from builder.runs.record import Export
from builder.support.hardware import processor_name
from builder.tasks.base import Task
from builder.tasks.decisions import are_equal
from builder.tasks.scores import Scores

TOLERANCE = 1e-4  # of a probability; for regression, of each value's largest size
IMAGES_AT_A_THRESHOLD = 1  # a threshold is a validation image's own value, which rounding may put on either side
SAMPLE_CROPS = 64
FEW_IMAGES = 8
FILE_TOLERANCE = 0.1
JPEG_AND_PNG = (b"\xff\xd8", b"\x89PNG")


def verify(trained: Predictor, exported: Predictor, images: Split, path: Path) -> Export:
    """For a float export, whose outputs have to match, and whose graph has to apply the rule as we do."""
    expected, found = trained.answers(images), exported.answers(images)
    require_same_answers(trained.task, expected, found)
    few = images.images(slice(FEW_IMAGES))
    _require_same_besides_outputs(trained.answer(few), exported.answer(few))
    if "ruled" in found:
        by_our_rule = {name: values for name, values in found.items() if name != "ruled"}
        differing = np.sum(~are_alike(exported, by_our_rule, found))
        if differing > IMAGES_AT_A_THRESHOLD:
            raise CheckError(f"the export's rule gives {differing:,} images another answer, so it was not published")
    return described(trained, exported, expected, found, path)


def require_same_answers(task: Task, expected: Answers, found: Answers) -> None:
    _require_close(np.abs(found["outputs"] - expected["outputs"]), task.output_size(expected["outputs"]))
    _require_same_besides_outputs(expected, found)


def _require_same_besides_outputs(expected: Answers, found: Answers) -> None:
    for key in (found.keys() & expected.keys()) - {"outputs"}:
        _require_close(np.abs(found[key] - expected[key]), max(1, np.abs(expected[key]).max()))


def described(trained: Predictor, exported: Predictor, expected: Answers, found: Answers, path: Path) -> Export:
    return Export(
        path=str(path),
        bytes=sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file()),
        checksum=checksum(path.read_bytes()) if path.is_file() else None,
        images=len(found["outputs"]),
        max_difference=np.abs(found["outputs"] - expected["outputs"]).max(),
        agreement=are_alike(trained, expected, found).mean() if trained.task.gives_labels else None,
        latency_ms=timings([exported])[0].median,
        processor=processor_name(),
    )


def are_alike(predictor: Predictor, first: Answers, second: Answers) -> Array:
    """For each image, whether both give the same class or tags, or both withhold them."""
    one, other = predictor.decisions(first), predictor.decisions(second)
    return np.asarray(are_equal(one.predicted, other.predicted) & (one.is_accepted == other.is_accepted))


def _require_close(differences: Array, size: Array | float) -> None:
    if not np.all(differences <= TOLERANCE * size):
        raise CheckError(
            f"the export differs from the trained model by {differences.max():.2g}, over the tolerance of "
            f"{TOLERANCE:g}, so it was not published"
        )


def scores_by_resizing(exported: Predictor, images: Split) -> dict[str, Scores]:
    """Starts from the original files, as an app does. Returns the scores behind each way of resizing them."""
    if not is_shrunk(images, exported.decoder.shape):
        return {}
    ways = {"with antialiasing": images, "without": without_antialiasing(images, exported.decoder)}
    targets = exported.targets_by_name(images)
    return {way: exported.quick_score(targets, exported.answers(split)) for way, split in ways.items()}


def require_same_from_files(exported: Predictor, images: Split) -> None:
    """For an export that decodes pictures itself. Two libraries never resize quite alike, so the median counts."""
    from_files = getattr(exported.answer, "from_files", None)
    if from_files is None or not images.collection.files:
        return
    sample = images.sample(FEW_IMAGES)
    files = [Path(images.collection.files[row]) for row in sample.rows]
    contents = [file.read_bytes() if file.is_file() else b"" for file in files]  # a cluster's worker has none
    usable = np.flatnonzero([content.startswith(JPEG_AND_PNG) for content in contents])
    found = from_files([contents[index] for index in usable]) if len(usable) else None
    if found is None:
        return
    expected = exported.call(sample.images(usable))
    size = np.maximum(exported.task.output_size(expected), 1e-12)
    difference = np.median((np.abs(found - expected) / size).max(axis=1))
    if difference > FILE_TOLERANCE:
        raise CheckError(f"from the original files, the export differs by {difference:.2g}, so it was not published")


def sample_photographs(decoder: Decoder) -> Split:
    """Real pictures for a run whose data is elsewhere: crops of the two photographs in scikit-learn."""
    photographs, random = load_sample_images().images, np.random.default_rng(0)
    corners = random.integers(300, size=(SAMPLE_CROPS, 2))
    crops = [photographs[i % 2][top : top + 120, left : left + 120] for i, (top, left) in enumerate(corners)]
    images, rows = np.stack([decoder.from_array(crop).pixels for crop in crops]), np.arange(SAMPLE_CROPS)
    return Split(Collection(images, rows.astype(np.uint64), rows, (), {}), rows)
