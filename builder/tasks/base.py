"""What every task answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from builder.data.dataset import Array, Dataset, Rows
from builder.errors import InputError, suggest
from builder.spec import Config
from builder.spec.recipe import Train
from builder.support.findings import some
from builder.tasks.intervals import jackknife
from builder.tasks.rules import Choice, Rule
from builder.tasks.scores import Interval, Scores

Tensor: TypeAlias = Any
Ops: TypeAlias = Any  # keras.ops. It is handed in, so that using a task does not import Keras.

THRESHOLD = 0.5  # at which a sigmoid decides
CLEAR_MARGIN = 0.01  # a difference between probabilities that is still there in 8 bits
MOST_NAMED = 30
SOLVER_ROUNDS = 300


class Objective(ABC):
    """What training asks of the output layer."""

    @abstractmethod
    def losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        """One for each image."""

    @abstractmethod
    def outputs(self, logits: Array) -> Array:
        """As the saved model will give them."""

    @abstractmethod
    def fitted_layer(self, features: Array, targets: Array, penalty: float, has_bias: bool) -> tuple[Array, Array]:
        """The kernel and the bias that are best for these standardised features, with an L2 penalty."""

    def taught_losses(self, logits: Tensor, teacher_outputs: Tensor) -> Tensor:
        return self.losses(logits, teacher_outputs)

    def calibration(self, logits: Array, targets: Array) -> float:
        """The factor on the logits that makes held-out images' probabilities truest."""
        return 1

    def flipped(self, targets: Tensor, flips: Tensor) -> Tensor:
        return targets

    def start(self, output_layer: Any) -> None:
        """Before the first step."""
        return

    def adopt(self, output_layer: Any) -> None:
        """For a layer that has a finished run's weights: undoes `finish`."""
        return

    def finish(self, output_layer: Any) -> None:
        """After the last step."""
        return


class Task(ABC):
    output_name = "probabilities"  # in exports
    gives_labels = True  # classes or tags, and not numbers

    def problems(self, config: Config) -> Iterator[tuple[str, str]]:
        """The settings that do not suit this task, each as a key and a message."""
        if config.data.augment.flip_targets:
            yield "data.augment.flip_targets", "is for regression with a flip; remove it"
        if config.data.positive is not None:
            yield "data.positive", "is for a binary head; remove it"

    def require_suitable(self, config: Config, dataset: Dataset) -> None:
        """Refuses data that this task cannot learn from."""
        return

    def sought(self, config: Config, classes: Sequence[str]) -> tuple[str, ...]:
        """The classes or tags that `decision.recall` is about."""
        for name in config.decision.find:
            if name not in classes:
                raise config.error("decision.find", f"the data has no '{name}'; {suggest(name, classes)}")
        return tuple(dict.fromkeys(config.decision.find))

    def output_count(self, classes: Sequence[str]) -> int:
        return len(classes)

    @abstractmethod
    def objective(self, config: Config, training_targets: Array, ops: Ops) -> Objective: ...

    @abstractmethod
    def score(self, outputs: Array, targets: Array, classes: Sequence[str], predicted: Array | None = None) -> Scores:
        """`predicted` has the answers under a rule. Without it, the outputs are read plainly."""

    def intervals(self, scores: Scores, score_of: Callable[[Rows], Scores], groups: Rows) -> dict[str, Interval]:
        """`score_of` gives the scores of some of the images."""
        return jackknife(scores, score_of, groups)

    def focus_on(self, scores: Scores, sought: Sequence[str]) -> None:
        """Makes the overall figures that are of one class those of the sought one."""
        return

    def deciding(self, scores: Scores, train: Train) -> str:
        """The score that says which epoch, and which run, is best."""
        return scores.main[0]

    @abstractmethod
    def errors(self, predicted: Array, targets: Array) -> Array:
        """One for each image, so that two runs can be compared image by image."""

    def weighted_errors(self, results: dict[str, Array], score: str) -> Array:
        """Each image's error, weighted as that score weighs it."""
        return results["error"]

    @abstractmethod
    def prediction(
        self, outputs: Array, predicted: Array, refusal: str | None, classes: Sequence[str], top: int
    ) -> dict[str, Any]:
        """How one image's answer reads. A `refusal` takes its place, so that no program acts on a guess."""

    @abstractmethod
    def target_text(self, target: Array, classes: Sequence[str]) -> str: ...

    @abstractmethod
    def explained(self, outputs: Array, predicted: Array, classes: Sequence[str]) -> tuple[Array, str]:
        """What saliency explains of one image's answer: a direction among the logits, and its name."""

    def reordered(self, targets: Array, names: Sequence[str], classes: Sequence[str]) -> Array:
        """Targets that go by the data's `names`, in the order of the model's `classes`."""
        require_known(names, classes)
        columns = {name: column for column, name in enumerate(classes)}
        ordered = np.zeros((len(targets), len(classes)), targets.dtype)
        ordered[:, [columns[name] for name in names]] = targets
        return ordered

    @abstractmethod
    def choice(self, outputs: Tensor, rule: Rule, classes: Sequence[str], ops: Ops) -> Choice:
        """Each image's answer under the rule's thresholds. `ops` is NumPy or keras.ops."""

    def ruled(self, outputs: Tensor, rule: Rule, classes: Sequence[str], ops: Ops) -> Tensor:
        """A column for each class or tag, whose `plain_reading` is the rule's choice."""
        return outputs

    def plain_reading(self, columns: Array) -> Array:
        """What a program that knows of no rule makes of a column for each class, tag or value."""
        return columns

    def withheld(self, predicted: Array, is_withheld: Array) -> Array:
        """The answers as they are scored: one that is withheld is not right, and finds nothing."""
        return predicted

    def sought_chances(self, outputs: Array, targets: Array, sought: Sequence[int]) -> list[Array]:
        """For each of a recall rule's thresholds, the chances that the images which it must find have got."""
        return []

    def calibration_error(self, outputs: Array, targets: Array) -> float | None:
        return None

    @abstractmethod
    def doubts(self, outputs: Array, targets: Array) -> Array:
        """How strongly held-out outputs speak against each label, up to 1. It is 0 where they agree with it."""

    @abstractmethod
    def expected_loss(self, outputs: Array, theirs: Array, others: Array) -> float:
        """The share of its score that a model would lose with `others` as its answers, if its `outputs` are true."""

    def output_size(self, outputs: Array) -> Array | float:
        """What an export's differences are measured against."""
        return 1


def require_known(names: Sequence[str], classes: Sequence[str]) -> None:
    known = set(classes)
    unknown = [name for name in names if name not in known]
    if unknown:
        hint = suggest(unknown[0], classes) if len(classes) <= MOST_NAMED else f"it has {some(classes)}"
        raise InputError(f"the data has {some(unknown)}, which the model does not know; {hint}")


def likeliest(chances: Array, classes: Sequence[str], count: int) -> list[dict[str, Any]]:
    order = np.argsort(-chances, kind="stable")[:count]
    return [{"label": classes[index], "probability": float(chances[index])} for index in order]


def towards(number: int, chances: Array, classes: Sequence[str]) -> tuple[Array, str]:
    """The direction of one class or tag among the logits, and its name with its probability."""
    return np.eye(1, len(chances), number, np.float32)[0], f"{classes[number]}: {chances[number]:.1%}"
