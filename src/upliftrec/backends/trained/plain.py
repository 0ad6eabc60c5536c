"""Backends that learn from clicks as they are: MF, FM and LightGCN."""

from typing import ClassVar

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from upliftrec.backends.trained.base import Negatives, Trained


class MF(Trained):
    """Logistic matrix factorisation of clicks against sampled negatives."""

    model: ClassVar[str] = "mf:MFModel"

    regularization: NonNegativeFloat = 0.01
    """The weight λ of half the squared lengths of each pair's vectors."""
    negatives: Negatives = 4
    """Items drawn afresh each epoch, per click, from those that the user never clicked."""
    batch_size: PositiveInt | None = None
    """Shuffled pairs per step. None suits it to the size of the log."""
    block_users: PositiveInt | None = None
    """In place of shuffled pairs, step on all the pairs of this many users: fast on dense logs."""


class FM(Trained):
    """A factorisation machine over ids, categories and features, with batch normalisation."""

    model: ClassVar[str] = "fm:FMModel"

    learning_rate: PositiveFloat = 0.003
    """The optimiser's step size."""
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

    regularization: NonNegativeFloat = 1e-3
    """The weight λ of half the squared lengths of each triple's unsmoothed vectors."""
    layers: int = Field(3, ge=0, le=16)
    """Rounds of smoothing, L. 0 is BPR matrix factorisation."""
    batch_size: PositiveInt | None = None
    """Triples per step. None suits it to the size of the log."""
