"""Labels in JSON or JSON Lines, as rows under a header."""

import json
from pathlib import Path
from typing import Any, TypeAlias

from builder.data.sources.names import parts_named
from builder.data.sources.tables import NotLabelsError, Row, Table, read_text, tidy_cells
from builder.data.sources.walking import is_picture
from builder.errors import InputError

Record: TypeAlias = dict[str, Any]
LIST_KEYS = ("annotations", "labels", "images", "data", "items", "records", "samples", "files")
MOST_KEYS = 10_000


def read_records(path: Path) -> Table:
    """A row's line is that of a JSON Lines file, and otherwise the record's position."""
    text, encoding = read_text(path)
    try:
        if path.suffix.lower() in (".json", ".labels"):
            records = dict(enumerate(_records(_parsed(path, text, 1)), 1))
        else:
            lines = enumerate(text.split("\n"), 1)
            records = {line: _record(_parsed(path, value, line)) for line, value in lines if value.strip()}
    except (KeyError, TypeError, AttributeError, RecursionError):
        raise NotLabelsError(f'{path}: should hold records such as {{"file": "1.jpg", "label": "cat"}}') from None
    header = list(dict.fromkeys(key for record in records.values() for key in record))
    if len(header) > MOST_KEYS:
        raise NotLabelsError(f"{path}: its records have more than {MOST_KEYS:,} different keys")
    rows = [Row(line, tidy_cells([_text(record.get(key)) for key in header])) for line, record in records.items()]
    return Table([Row(0, header), *(row for row in rows if row.cells)], encoding=encoding)


def _parsed(path: Path, text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        # Broken labels must not be passed over, but a folder's other JSON files may hold anything.
        kind = InputError if first_line > 1 or any(map(is_picture, text.split('"'))) else NotLabelsError
        raise kind(f"{path}:{line}: is not valid JSON: {getattr(error, 'msg', error)}") from None


def _records(value: Any) -> list[Record]:
    if isinstance(value, list):
        return [_record(item) for item in value]
    if {"images", "annotations", "categories"} <= value.keys():
        return _from_coco(value)
    parts = parts_named(value)
    if len(parts) == len(value) and all(isinstance(inner, list | dict) for inner in value.values()):
        return [record | {"split": parts[name]} for name in value for record in _records(value[name])]
    of_records = [
        key for key, inner in value.items() if isinstance(inner, list) and inner and isinstance(inner[0], dict)
    ]
    for key in (*LIST_KEYS, *(of_records if len(of_records) == 1 and not is_picture(of_records[0]) else ())):
        inner = value.get(key)
        if isinstance(inner, dict) or (isinstance(inner, list) and inner and isinstance(inner[0], dict | list)):
            return _records(inner)
    if not any(map(is_picture, value)) and all(map(_is_list_of_paths, value.values())):
        return [{"file": file, "label": label} for label, files in value.items() for file in files]
    return [{"file": file} | (label if isinstance(label, dict) else {"label": label}) for file, label in value.items()]


def _is_list_of_paths(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(item, str) and (is_picture(item) or "/" in item) for item in value
    )


def _record(item: Any) -> Record:
    if isinstance(item, str):
        return {"file": item}
    if isinstance(item, list):
        return {f"column {number}": value for number, value in enumerate(item, 1)}
    if isinstance(item.get("data"), dict) and "annotations" in item:
        return _from_label_studio(item)
    if item.get("label") == {"type": "unlabeled"}:
        return {}
    return {key: _inner_label(key, value) for key, value in item.items()}


def _inner_label(key: str, value: Any) -> Any:
    """Edge Impulse writes "label": {"type": "label", "label": "cat"}."""
    return value.get(key, value.get("name", value)) if isinstance(value, dict) else value


def _from_label_studio(task: Record) -> Record:
    record = task["data"] | {"annotation_id": ""}
    for annotation in task["annotations"]:
        for result in annotation["result"]:
            if "choices" in result["value"] and not annotation.get("was_cancelled"):
                chosen = record.get("choice", []) + result["value"]["choices"]
                record["choice"] = list(dict.fromkeys(chosen))
    return dict(record)


def _from_coco(value: Record) -> list[Record]:
    names = {category["id"]: category["name"] for category in value["categories"]}
    labels: dict[Any, dict[str, None]] = {}
    for annotation in value["annotations"]:
        labels.setdefault(annotation["image_id"], {})[names[annotation["category_id"]]] = None
    return [{"file": image["file_name"], "label": list(labels.get(image["id"], ()))} for image in value["images"]]


def _text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
