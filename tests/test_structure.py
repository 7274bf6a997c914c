"""Imports go only in the directions that docs/code.md gives."""

import ast
import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.quick

ROOT = Path(__file__).parents[1]
HELPERS = {"errors", "support"}
WATCHED = {"keras", "tensorflow", "jax", "ray", "zoo", "torch", "benchmarks"}
ROWS = re.findall(r"^\| `([\w/]+)` \|.*\|(.*)\|$", (ROOT / "docs/code.md").read_text(encoding="utf-8"), re.MULTILINE)
ALLOWED = {part: set(re.findall(r"`([\w/]+)`", cell)) for part, cell in ROWS}


def part_named(module):
    top, *inner = module.split(".")
    if top != "builder":
        return {top} & WATCHED
    return {"/".join(inner[:2]) if "/".join(inner[:2]) in ALLOWED else inner[0] if inner else "__init__"}


def imports(path):
    """Parts of builder, and watched packages, wherever in the file they are imported, and by a string too."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            for alias in node.names:
                yield from part_named(f"{node.module}.{alias.name}" if hasattr(node, "module") else alias.name)
        elif isinstance(node, ast.Call) and "import_module" in ast.unparse(node.func):
            yield from part_named(re.sub(r"^f?'|\.?(\{.*)?'$", "", ast.unparse(node.args[0])))


SOURCES = {path.relative_to(ROOT / "builder"): set(imports(path)) for path in ROOT.glob("builder/**/*.py")}


def part_of(path):
    (part,) = part_named(".".join(["builder", *path.with_suffix("").parts]))
    return part


@pytest.mark.parametrize(
    "part", sorted({part_of(path) for path in SOURCES} - {"cli", "__init__", "__main__", "errors", "support"})
)
def test_a_part_imports_what_its_row_says(part):
    used = set().union(*(found for path, found in SOURCES.items() if part_of(path) == part))
    assert used - HELPERS - {part} == ALLOWED[part]


def test_the_table_has_one_direction():
    order = list(ALLOWED)
    assert order[-1] == "cli"
    for position, part in enumerate(order[:-1]):
        assert ALLOWED[part] <= {*order[:position], "keras", "tensorflow", "jax", "ray"}


@pytest.mark.parametrize(
    ("part", "package", "files"),
    [
        ("data", "keras", {"augment"}),
        ("data", "tensorflow", {"tfds"}),
        ("model", "tensorflow", {"cpu_layers", "cpu_kernels"}),
        ("model", "jax", {"gpu_layers"}),
        ("training", "tensorflow", {"on_tensorflow"}),
        ("training", "jax", {"on_jax"}),
        ("sweep", "ray", {"cluster"}),
    ],
)
def test_backends_stay_in_their_own_files(part, package, files):
    assert {path.stem for path, found in SOURCES.items() if part_of(path) == part and package in found} == files


def test_the_product_has_no_mock_and_the_zoo_no_commands():
    for path in (*ROOT.glob("builder/**/*.py"), *ROOT.glob("zoo/*.py")):
        assert "unittest" not in path.read_text(encoding="utf-8"), path
    assert not any("cli" in set(imports(path)) for path in ROOT.glob("zoo/*.py"))


def test_no_other_file_branches_on_a_tasks_name():
    for path in ROOT.glob("builder/**/*.py"):
        assert not re.search(r"task (==|!=|in|not in) [(\"]", path.read_text(encoding="utf-8")), path


def test_helpers_import_no_part_and_nothing_imports_the_zoo():
    for path, found in SOURCES.items():
        assert "zoo" not in found, path
        assert part_of(path) not in HELPERS or found <= HELPERS, path
