"""The pieces of work that are timed."""

from typing import NamedTuple

import numpy as np

import zoo
from builder.data import Dataset, dataset_for, load_dataset
from builder.plan import Plan
from builder.training.readiness import plan_for_data
from builder.training.schedules import run_length

PHOTOS = 320


class Job(NamedTuple):
    model: str
    timm_name: str | None = None  # without one, the peer is our plan's twin
    forward_batch: int | None = None  # for a job that only runs the model forwards

    @property
    def title(self) -> str:
        work = "forward" if self.forward_batch else "fine-tuning" if self.timm_name else "training"
        return f"{self.model}, {work}"

    def prepared(self) -> tuple[Plan, Dataset, int]:
        """The plan, its data and the batch size. Photographs are noise, which takes as long as any."""
        if self.timm_name is None:
            plan = zoo.plan(self.model, ["train.device=cpu"])
            dataset = load_dataset(plan.config)
        else:
            plan = zoo.plan(self.model, ["train.device=cpu"], start_from=self.model)
            images = np.random.default_rng(0).integers(256, size=(PHOTOS, *plan.config.input), dtype=np.uint8)
            dataset = dataset_for(plan.config, (images, np.arange(PHOTOS) % 5))
            plan = plan_for_data(plan.config, dataset)
        return plan, dataset, self.forward_batch or run_length(plan.config.train, len(dataset.train)).batch_size


JOBS = (
    Job("small"),
    Job("resnet20"),
    Job("mobilenet-v4-small", "mobilenetv4_conv_small"),
    Job("convnext-tiny", "convnext_tiny", forward_batch=16),
)
