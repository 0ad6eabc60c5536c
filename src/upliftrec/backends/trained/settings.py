"""The settings of each trained backend. The models read them, and the backends inherit them."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from upliftrec.settings import Settings

Dimensions = Annotated[int, Field(ge=1, le=4096)]
Negatives = Annotated[int, Field(ge=1, le=4096)]


class TrainingSettings(Settings):
    """How to train, and when to stop."""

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


class MFSettings(TrainingSettings):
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


class FMSettings(TrainingSettings):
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


class LightGCNSettings(TrainingSettings):
    learning_rate: PositiveFloat = 0.02
    """The optimiser's step size."""
    regularization: NonNegativeFloat = 1e-3
    """The weight λ of half the squared lengths of each triple's unsmoothed vectors."""
    layers: int = Field(3, ge=0, le=16)
    """Rounds of smoothing, L. 0 is BPR matrix factorisation."""
    batch_size: PositiveInt | None = None
    """Triples per step. None suits it to the size of the log."""


class IPSSettings(TrainingSettings):
    regularization: NonNegativeFloat | None = None
    """The weight λ of half the squared length of every vector. None: 0.015 / √(users x items)."""
    propensity_floor: float = Field(0.3, gt=0, le=1)
    """The least propensity M that an item may have."""
    loss: Literal["squared", "log"] = "squared"
    """The loss on each pair's predicted probability."""
    batch_size: int | None = Field(None, ge=2)
    """Pairs per step, half of them clicks. None suits it to the size of the log."""
    steps: PositiveInt | None = None
    """Steps per epoch. None draws as many clicks as the log has."""


class BCLossSettings(TrainingSettings):
    regularization: NonNegativeFloat = 1e-5
    """The weight λ of half the squared lengths of each draw's vectors."""
    negatives: Negatives = 32
    """Items that each click is contrasted with."""
    batch_size: PositiveInt | None = None
    """Clicks per step. None suits it to the size of the log."""
    temperature: PositiveFloat = 0.2
    """The temperature τ₁ of the main loss."""
    popularity_temperature: PositiveFloat = 0.1
    """The temperature τ₂ of the popularity loss."""
    popularity_weight: float = Field(0.5, gt=0, lt=1)
    """The weight w of the popularity loss. The main loss has 1 - w."""
    popularity_epochs: NonNegativeInt = 5
    """Epochs for the popularity vectors, before the main training."""


class IDCFSettings(TrainingSettings):
    learning_rate: PositiveFloat = 0.005
    """The optimiser's step size."""
    regularization: NonNegativeFloat | None = None
    """Weight decay of the factorisation. None: 0.1 / √(users x items)."""
    batch_size: PositiveInt | None = None
    """Pairs per step. None suits it to the size of the log."""
    negatives: int = Field(4, ge=0, le=4096)
    """Items drawn per click as further non-clicks. 0 fits the impressions alone."""
    latent: Dimensions = 32
    """The length of a user's confounder z."""
    rescale: bool = True
    """Scale the confounders to a mean squared length of 1, so that they cannot swamp the steps."""
    vae_learning_rate: PositiveFloat = 0.01
    """The step size of the autoencoder that infers the confounder."""
    vae_epochs: PositiveInt = 50
    """The autoencoder's most passes over the users."""
    vae_patience: PositiveInt = 10
    """Its epochs without a new best on a held-out fifth of the users, before it stops."""
    vae_batch_size: PositiveInt = 512
    """Its users per step."""
    vae_items: PositiveInt = 10_000
    """It models exposure to at most this many of the most shown items."""


class BlockwiseSettings(TrainingSettings):
    """Factors and biases, fitted by summed squared error to labels of ±1, a block at a time."""

    dimensions: Dimensions = 10
    """The length of a user's or an item's vector."""
    learning_rate: PositiveFloat = 0.05
    """The optimiser's step size."""
    regularization: NonNegativeFloat = 3.0
    """The weight λ of half the squared length of every vector in a block."""
    block_users: PositiveInt | None = None
    """Users in each step's block. None suits it to the size of the log."""
    block_items: PositiveInt | None = None
    """Items in each step's block. None takes them all."""


class ExplicitIPSSettings(BlockwiseSettings):
    regularization: NonNegativeFloat = 10.0
    """The weight λ of half the squared length of every vector in a block."""


class AutoDebiasSettings(BlockwiseSettings):
    imputation_weight: NonNegativeFloat = 0.05
    """The weight κ of the loss against imputed labels, over all pairs."""
    lookahead: PositiveFloat = 1e-3
    """The size η of the trial step. The published method makes it SGD's `learning_rate`."""
    warmup_epochs: NonNegativeInt = 20
    """Epochs before the weights w¹ and w² start to learn."""
    observed_rate: PositiveFloat = 1e-3
    """Adam's step size for w¹, the weights of observed labels."""
    observed_decay: NonNegativeFloat = 1e-4
    """Weight decay for w¹."""
    imputed_rate: PositiveFloat = 1e-3
    """Adam's step size for w², the weights of imputed labels."""
    imputed_decay: NonNegativeFloat = 1e-3
    """Weight decay for w²."""
    label_rate: PositiveFloat = 0.1
    """Adam's step size for m, the imputed labels."""
    label_decay: NonNegativeFloat = 1e-4
    """Weight decay for m."""
    clicks_only: bool = False
    """The implicit variant, in which a non-click counts as unobserved."""


class InterDSettings(BlockwiseSettings):
    learning_rate: PositiveFloat = 0.02
    """The optimiser's step size."""
    regularization: NonNegativeFloat = 0.0
    """The weight λ of half the squared length of every vector in a block."""
    observed_gamma: NonNegativeFloat = 0.05
    """How sharply, γ₁, an observed pair's target leans to the closer teacher. 0 averages them."""
    unobserved_gamma: NonNegativeFloat = 1.0
    """The same, γ₂, for an unobserved pair."""
    unobserved_weight: NonNegativeFloat = 0.05
    """The weight β of the unobserved pairs."""
    unobserved_samples: Negatives | None = 4
    """Pairs drawn, per observed one, to estimate a block's unobserved loss. None takes them all."""
    start: Literal["biased", "debiased"] = "debiased"
    """The teacher whose vectors the student starts from."""
    biased: BlockwiseSettings = BlockwiseSettings.model_validate({})
    """The biased teacher's settings. It takes the student's `dimensions` and `device`."""
    debiased: AutoDebiasSettings = AutoDebiasSettings.model_validate({})
    """The debiased teacher's settings. It takes the student's `dimensions` and `device`."""
