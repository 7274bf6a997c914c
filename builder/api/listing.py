"""The zoo's figures: ours from the records of the shipped runs, and other people's with their sources."""

from typing import Any, NamedTuple

from builder.api.designing import load
from builder.catalogue import catalogue, names, weights
from builder.report.summary import summary_data
from builder.runs.record import read_record
from builder.spec import Config
from builder.spec.pretrained import PINS, REPOSITORIES


class Published(NamedTuple):
    accuracy: str  # as precise as the source has it
    source: str
    address: str


_RESNETS = "He et al., as Idelbayev quotes them", "https://github.com/akamaster/pytorch_resnet_cifar10"
# On the original CIFAR-10, by their authors' own recipes.
PUBLISHED = {
    "classroom": Published(
        "70.4%",
        "Udacity's solution notebook",
        "https://github.com/udacity/deep-learning-v2-pytorch/tree/master/convolutional-neural-networks/cifar-cnn",
    ),
    "densenet100": Published("95.49%", "Huang et al.", "https://github.com/liuzhuang13/DenseNet"),
    "fast": Published(
        "94.01%", "Jordan's airbench94, with test-time augmentation", "https://github.com/KellerJordan/cifar10-airbench"
    ),
    "resnet20": Published("91.25%", *_RESNETS),
    "resnet56": Published("93.03%", *_RESNETS),
    "resnet9": Published("94%", "Page", "https://github.com/davidcpage/cifar10-fast"),
    "tf-tutorial": Published(
        "over 70%",
        "TensorFlow's tutorial",
        "https://github.com/tensorflow/docs/blob/master/site/en/tutorials/images/cnn.ipynb",
    ),
    "wrn28-10": Published("96.00%", "Zagoruyko and Komodakis", "https://github.com/szagoruyko/wide-residual-networks"),
}


def listing() -> list[dict[str, Any]]:
    """What `list --json` prints. `accuracy` and `trained` are None for a model that ships no weights."""
    models = []
    for name in names():
        plan = load(catalogue()[name])
        summary, trained, published = summary_data(plan), _trained(name), PUBLISHED.get(name)
        models.append(
            {key: summary[key] for key in ("name", "description", "input", "params", "trainable_params", "macs")}
            | {
                "accuracy": trained and trained["test"],
                "trained": trained,
                "download": _download(name, plan.config),
                "published": published and published._asdict(),
            }
        )
    return models


def _download(name: str, config: Config) -> dict[str, Any] | None:
    """The ImageNet weights that a model has, or that its recipe starts from."""
    repository = REPOSITORIES.get(name) or config.train.start_from
    if repository is None:
        return None
    pin = PINS[repository]
    return {"repository": repository, "revision": pin.commit, "bytes": pin.bytes, "classes": pin.outputs}


def _trained(name: str) -> dict[str, Any] | None:
    if not (folder := weights().get(name)):
        return None
    record = read_record(folder)
    assert record.validation and record.test
    return {
        "validation": record.validation.main[1],
        "test": record.test.main[1],
        "data": record.data.title or record.data.source,
        "fingerprint": record.data.fingerprint,
        "seed": record.seed,
        "hardware": record.device.name,
        "train_seconds": record.train_seconds,
        "bytes": (folder / "model.keras").stat().st_size,
    }
