"""The manual's Python snippets run as they are written."""

import re
import shutil
from pathlib import Path

import pytest
from PIL import Image

from builder.data import load_dataset
from builder.export import export
from builder.runs import Run

DOCS = Path(__file__).parents[1] / "docs"


def snippets(page):
    return re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["commands.md", "own-images.md"])
def test_library_snippets(page):
    (snippet,) = snippets(page)
    exec(snippet, names := {})
    assert names["run"].record.test.overall["accuracy"] > 0.8


def test_deployment_snippets(digits_run):
    run = Run.open(shutil.copytree(digits_run.folder, "runs/digits/1"))
    for format in ("savedmodel", "litert", "onnx"):
        export(run, format)
    test = load_dataset(run.config).test
    Image.fromarray(test.images()[0, ..., 0]).save("digit.png")
    reading, *runtimes = snippets("deployment.md")
    assert len(runtimes) == 3
    for runtime in runtimes:
        exec(reading + runtime, names := {})
        assert names["label"] == str(test.targets[0])
