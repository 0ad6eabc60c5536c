"""The settings that every trained backend shares."""

from importlib import import_module
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from upliftrec.backends.factors import Factors
from upliftrec.data.training import Training
from upliftrec.errors import InputError, import_extra
from upliftrec.settings import Settings

Dimensions = Annotated[int, Field(ge=1, le=4096)]
Negatives = Annotated[int, Field(ge=1, le=4096)]


class DivergedError(InputError):
    """Training overflowed before any epoch could be kept."""


class Trained(Settings):
    """How to train, and when to stop."""

    model: ClassVar[str]
    """The class in `models` that these settings describe, as `module:Class`."""

    dimensions: Dimensions = 64
    """The length of a user's or an item's vector."""
    optimizer: Literal["adam", "adagrad", "sgd"] = "adam"
    """The rule that turns gradients into steps."""
    learning_rate: PositiveFloat = 0.01
    """The optimiser's step size."""
    epochs: PositiveInt = 200
    """The most passes over the log."""
    stop_on: Literal["recall", "ndcg", "auc"] = "ndcg"
    """The measure, on held-out clicks, that picks the best epoch."""
    cutoff: PositiveInt = 50
    """The length of list that recall and NDCG look at."""
    check_every: PositiveInt = 1
    """Epochs between checks of that measure."""
    first_check: PositiveInt = 1
    """No epoch before this one is checked."""
    patience: PositiveInt | None = 20
    """Stop after this many checks without a new best. None runs every epoch, and keeps the best."""
    holdout: float = Field(0.2, ge=0, lt=1)
    """Given no validation clicks, hold out this share to find the best epoch, then refit on all.

    0 runs every epoch and keeps the last.
    """
    device: str = "cpu"
    """Where PyTorch trains: cpu, cuda, cuda:1 and so on."""

    def fit(self, data: Training) -> Factors:
        return self._fit(data)

    def _fit(self, data: Training, **inputs: Any) -> Factors:
        import_extra("torch", "paper")
        from upliftrec.backends.trained.models.loop import fit

        module, name = self.model.split(":")
        model = getattr(import_module(f"{__package__}.models.{module}"), name)
        return fit(model, self, data, **inputs).factors()
