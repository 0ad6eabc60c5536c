"""Backends that learn from clicks as they are: MF, FM and LightGCN."""

from typing import ClassVar, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from upliftrec.backends.trained.base import Dimensions, Negatives, Trained


class MF(Trained):
    """Logistic matrix factorisation of clicks against sampled negatives."""

    model: ClassVar[str] = "mf:MFModel"

    regularization: NonNegativeFloat = 0.01
    """The weight λ of half the squared lengths of each pair's vectors."""
    negatives: Negatives = 8
    """Items drawn afresh each epoch, per click, from those that the user never clicked."""
    batch_size: PositiveInt | None = None
    """Shuffled pairs per step. None suits it to the size of the log."""
    block_users: PositiveInt | None = None
    """In place of shuffled pairs, step on all the pairs of this many users: fast on dense logs."""

    @model_validator(mode="after")
    def _one_kind_of_batch(self) -> Self:
        if self.batch_size and self.block_users:
            raise ValueError("Set only one of batch_size and block_users")
        return self


class FM(Trained):
    """A factorisation machine over ids, categories and features, with batch normalisation."""

    model: ClassVar[str] = "fm:FMModel"

    dimensions: Dimensions = 32
    """The length of each feature's vector."""
    regularization: NonNegativeFloat = 0.0
    """Weight decay of the vectors, against a loss that is summed over the batch."""
    negatives: Negatives = 1
    """Items drawn afresh each epoch, per click, from those that the user never clicked."""
    batch_size: int | None = Field(None, ge=2)
    """Shuffled pairs per step. None suits it to the size of the log."""
    dropout: float = Field(0.4, ge=0, lt=1)
    """The share of the interaction's dimensions dropped in training."""
    batch_norm: bool = True
    """Whether to normalise each dimension of the interaction."""
    categories: bool = True
    """Whether an item's categories are features."""
    features: bool = True
    """Whether to use the item features and user features that were given."""


class LightGCN(Trained):
    """Vectors smoothed over the graph of clicks, trained to rank clicks above other items."""

    model: ClassVar[str] = "lightgcn:LightGCNModel"

    learning_rate: PositiveFloat = 0.02
    """The optimiser's step size."""
    regularization: NonNegativeFloat = 1e-3
    """The weight λ of half the squared lengths of each triple's unsmoothed vectors."""
    layers: int = Field(3, ge=0, le=16)
    """Rounds of smoothing, L. 0 is BPR matrix factorisation."""
    batch_size: PositiveInt | None = None
    """Triples per step. None suits it to the size of the log."""
