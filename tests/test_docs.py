"""The manual's commands and snippets run as they are written."""

import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from conftest import write, write_digit_folder
from PIL import Image

import zoo
from builder.api.designing import locate
from builder.api.studies import space
from builder.data import load_dataset
from builder.export import export
from builder.models import Run

DOCS = Path(__file__).parents[1] / "docs"


def snippets(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def test_the_python_page(capsys):
    exec("".join(snippets(DOCS / "python.md")), names := {})
    assert names["wider"].params - names["net"].params == 16 * (9 + 4) + 4 * 4 * 16 * 32
    assert names["run"].record.epochs_trained < names["run"].record.epochs
    assert names["scores"].overall["accuracy"] > 0.9
    assert names["prediction"].label == "3"
    assert all(Path(file).exists() for file in (names["export"], "report.html", "filters.png"))
    assert "'epochs'" in capsys.readouterr().out


def test_the_readmes_python():
    exec("".join(snippets(DOCS.parent / "README.md")), names := {})
    assert Path(names["run"].saved_model, "saved_model.pb").is_file()


def test_deployment_snippets(digits_run):
    run = Run.open(shutil.copytree(digits_run.folder, "runs/digits/1"))
    for format in ("savedmodel", "litert", "onnx"):
        export(run, format)
    test = load_dataset(run.config).test
    Image.fromarray(test.images()[0, ..., 0]).save("digit.png")
    reading, *runtimes = snippets(DOCS / "deployment.md")
    assert len(runtimes) == 3
    for runtime in runtimes:
        exec(reading + runtime, names := {})
        assert names["label"] == str(test.targets[0])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return str(free.getsockname()[1])


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def test_the_readmes_commands(cli):
    shutil.copytree(zoo.CONFIGS, "configs")
    write_digit_folder(Path("my_photos"), 100)
    Image.open("my_photos/0/0.png").save("photo.jpg")
    found = blocks(DOCS.parent / "README.md")
    lines = [line for language, text in found if language == "sh" for line in text.splitlines() if line]
    commands = [shlex.split(line, comments=True)[3:] for line in lines if not line.startswith(("make", "pip"))]
    assert len(commands) > 8
    for command in commands:
        if command[0] == "train":  # briefly, and on digits
            command += ["--set", "train.epochs=1", *["--data", "digits"] * ("--data" not in command)]
        assert (result := cli(*command)).status == 0, result.err
    (config,), (working,) = ([text for language, text in found if language == kind] for kind in ("yaml", "text"))
    assert working in cli("summary", write(config), "--explain").out
    (comparison,) = (text for language, text in found if not language)
    assert comparison in cli("compare", "small", "medium", "resnet20").out


def test_the_tutorial(cli, monkeypatch, request):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    port, output = free_port(), ""
    for language, text in blocks(DOCS / "tutorial.md"):
        text = text.replace("8000", port)
        if language in ("yaml", "python"):
            write(text, text.split()[1])
        elif language == "text":
            assert all(line in output for line in text.splitlines()), output
        for line in text.splitlines() if language == "sh" else ():
            words = shlex.split(line, comments=True)
            if words[:3] == ["python", "-m", "builder"]:
                result = cli(*words[3:])
                assert result.status == (2 if line.endswith("# exits 2") else 0), result.err
                output = result.out + result.err
            elif words[-1] == "&":
                server = subprocess.Popen(words[:-1])
                request.addfinalizer(server.wait)
                request.addfinalizer(server.kill)
            else:
                output = subprocess.check_output(words, text=True)
    assert output == "3\n"
    assert Path("mistakes.png").exists() and Path("comparison.html").exists()


def test_the_examples_of_the_config_page_are_valid():
    examples = [yaml.safe_load(text) for language, text in blocks(DOCS / "config.md") if language == "yaml"]
    assert len(examples) == 11
    Path("my_photos").mkdir()
    for example in examples:
        rest = {} if "extends" in example else {"input": [32, 32, 3], "layers": ["pool"]}
        assert not zoo.plan(rest | example).wrong_expectations


def test_the_search_in_the_manual_is_valid():
    text = next(text for language, text in blocks(DOCS / "search.md") if language == "yaml")
    assert len(space(write(text, "study.yaml")).searched) == 2


def test_the_sweep_in_the_manual_is_valid():
    text = next(text for language, text in blocks(DOCS / "sweeps.md") if language == "yaml")
    shutil.copy(locate("classroom"), "mine.yaml")
    assert len(zoo.study(write(text, "study.yaml")).variants) == 2 * 2 * 10


@pytest.mark.parametrize("page", [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"[^\"]\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(".", "").replace(" ", "-") for heading in headings]
