"""What a trained model and some pictures show of the pixels that its weights were trained on.

A reading is a way to scale the pixels. Each `by_` method returns the readings that its evidence leaves standing.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import keras
import numpy as np

from builder.data.dataset import Array, Split
from builder.importing.conversion import Imported
from builder.importing.weights import copy_all
from builder.model.network import OUTPUT_LAYER, build_model, features_of
from builder.spec.layers import BatchNorm, FixedNorm
from builder.spec.recipe import Normalize
from builder.support.interrupts import stop_if_interrupted

IMAGES = 100, 1_000  # the least and the most to look at; between them, as many as MACS allows
MACS = 2 * 10**10  # for each reading
IMAGES_FOR_STATISTICS = 64
VALUES_IN_A_BATCH = 2_000_000
PHOTOGRAPH = 0.45, 0.25  # the mean and the deviation of an ordinary one's pixels
# A misfit is in deviations for a mean, and a logarithm for a deviation: 0.7 is a factor of two.
GOOD_FIT, CLOSE_CALL, OTHER_SCALE = 0.5, 0.2, 1.5
LEAST_LEARNED = 0.05  # the share of batch norm's statistics that has replaced their start, which is 0 and 1
LOGIT_SPREAD = 3  # between pictures, of a usual trained classifier
SPREAD_MARGIN = 12  # a reading stands unless its spread is this many times further from that than another's
LEAST_LEAD_OVER_CHANCE = 0.25  # with less, the model's classes are taken to be others than the pictures'
SIGNIFICANT = 2.5  # standard errors
PROBE_FEATURES = 2_048
PROBE_TOLERANCE = 0.05  # of the accuracy. A scaling may be this much more useful, and still not be the training's
TINY = 1e-20


class Reading(NamedTuple):
    name: str
    normalize: Normalize
    is_measured: bool = False  # on the user's pictures

    def of(self, pixels: Array) -> Array:
        scaled = (pixels - np.array(self.normalize.mean, np.float32)) / np.array(self.normalize.std, np.float32)
        return np.asarray(scaled[..., ::-1] if self.normalize.bgr else scaled)


class StoredNorm(NamedTuple):
    layer: keras.Layer
    mean: Array
    variance: Array

    def misfit(self, values: Array) -> float:
        """How far these inputs are from the stored statistics."""
        values = values.reshape(-1, len(self.mean))
        mean, variance = values.mean(axis=0, dtype=float), values.var(axis=0, dtype=float) + TINY
        # After a short training, an unknown share of batch norm's start is left. The share that fits best counts.
        is_moving = isinstance(self.layer, keras.layers.BatchNormalization)
        most_left = min(self.variance.min(), 1 - LEAST_LEARNED) if is_moving else 0
        left = most_left * (1 - np.geomspace(1e-3, 1, 100)[:, None])
        their_mean, their_variance = self.mean / (1 - left), (self.variance - left) / (1 - left) + TINY
        shift = (mean - their_mean) / np.sqrt(np.maximum(variance, their_variance))
        stretch = np.log(variance / their_variance) / 2
        # Channels that vary most follow brightness, and the others sharpness, which says nothing of the scale.
        return float(np.average(np.hypot(shift, stretch), axis=1, weights=np.sqrt(variance)).min())


class Evidence:
    def __init__(self, imported: Imported, split: Split, has_classes: bool) -> None:
        self.plan, self.has_classes = imported.plan, has_classes
        self.model = build_model(self.plan, seed=0)
        copy_all(imported, self.model)
        count = int(np.clip(MACS // max(1, self.plan.macs), *IMAGES))
        self.sample = Split(split.collection, np.random.default_rng(0).permutation(split.rows)[:count])
        self._results: dict[Reading, list[Array]] = {}
        self._misfits: dict[Reading, float] = {}

    @cached_property
    def pixels(self) -> Array:
        """In 0..1, and at the size that the file takes."""
        images, size = self.sample.images().astype(np.float32) / 255, self.plan.input.output[:2]
        return images if images.shape[1:3] == size else keras.ops.convert_to_numpy(keras.ops.image.resize(images, size))

    @cached_property
    def _stretched(self) -> Array:
        """A few of the pictures, from black to white however dim they are."""
        pixels = self.pixels[:IMAGES_FOR_STATISTICS]
        return np.asarray((pixels - pixels.min()) / max(np.ptp(pixels), 1e-3))

    @property
    def is_trained(self) -> bool:
        """Biases start at zero. A model without any is taken to be trained."""
        biases = [weight for weight in self.model.weights if weight.name in ("bias", "beta", "mean", "moving_mean")]
        return not biases or any(bias.numpy().any() for bias in biases)

    def by_statistics(self, readings: Sequence[Reading]) -> list[Reading]:
        """The first norm has stored the mean and the variance of what reached it in training."""
        if self.first_norm is None:
            return list(readings)
        best = min(map(self.misfit, readings))
        margin = CLOSE_CALL if best <= GOOD_FIT else OTHER_SCALE
        return [reading for reading in readings if self.misfit(reading) <= best + margin]

    def norm_knows_any(self, readings: Sequence[Reading]) -> bool:
        return self.first_norm is not None and min(map(self.misfit, readings)) <= GOOD_FIT

    def misfit(self, reading: Reading) -> float:
        assert self.first_norm
        if reading not in self._misfits:
            norm, pixels = self.first_norm, self.pixels[:IMAGES_FOR_STATISTICS]
            before_it = keras.Model(self.model.input, norm.layer.input)
            # The user's pictures may be darker or flatter than those that it was trained on.
            ordinary = (pixels - pixels.mean()) / max(pixels.std(), 1e-3) * PHOTOGRAPH[1] + PHOTOGRAPH[0]
            trials = [pixels] if reading.is_measured else [pixels, ordinary, self._stretched]
            self._misfits[reading] = min(norm.misfit(_run(before_it, reading.of(each))[0]) for each in trials)
        return self._misfits[reading]

    @cached_property
    def first_norm(self) -> StoredNorm | None:
        """Of those that have learned anything."""
        for node in self.plan.layers:
            if isinstance(node.operation, BatchNorm | FixedNorm):
                layer = self.model.get_layer(node.name)
                stored = {weight.name.removeprefix("moving_"): weight.numpy().astype(float) for weight in layer.weights}
                if stored["mean"].any():
                    return StoredNorm(layer, stored["mean"], stored["variance"])
        return None

    def by_own_answers(self, readings: Sequence[Reading], tolerance: float = 0) -> list[Reading]:
        """Where the pictures have the model's own classes, in the order of their letters."""
        classes, head = self.sample.collection.classes, self.plan.config.head
        if not (self.has_classes and head and self.plan.config.task_kind.labels == "class"):
            return list(readings)
        if len(classes) != max(2, self.plan.last.output[0]):
            return list(readings)
        truth = np.argsort(np.argsort(classes))[self.sample.targets]
        hits = {reading: _chosen(self._logits(reading)) == truth for reading in readings}
        chance = np.bincount(truth).max() / len(truth)
        is_its_question = max(each.mean() for each in hits.values()) >= chance + LEAST_LEAD_OVER_CHANCE
        return _not_worse(hits, tolerance) if is_its_question else list(readings)

    def by_logits(self, readings: Sequence[Reading]) -> list[Reading]:
        """Pixels that are 255 times too small give every picture one answer, and too large ones absurd certainty."""
        if not (self.plan.config.head and self.plan.config.task_kind.labels != "numbers"):
            return list(readings)
        misfits = {}
        for reading in readings:
            logits = _run(self._both, reading.of(self._stretched))[1]
            misfits[reading] = abs(np.log(np.sqrt(logits.var(axis=0, dtype=float).mean() + TINY) / LOGIT_SPREAD))
        return [reading for reading in readings if misfits[reading] <= min(misfits.values()) + np.log(SPREAD_MARGIN)]

    def by_features(self, readings: Sequence[Reading]) -> list[Reading]:
        """How well a linear layer learns the pictures' classes from the model's features, judged out of fold."""
        from sklearn.linear_model import RidgeClassifierCV
        from sklearn.model_selection import GroupKFold, cross_val_predict

        truth, groups = self.sample.targets, self.sample.groups
        if not self.has_classes or len(np.unique(groups)) < 5:
            return list(readings)
        hits = {}
        for reading in readings:
            features = self._features_and_logits(reading)[0]
            features = features[:, :: -(-features.shape[1] // PROBE_FEATURES)].astype(float)
            features = (features - features.mean(axis=0)) / np.sqrt(features.var(axis=0).mean() + TINY)
            probe = RidgeClassifierCV(np.geomspace(1, 1e4, 5))
            hits[reading] = cross_val_predict(probe, features, truth, groups=groups, cv=GroupKFold(5)) == truth
        return _not_worse(hits, PROBE_TOLERANCE)

    def _logits(self, reading: Reading) -> Array:
        return self._features_and_logits(reading)[1]

    def _features_and_logits(self, reading: Reading) -> list[Array]:
        if reading not in self._results:
            self._results[reading] = _run(self._both, reading.of(self.pixels))
        return self._results[reading]

    @cached_property
    def _both(self) -> keras.Model:
        if self.plan.config.head:
            features, logits = features_of(self.model, self.plan), self.model.get_layer(OUTPUT_LAYER).input
        else:
            features = logits = self.model.output
        if len(features.shape) == 4:
            features = keras.layers.GlobalAveragePooling2D()(features)
        return keras.Model(self.model.input, [features, logits])


def _run(model: keras.Model, images: Array) -> list[Array]:
    results = []
    for batch in np.array_split(images, min(images.size // VALUES_IN_A_BATCH + 1, max(1, len(images) // 2))):
        stop_if_interrupted()
        results.append([keras.ops.convert_to_numpy(each) for each in keras.tree.flatten(model(batch, training=False))])
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]


def _chosen(logits: Array) -> Array:
    return np.asarray(logits.argmax(axis=1) if logits.shape[1] > 1 else logits[:, 0] > 0)


def _not_worse(hits: dict[Reading, Array], tolerance: float) -> list[Reading]:
    """A reading is worse than the best if a sign test says so, and it loses more accuracy than the `tolerance`."""
    best = max(hits.values(), key=np.sum)
    return [
        reading
        for reading, own in hits.items()
        if best.sum() - own.sum() <= max(SIGNIFICANT * np.sqrt(np.sum(best != own)), tolerance * len(best))
    ]
