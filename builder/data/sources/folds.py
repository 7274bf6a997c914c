"""Numbered folds, which stay whole: the last are the test set, and those before them the validation set."""

from collections.abc import Collection

from builder.data.sources.listing import ordered_classes
from builder.spec.recipe import Data
from builder.support.findings import Finding


def fold_parts(
    parts: list[str], folds: list[str], data: Data, taken: Collection[str] = ()
) -> tuple[list[str], Finding]:
    """Divides the training images into the splits that neither they nor `taken` have. One fold stays for training."""
    remaining = ordered_classes({fold for fold, part in zip(folds, parts, strict=True) if fold and part == "train"})
    by_fold: dict[str, str] = {}
    uses = []
    for part, share in (("test", data.test), ("validation", data.validation)):
        count = min(max(1, round(share * len(remaining))), len(remaining) - 1)
        if part not in {*parts, *taken} and count > 0:
            remaining, held = remaining[:-count], remaining[-count:]
            by_fold |= dict.fromkeys(held, part)
            uses.append(f"{', '.join(held)} for {part}")
    divided = [by_fold.get(fold, part) if part == "train" else part for fold, part in zip(folds, parts, strict=True)]
    return divided, Finding(kind="reading", message=f"Folds: {'; '.join([*uses, f'{len(remaining)} for training'])}")
