"""Settles the augmentations that a config leaves on `auto`, by trying whether they keep this data's labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from builder.data.cache import remembered
from builder.data.dataset import Array, Dataset, Split, digest
from builder.data.images import Decoder
from builder.data.lighting import has_dim_pictures_enough
from builder.spec import Config
from builder.support.findings import Finding, some

if TYPE_CHECKING:
    from builder.data.probe import Probe

BRIGHTNESS = 0.35
# What each key does, and its values for on and for off.
CHOICES = {"flip": ("mirror the pictures", "alternate", "none"), "brightness": ("vary the light", BRIGHTNESS, 0.0)}
# A mirror is known to help on these, and their light varies enough as it is.
KNOWN_SOURCES = ("cifar10", "cifar100")
KNOWN_CHOICES = {"flip": "alternate", "brightness": 0.0}
MOST_IMAGES = 2_000
# Shares of a class's recognised images, beyond those that guessing finds.
MOST_LOST_IN_A_MIRROR = 0.5
MOST_LOST_AFTER_LEARNING = 0.15
SIGNIFICANCE = 0.01


def with_known_augmentation(config: Config) -> Config:
    """As it is settled for CIFAR."""
    return config.with_augment(**{key: KNOWN_CHOICES[key] for key in _open_keys(config)})


def with_settled_augmentation(config: Config, dataset: Dataset) -> tuple[Config, Dataset]:
    """The config without `auto`, and the data with a finding for each augmentation that would harm it."""
    keys = _open_keys(config)
    if not keys or dataset.source in KNOWN_SOURCES or config.task_kind.labels == "numbers":
        return with_known_augmentation(config), dataset
    if "brightness" in keys and has_dim_pictures_enough(dataset.train):
        return with_settled_augmentation(config.with_augment(brightness=0.0), dataset)
    sample, decoder = dataset.known.sample(MOST_IMAGES), Decoder.of(config)
    identity = f"harms of {keys} to {sample.fingerprint} {digest(sample.groups.tobytes())} {decoder}"
    harms = remembered(identity, lambda: np.array(_harms(sample, keys))).tolist()
    findings = list(dataset.findings)
    for key, harm in zip(keys, harms, strict=True):
        action, on, off = CHOICES[key]
        config = config.with_augment(**{key: off if harm else on})
        if harm:
            message = f"Training will not {action}: {harm}. To do it anyway, set data.augment.{key}={on}"
            findings.append(Finding(kind="augmentation", message=message))
    return config, replace(dataset, findings=tuple(findings))


def _open_keys(config: Config) -> list[str]:
    return [key for key in KNOWN_CHOICES if getattr(config.data.augment, key) == "auto"]


def _harms(sample: Split, keys: Sequence[str]) -> list[str]:
    """For each key, the harm that it does in words, or nothing."""
    from builder.data.probe import Probe  # scikit-learn is slow to import

    probe = Probe(sample)
    return [_harm_of_mirror(probe) if key == "flip" else _harm_of_light(probe) for key in keys]


def _harm_of_mirror(probe: "Probe") -> str:
    mirrored = probe.features_of(probe.pictures[:, :, ::-1])
    in_mirror = probe.recognised(probe.features, mirrored)
    if _has_lost_overall(probe, in_mirror, MOST_LOST_IN_A_MIRROR):  # as with writing
        return _harm(probe, in_mirror, _lost_shares(probe, in_mirror) > 0)
    suspects = _has_lost(probe, in_mirror, MOST_LOST_IN_A_MIRROR)
    if not suspects.any():
        return ""
    # A mirror may only move a lamp to the other side. Then a model that learns from both sides does as well as before.
    both_sides = (probe.features + mirrored) / 2
    is_confirmed = _lost_shares(probe, probe.recognised(both_sides, both_sides)) > MOST_LOST_AFTER_LEARNING
    return _harm(probe, in_mirror, suspects & is_confirmed)


def _harm_of_light(probe: "Probe") -> str:
    """Any model fails in a light that it has never seen. What counts is whether it fails after learning in it."""
    factors = np.random.default_rng(0).uniform(1 - BRIGHTNESS, 1 + BRIGHTNESS, (len(probe.pictures), 1, 1, 1))
    features = probe.features_of((probe.pictures * factors.astype(np.float32)).clip(0, 1))
    relit = probe.recognised(features, features)
    if _has_lost_overall(probe, relit, MOST_LOST_AFTER_LEARNING):
        return _harm(probe, relit, _lost_shares(probe, relit) > 0)
    return _harm(probe, relit, _has_lost(probe, relit, MOST_LOST_AFTER_LEARNING))


def _harm(probe: "Probe", after: Array, is_harmed: Array) -> str:
    if not is_harmed.any():
        return ""
    count = probe.is_wanted[:, is_harmed].sum()
    names = [probe.classes[index] for index in np.flatnonzero(is_harmed)]
    plainly, then = (found[:, is_harmed].sum() / count for found in (probe.as_they_are, after))
    return f"a quick model then recognises {then:.0%} of {some(names)}, and otherwise {plainly:.0%}"


def _lost_shares(probe: "Probe", after: Array, axis: int | None = 0) -> Array:
    """For each class, or with no axis for all of them together."""
    by_guessing = probe.is_wanted * probe.is_wanted.mean(axis=0)
    before = probe.as_they_are.sum(axis)
    return np.asarray((before - after.sum(axis)) / np.maximum(before - by_guessing.sum(axis), 1))


def _has_lost(probe: "Probe", after: Array, most: float, axis: int | None = 0) -> Array:
    """Whether more than this share is lost, and more than chance explains by McNemar's exact test."""
    from scipy.special import bdtr

    lost, gained = (probe.as_they_are & ~after).sum(axis), (after & ~probe.as_they_are).sum(axis)
    is_significant = bdtr(gained, lost + gained, 0.5) < SIGNIFICANCE / np.size(lost)
    return np.asarray(is_significant & (_lost_shares(probe, after, axis) > most))


def _has_lost_overall(probe: "Probe", after: Array, most: float) -> bool:
    """Where each class has few images, only all of them together can show it."""
    return bool(_has_lost(probe, after, most, axis=None))
