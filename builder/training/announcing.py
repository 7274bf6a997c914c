"""What a training says of itself before it starts."""

from builder.plan.graph import shape_text
from builder.runs.folder import RunFolder
from builder.spec.recipe import Epochs
from builder.support.findings import some
from builder.support.wording import plural
from builder.training.trainer import Trainer

LEAST_MACS_TO_ESTIMATE = 10**12  # less is over in seconds
# In forward passes: the backward one with the optimizer, and the final scores, which are in float32.
BACKWARD_PASS, FINAL_PASS = 2.8, 2.0
SETTING_UP_SECONDS = 15


def announcement(run: RunFolder, trainer: Trainer) -> list[str]:
    plan, data = trainer.plan, run.record.data
    sizes = ", ".join(f"{split.images:,} {name}" for name, split in data.splits.items())
    lines = [
        f"Model   {run.config.name}: {plan.params:,} parameters; Keras agrees on all {len(plan.layers)} layers",
        f"Data    {data.source}: {sizes} images; {some(data.classes)}",
        f"Device  {trainer.device}",
        f"Recipe  {_recipe(trainer)}",
    ]
    passes = _forward_passes(trainer)
    if passes * plan.macs >= LEAST_MACS_TO_ESTIMATE or trainer.head_epochs:
        minutes = (passes * trainer.seconds_for_an_image() + SETTING_UP_SECONDS) / 60
        lines.append(f"Time    about {plural(max(1, round(minutes)), 'minute')} in all")
    return lines


def _recipe(trainer: Trainer) -> str:
    length, epochs, growth = trainer.length, trainer.recipe.epochs, trainer.growth
    fitting = "the head is fitted on features that are computed once"
    if not length.steps:
        return fitting
    line = f"{plural(length.epochs, 'epoch')} in batches of {length.batch_size:,}: {plural(length.steps, 'step')}"
    if isinstance(epochs, Epochs):
        line += f", for at least {epochs.min_steps:,}"
    if growth.sizes != [trainer.plan.input.output[:2]]:
        line += f"; images of {', then '.join(map(shape_text, growth.sizes))}"
    if augmentation := trainer.plan.config.data.augment.in_words:
        line += f"; with {augmentation}"
    if growth.is_prevented:
        line += "; train.grow is left out, as no smaller image fits these layers and weights"
    return f"{fitting}; then {line}" if trainer.head_epochs else line


def _forward_passes(trainer: Trainer) -> float:
    """The whole job, as that many images through the model."""
    dataset, length, plans = trainer.dataset, trainer.length, trainer.growth.plans
    size = sum(plan.macs for plan in plans) / len(plans) / max(1, trainer.plan.macs)
    tuned = 0 if trainer.recipe.freeze_body else trainer.recipe.tuned_share
    steps = length.steps * length.batch_size * size * (1 + BACKWARD_PASS * tuned)
    validation = length.epochs * (len(dataset.validation) + len(trainer.training_sample))
    final = FINAL_PASS * (len(dataset.validation) + 2 * len(dataset.test))
    return trainer.head_epochs * len(dataset.known) + steps + validation + final
