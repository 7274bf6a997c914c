"""All that a training needs to go on exactly where it stopped, in one file that is replaced atomically."""

import json
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import keras
import numpy as np
from keras import ops

from builder.errors import InputError
from builder.files import replacing
from builder.training.engine import State


@dataclass
class Checkpoint:
    """The data order and augmentation need no state: they follow from the seed and the epoch."""

    state: State
    best: State
    best_epoch: int = 0
    first_call_seconds: float = 0
    history: list[dict[str, float]] = field(default_factory=list)

    def save(self, path: Path) -> None:
        tensors = keras.tree.flatten([self.state, self.best.weights, self.best.others])
        facts = json.dumps([self.best_epoch, self.first_call_seconds, self.history])
        with replacing(path) as draft:
            np.savez(draft, *map(ops.convert_to_numpy, tensors), facts=np.frombuffer(facts.encode(), np.uint8))

    @classmethod
    def load(cls, path: Path, like: State) -> "Checkpoint":
        layout = [like, like.weights, like.others]
        tensors = []
        try:
            with np.load(path, allow_pickle=False) as file:
                best_epoch, first_call_seconds, history = json.loads(file["facts"].tobytes())
                for index, expected in enumerate(keras.tree.flatten(layout)):
                    array = file[f"arr_{index}"]
                    if array.shape != tuple(expected.shape):
                        raise ValueError(f"it has a tensor of shape {array.shape} where {expected.shape} belongs")
                    # The backends keep dropout's random state in different integer types.
                    tensors.append(ops.convert_to_tensor(array.astype(keras.backend.standardize_dtype(expected.dtype))))
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{path}: is damaged, or is not from this config: {error}") from None
        state, weights, others = keras.tree.pack_sequence_as(layout, tensors)
        return cls(state, state._replace(weights=weights, others=others), best_epoch, first_call_seconds, history)
