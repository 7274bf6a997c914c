"""What every trained model has, whether a training of ours made it or not."""

from builder.data.dataset import Array
from builder.data.images import Decoder
from builder.spec import Config
from builder.spec.recipe import Lighting, Normalize
from builder.tasks import task_named
from builder.tasks.base import Task
from builder.tasks.rules import Rule


class TrainedModel:
    """Predictors and exports are made from one."""

    config: Config

    @property
    def location(self) -> str:
        """What a user writes to name it."""
        raise NotImplementedError

    @property
    def classes(self) -> tuple[str, ...]:
        raise NotImplementedError

    @property
    def normalize(self) -> Normalize:
        raise NotImplementedError

    @property
    def weights_identity(self) -> str:
        """By which an export knows its model."""
        raise NotImplementedError

    @property
    def network_identity(self) -> str:
        """All that its outputs and features depend on, beside the pixels."""
        network = self.config.model_dump_json(include={"input", "layers", "head"})
        return f"{self.weights_identity} {self.normalize} {network}"

    @property
    def task(self) -> Task:
        return task_named(self.config.task)

    @property
    def decoder(self) -> Decoder:
        """Fits a picture as training did."""
        return Decoder.of(self.config).settled()

    @property
    def rule(self) -> Rule:
        return Rule()

    @property
    def lighting(self) -> Lighting | None:
        """Of its training pictures, where they are known."""
        return None

    def references(self) -> Array | None:
        """Typical features of the training images, where the rule measures distances."""
        return None

    def require_trained(self) -> None:
        """Refuses a model whose training has not ended well."""
