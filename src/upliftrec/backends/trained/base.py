"""What makes a backend of some settings: `fit`, which is the first to import PyTorch."""

from importlib import import_module
from typing import Any, ClassVar

from upliftrec.backends.factors import Factors
from upliftrec.backends.trained.settings import TrainingSettings
from upliftrec.backends.trained.validation import DivergedError
from upliftrec.data.training import Training
from upliftrec.errors import import_extra

__all__ = ["DivergedError", "Trained"]


class Trained(TrainingSettings):
    """Name it after the backend's own settings among the bases, so that their defaults win."""

    model: ClassVar[str]
    """The class in `models` to train, as `module:Class`."""

    def fit(self, data: Training) -> Factors:
        return self._fit(data)

    def _fit(self, data: Training, **inputs: Any) -> Factors:
        import_extra("torch", "paper")
        from upliftrec.backends.trained.models.loop import fit

        module, name = self.model.split(":")
        model = getattr(import_module(f"{__package__}.models.{module}"), name)
        return fit(model, self, data, **inputs).factors()
