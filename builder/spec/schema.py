"""A JSON Schema of the config as people write it, for editors: pydantic's, widened by the short forms."""

from typing import Any

from builder.spec.config import Config
from builder.spec.layers import KINDS
from builder.spec.loading import MULTIPLIERS

Schema = dict[str, Any]
LAYER = {"$ref": "#/$defs/Layer"}
LAYERS = {"type": "array", "items": LAYER}
PARAMETER = {"type": "string", "pattern": r"\$"}


def config_schema() -> Schema:
    schema: Schema = _widened(Config.model_json_schema())
    sections = schema["$defs"]
    methods = [sections[name]["properties"] for name in ("BatchNorm", "LayerNorm", "GroupNorm")]
    norm = sections["Norm"]["properties"]
    del norm["method"]
    norm |= methods[0] | methods[2] | {"type": _named([method["type"]["default"] for method in methods] + ["fixed"])}

    entries = {}
    for kind, layer in KINDS.items():
        options = sections[layer.__name__]["properties"]
        del options["kind"]
        for key in options:
            _also(options, key, PARAMETER)
        if "norm" in options:
            _also(options, "norm", _named(["none"]))
        forms = [{"$ref": f"#/$defs/{layer.__name__}"}, options[layer.shorthand], {"type": "null"}]
        entries[kind] = {"anyOf": forms}
    entries["pool"]["anyOf"].append({"type": "integer"})
    sections["Concat"]["properties"]["branches"] = branches = {
        "type": "array",
        "items": {"anyOf": [LAYERS, {"type": "string"}]},
    }
    entries["concat"]["anyOf"].append(branches)
    call = {"description": "A call of a block with its parameters, or a layer as Keras or PyTorch spells it."}
    entry = {"type": "object", "properties": entries, "additionalProperties": call, "maxProperties": 1}
    sections["Layer"] = {"anyOf": [entry, {"type": "string"}]}

    for key in ("params", "trainable_params", "macs"):
        _also(sections["Expect"]["properties"], key, {"type": "string", "pattern": "^[0-9,_]+$"})
    for key in ("accuracy", "recall", "familiar"):
        _also(sections["Decision"]["properties"], key, {"type": "string", "pattern": "%$"})
    _also(sections["Train"]["properties"], "grow", sections["Grow"]["properties"]["sizes"])
    _also(sections["Augment"]["properties"], "flip", {"type": "boolean"})
    _also(sections["Data"]["properties"], "normalize", _named(["measure", "none"]))
    block = {"type": "object", "properties": {"defaults": {"type": "object"}, "layers": LAYERS}}
    schema["properties"] |= {
        "extends": {"type": "string", "description": "A YAML file or zoo name that this config changes."},
        "when": {"type": "object", "description": "Defaults for some trainings, such as fine_tuning."},
        "blocks": {"type": "object", "additionalProperties": {"anyOf": [LAYERS, block]}},
    }
    for name, what in MULTIPLIERS.items():
        schema["properties"][name] = {"type": "number", "exclusiveMinimum": 0, "description": f"Multiplies {what}."}
    schema["anyOf"] = [{"required": schema.pop("required")}, {"required": ["extends"]}]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "cnn-builder config"} | schema


def _also(properties: Schema, key: str, form: Schema) -> None:
    notes = {note: properties[key].pop(note) for note in ("description", "default") if note in properties[key]}
    properties[key] = notes | {"anyOf": [properties[key], form]}


def _named(names: list[str]) -> Schema:
    any_case = ("".join(f"[{c}{c.upper()}]" if c.isalpha() else c for c in name) for name in names)
    return {"anyOf": [{"enum": names}, {"type": "string", "pattern": f"^({'|'.join(any_case)})$"}]}


def _widened(node: Any) -> Any:
    if isinstance(node, list):
        return [_widened(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: _widened(value) for key, value in node.items() if key != "title"}
    notes = {key: node[key] for key in ("description", "default") if isinstance(node.get(key), str | int | float)}
    if choice := node.get("discriminator"):
        is_layer = choice["propertyName"] == "kind"
        return LAYER if is_layer else {"anyOf": [_named(list(choice["mapping"])), *node["oneOf"]]}
    if "enum" in node or "const" in node:
        return notes | _named(node.get("enum") or [node["const"]])
    if len(node.get("prefixItems", ())) == 2:
        return notes | {"anyOf": [node["prefixItems"][0], node]}
    if "items" in node and node["items"] not in (LAYER, LAYERS):
        return notes | {"anyOf": [node["items"], node]}
    return node
