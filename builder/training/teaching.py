"""Learning from a teacher: its outputs, and which images it finds alike. It looks at each image only once."""

import keras
import numpy as np
from keras import ops

from builder.data.dataset import Array, Split
from builder.data.images import Decoder
from builder.data.refitting import fitted_for
from builder.model.network import Tensor, features_of
from builder.plan import Plan, make_plan
from builder.runs.folder import RunFolder
from builder.support.progress import Progress
from builder.tasks.thresholds import unit
from builder.training.features import Extractor

TEACHER_SHARE = 0.5  # of the loss on the outputs; the labels have the rest
SHARPNESS = 8.0  # turns cosines into logits
MOST_FEATURES = 2_048  # a longer description is projected to this length, which keeps its cosines


def teacher_targets(
    teacher: RunFolder, model: keras.Model, student: Plan, split: Split, progress: Progress
) -> list[Array]:
    """For each training image, the teacher's outputs and its centred features at unit length."""
    images = fitted_for(teacher.decoder, split, Decoder.of(student.config).settled(), progress)
    output_layer = keras.Model(features_of(model, make_plan(teacher.config)), model.output)

    def head(features: Array) -> Array:
        return np.asarray(ops.convert_to_numpy(output_layer(features)))

    extractor = Extractor.of(teacher, model, student.config.train.device)
    features = (extractor.exact_where_needed(images, head) or extractor)(images, progress)
    outputs = head(features)
    if features.shape[1] > MOST_FEATURES:
        features = features @ np.random.default_rng(0).standard_normal((features.shape[1], MOST_FEATURES), np.float32)
    return [outputs, unit(features - features.mean(axis=0))]


def similarity_loss(features: Tensor, teacher_features: Tensor) -> Tensor:
    """Each image should find the same others of its batch alike as the teacher does. It needs no extra weights."""
    itself = np.eye(features.shape[0], dtype=np.float32) * np.float32(1e4)

    def similarity(rows: Tensor) -> Tensor:
        rows = rows * ops.rsqrt(ops.sum(rows * rows, axis=1, keepdims=True) + 1e-6)
        return ops.log_softmax(SHARPNESS * rows @ ops.transpose(rows) - itself)

    wanted = similarity(teacher_features)
    found = similarity(features - ops.mean(features, axis=0))
    return ops.mean(ops.sum(ops.exp(wanted) * (wanted - found), axis=1))
