"""What gives way in a zoo model that starts from trained weights, or predicts numbers. Nothing of the user's does."""

from collections.abc import Iterable
from pathlib import Path

from builder.spec.document import read_file
from builder.spec.loading import Written
from builder.spec.overrides import ZOO_PREFIX, Catalogue
from builder.spec.places import Items, Table, Text, Value
from builder.spec.pretrained import ARCHITECTURES, REPOSITORIES
from builder.spec.tasks import TASKS

RECIPE = "resnet18-pretrained"  # the zoo model whose recipe serves all ImageNet weights
OPTIMIZER_KEYS = ("optimizer", "learning_rate", "weight_decay")
PLAIN_HEAD_KEYS = {"pool", "dropout", "dropout_on", "outputs", "task", "bias", "loss", "output_activation"}
# A number may be a picture's angle, size, place or brightness, so any change to the picture could make it wrong.
NOT_FOR_NUMBERS = (
    "resize", "flip", "flip_vertical", "shift", "cutout", "crop", "rotate", "brightness", "contrast", "colour",
    "mixup", "cutmix", "label_smoothing",
)  # fmt: skip


def for_task(written: Written, catalogue: Catalogue) -> Written:
    head = written.document.get("head")
    task = head.get("task") if isinstance(head, Table) else None
    kind = TASKS.get(task.lower()) if isinstance(task, Text) else None
    if kind is None or kind.activation:
        return written

    def kept(table: Table) -> Table:
        result = Table().at(table.place)
        for key, value in table.items():
            is_answered = key == "flip" and "flip_targets" in table
            if key in NOT_FOR_NUMBERS and not is_answered and _is_from(value, catalogue.configs.values()):
                continue
            result[key] = kept(value) if key in ("data", "augment", "train") and isinstance(value, Table) else value
        return result

    return written._replace(document=kept(written.document))


def for_fine_tuning(written: Written, catalogue: Catalogue) -> Written:
    document = Table(written.document).at(written.document.place)
    train = document.get("train")
    if not isinstance(train, Table) or not isinstance(start := train.get("start_from"), Text):
        return written
    if "expect" in document and _is_from(document["expect"], catalogue.configs.values()):
        del document["expect"]  # it counts the old head

    name = start.lower().removeprefix(ZOO_PREFIX)
    from_scratch = [path for model, path in catalogue.configs.items() if model in REPOSITORIES]
    has_imagenet_recipe = any(_is_from(value, from_scratch) for value in train.values())
    if has_imagenet_recipe and (name in ARCHITECTURES or name in REPOSITORIES):
        _replace_recipe(document, read_file(catalogue.configs[RECIPE], []), from_scratch)
    return written._replace(document=document)


def _replace_recipe(document: Table, recipe: Table, from_scratch: list[Path]) -> None:
    """A recipe for learning ImageNet from nothing would take days, and would ruin trained weights."""
    for section in ("head", "data", "train"):
        old, new = document.get(section), recipe[section]
        if not isinstance(old, Table) or not isinstance(new, Table):
            continue
        if section == "head" and not old.keys() <= PLAIN_HEAD_KEYS:
            continue  # the recipe's start for a head suits a single dense layer only
        kept = {key for key, value in old.items() if not _is_from(value, from_scratch)}
        if "optimizer" in kept:
            kept.update(OPTIMIZER_KEYS)
        changes = {key: value for key, value in new.items() if key not in kept}
        document[section] = Table(old | changes).at(old.place)


def _is_from(value: Value, files: Iterable[Path]) -> bool:
    """Whether all of it was written in these files."""
    known = list(files)
    if isinstance(value, Table | Items) and value:
        parts = value.values() if isinstance(value, Table) else value
        return all(_is_from(part, known) for part in parts)
    return Path(value.place.file).absolute() in known
