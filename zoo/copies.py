"""Starting a config or a run of one's own from a zoo model."""

import filecmp
import json
import os
import re
import shlex
import shutil
from pathlib import Path

import zoo
from builder.errors import InputError
from builder.runs.run import RUNS, Run, new_run_folder
from builder.support.files import numbers_in


def start_config(name: str | Path, model: str | Path) -> Path:
    """Copies a zoo model to edit, or extends a file, whose relative paths a copy would break."""
    source = zoo.locate(model).resolve()
    path = Path(name) if Path(name).suffix.lower() in (".yaml", ".yml") else Path(f"{name}.yaml")
    zoo.plan(model, [f"name={json.dumps(path.stem if Path(name).name else None, ensure_ascii=False)}"])
    if source.is_relative_to(zoo.CONFIGS.resolve()):
        body = source.read_text(encoding="utf-8").partition("\n")[2]  # the first line is its own launch command
        if source.stem in zoo.names():
            body = re.sub(r"(?m)^expect: .*\n", "", body)  # the first edit would make the published count wrong
    else:
        body = f"extends: {json.dumps(Path(os.path.relpath(source, path.parent.resolve())).as_posix())}\n"
    header = (
        f"# yaml-language-server: $schema={(zoo.CONFIGS / 'schema.json').resolve().as_uri()}\n"
        f"# python -m builder summary {shlex.quote(path.name)}\n"
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(header + body)
    except FileExistsError:
        raise InputError(f"{path}: already exists, and was left as it is; choose another name") from None
    return path


def own_run(name: str, out: Path | str = ".") -> Run:
    """A shipped run, copied under `out` so that exports can be added to it. An earlier copy is used again."""
    shipped = zoo.run(name)
    # Under the plain name it would pass for the user's own latest model, with them and with TensorFlow Serving.
    config = shipped.config.model_copy(update={"name": f"{shipped.config.name}-zoo"})
    home = Path(out, RUNS, config.name)
    for number in numbers_in(home):
        model_file = home / str(number) / shipped.model_file.name
        if model_file.exists() and filecmp.cmp(model_file, shipped.model_file, shallow=False):
            return Run.open(model_file.parent)

    def fill(draft: Path) -> None:
        for path in sorted(shipped.folder.rglob("*")):  # without their modes, as a package may be read-only
            copy = draft / path.relative_to(shipped.folder)
            if path.is_dir():
                copy.mkdir()
            else:
                shutil.copyfile(path, copy)
        own = Run(draft, config, shipped.record)
        own.write_config(config)
        own.save()

    return Run.open(new_run_folder(Path(out), config.name, fill))
