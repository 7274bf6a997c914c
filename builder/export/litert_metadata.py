"""LiteRT's standard metadata, from which MediaPipe and Android Studio learn what a model takes and gives.

No library that installs beside TensorFlow writes it. So its few tables are written here, each field at the place
that metadata_schema.fbs gives it.
"""

from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from builder.export.card import Card

LABELS = "labels.txt"
FEATURE_PROPERTIES, IMAGE_PROPERTIES = 1, 2
COLOUR_SPACES = {3: 1, 1: 2}  # by channels: RGB and grey
TENSOR_AXIS_LABELS = 2

Table = dict[int, Any]  # by each field's place: text, a byte, a table, or a list of tables


def add_to(model: Any, card: Card) -> dict[str, str]:
    """Returns the files that belong in the zip at the model's end."""
    packer = flatbuffers.Builder()
    packer.Finish(_packed(packer, _model_table(card)), file_identifier=b"M001")
    buffer, entry = schema.BufferT(), schema.MetadataT()
    buffer.data = np.frombuffer(packer.Output(), np.uint8)
    entry.name, entry.buffer = "TFLITE_METADATA", len(model.buffers)
    model.buffers.append(buffer)
    model.metadata = [*(model.metadata or ()), entry]
    return {LABELS: "\n".join(card.column_names) + "\n"}


def _model_table(card: Card) -> Table:
    def tensor(name: str, description: str, kind: int, properties: Table) -> Table:
        return {0: name, 1: description, 3: {0: kind, 1: properties}}

    fitting = f"Raw pixels in 0..255, fitted to {card.input[0]}×{card.input[1]} by {card.resize}."
    image = tensor("image", fitting, IMAGE_PROPERTIES, {0: COLOUR_SPACES.get(card.input[2], 0)})
    outputs = [tensor(name, name, FEATURE_PROPERTIES, {}) for name in card.outputs.values()]
    outputs[0][6] = [{0: LABELS, 2: TENSOR_AXIS_LABELS}]
    subgraph = {2: [image], 3: outputs}
    return {0: f"{card.task} model", 1: "Made with cnn-builder.", 3: [subgraph], 7: "1.0.0"}


def _packed(packer: Any, value: Table | list[Table] | str) -> int:
    if isinstance(value, str):
        return int(packer.CreateString(value))
    if isinstance(value, list):
        items = [_packed(packer, item) for item in value]
        packer.StartVector(4, len(items), 4)
        for item in reversed(items):
            packer.PrependUOffsetTRelative(item)
        return int(packer.EndVector())
    offsets = {place: _packed(packer, field) for place, field in value.items() if not isinstance(field, int)}
    packer.StartObject(max(value, default=-1) + 1)
    for place, field in value.items():
        if place in offsets:
            packer.PrependUOffsetTRelativeSlot(place, offsets[place], 0)
        else:
            packer.PrependUint8Slot(place, field, 0)
    return int(packer.EndObject())
