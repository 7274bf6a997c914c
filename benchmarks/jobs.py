"""The pieces of work that are timed."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

import zoo
from builder.data import Dataset, dataset_for, load_dataset
from builder.data.keeps_labels import with_known_augmentation
from builder.plan import Plan
from builder.training.readiness import plan_for_data
from builder.training.schedules import run_length

PHOTOS = 320


class Job(NamedTuple):
    model: str
    timm_name: str | None = None  # without one, the peer is our plan's twin
    forward_batch: int | None = None  # for a job that only runs the model forwards
    peer_batches: tuple[int, ...] = ()  # that PyTorch tries, where they are not just the recipe's
    settings: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return Path(self.model).stem

    @property
    def title(self) -> str:
        work = "forward" if self.forward_batch else "fine-tuning" if self.timm_name else "training"
        return f"{self.name}, {work}"

    def operations_for_an_image(self) -> int:
        """A MAC is two operations, and the backward pass has twice those of the forward one."""
        return 2 * zoo.plan(self.model).macs * (1 if self.forward_batch else 3)

    def prepared(self) -> tuple[Plan, Dataset, int]:
        """The plan, its data and the batch size. Photographs are noise, which takes as long as any."""
        if self.timm_name is None:
            plan = zoo.plan(self.model, ["train.device=cpu", *self.settings])
            plan = replace(plan, config=with_known_augmentation(plan.config))
            dataset = load_dataset(plan.config)
        else:
            plan = zoo.plan(self.model, ["train.device=cpu", *self.settings], start_from=self.model)
            images = np.random.default_rng(0).integers(256, size=(PHOTOS, *plan.config.input), dtype=np.uint8)
            dataset = dataset_for(plan.config, (images, np.arange(PHOTOS) % 5))
            plan = plan_for_data(plan.config, dataset)
        return plan, dataset, self.forward_batch or run_length(plan.config.train, len(dataset.train)).batch_size


JOBS = (
    Job("small", peer_batches=(125, 250, 500)),
    Job("medium", peer_batches=(125, 250, 500)),
    Job("fast", peer_batches=(250, 500)),
    Job("resnet20", peer_batches=(64, 125, 250)),
    Job(str(Path(__file__).with_name("thin.yaml")), peer_batches=(125, 250)),
    Job("mobilenet-v4-small", "mobilenetv4_conv_small"),
    Job("convnext-tiny", "convnext_tiny", forward_batch=16),
)
