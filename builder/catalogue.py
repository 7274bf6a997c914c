"""What the zoo has: its configs, its trained weights, and the names of ImageNet's classes."""

from collections import Counter
from functools import cache
from pathlib import Path

from builder.spec.overrides import Catalogue
from builder.spec.pretrained import REPOSITORIES

ZOO = Path(__file__).parents[1] / "zoo"
# A wheel has the configs inside the zoo; a checkout has them beside it.
CONFIGS = ZOO / "configs" if (ZOO / "configs").is_dir() else ZOO.parent / "configs"
WEIGHTS = ZOO / "weights"


def catalogue() -> dict[str, Path]:
    """Every shipped config. Worked examples are named `examples/...`."""
    paths = [*sorted(CONFIGS.glob("*.yaml")), *sorted(CONFIGS.glob("examples/*.yaml"))]
    return {path.relative_to(CONFIGS).with_suffix("").as_posix(): path for path in paths}


def names() -> list[str]:
    return [name for name in catalogue() if "/" not in name]


def weights() -> dict[str, Path]:
    """The run folder of each model that ships trained."""
    return {record.parent.name: record.parent.resolve() for record in sorted(WEIGHTS.glob("[!.]*/run.json"))}


def known_names() -> Catalogue:
    """What a config may name in `extends` and `train.start_from`."""
    return Catalogue(catalogue(), {**weights(), **REPOSITORIES})


@cache
def imagenet_classes() -> dict[str, str]:
    """Each class's first name, by its number in WordNet. That number tells two of one name apart, as the cranes."""
    lines = (ZOO / "imagenet-classes.txt").read_text(encoding="utf-8").splitlines()
    rows = [line.split("\t") for line in lines if not line.startswith("#")]
    names = {number: synonyms.split(",")[0] for number, synonyms in rows}
    uses = Counter(names.values())
    return {number: name if uses[name] == 1 else f"{name} ({number})" for number, name in names.items()}
