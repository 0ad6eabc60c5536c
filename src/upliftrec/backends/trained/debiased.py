"""Backends that correct for what users were shown: IPS, BC Loss, iDCF, AutoDebias and InterD."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from upliftrec._native.arrays import Floats
from upliftrec.backends.factors import Factors
from upliftrec.backends.trained.base import Dimensions, Negatives, Trained
from upliftrec.data.training import Training
from upliftrec.errors import InputError


class IPS(Trained):
    """Matrix factorisation of clicks, weighted by inverse propensity (Saito et al., 2020)."""

    model: ClassVar[str] = "ips:IPSModel"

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


class BCLoss(Trained):
    """Contrastive learning with a margin set by popularity (Zhang et al., 2022)."""

    model: ClassVar[str] = "bc_loss:BCLossModel"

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


class IDCF(Trained):
    """Matrix factorisation plus a confounder inferred from exposure (Zhang et al., 2023)."""

    model: ClassVar[str] = "idcf:IDCFModel"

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

    def fit(self, data: Training) -> Factors:
        if data.user_features is None or not len(data.user_features.values):
            raise InputError(
                "The idcf backend needs user features, from which it identifies each user's "
                "confounder, and none were given. Give a table of them with --user-features "
                "(user_features= in Python), or choose a backend that needs none, such as ips."
            )
        if not self.negatives and (data.log.outcome > 0).all():
            raise InputError(
                "The idcf backend has no non-clicks to learn from: the log holds only clicks and "
                "negatives = 0. Set negatives to 1 or more."
            )
        return self._fit(data)


class Blockwise(Trained):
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


class ExplicitIPS(Blockwise):
    """Matrix factorisation of impressions, each over its propensity (Schnabel et al., 2016)."""

    model: ClassVar[str] = "ips:ExplicitIPSModel"

    regularization: NonNegativeFloat = 10.0
    """The weight λ of half the squared length of every vector in a block."""

    def fit(self, data: Training, propensities: Floats | None = None) -> Factors:
        """`propensities[user, item]` is the chance that a pair was observed, where that is known.

        Without them, they are estimated for clicks and non-clicks from the random impressions.
        """
        if (data.log.outcome > 0).all():
            raise InputError(
                "The ips-explicit backend needs non-clicks, and the log holds only clicks. "
                "Choose ips, which learns from clicks alone."
            )
        if propensities is None:
            _require_random_log(data, "ips-explicit")
            return self._fit(data)
        shape = (data.log.n_users, data.log.n_items)
        if propensities.shape != shape:
            raise InputError(
                f"The propensities have shape {propensities.shape}. "
                f"Give one for each user and item: {shape}."
            )
        logged = propensities[data.log.user, data.log.item]
        if not ((logged > 0) & np.isfinite(logged)).all():
            raise InputError("Every pair in the log needs a positive, finite propensity.")
        return self._fit(data, propensities=propensities)


class AutoDebias(Blockwise):
    """Weights and imputed labels, meta-learned on random impressions (Chen et al., 2021)."""

    model: ClassVar[str] = "autodebias:AutoDebiasModel"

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

    def fit(self, data: Training) -> Factors:
        _require_random_log(data, "autodebias")
        return self._fit(data)


class BiasedMF(Blockwise):
    """InterD's biased teacher: it fits every observed label alike."""

    model: ClassVar[str] = "blockwise:BlockwiseModel"


class InterD(Blockwise):
    """A student that interpolates a biased and a debiased teacher (Ding et al., 2022)."""

    model: ClassVar[str] = "interd:InterDModel"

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
    biased: BiasedMF = BiasedMF.model_validate({})
    """The biased teacher's settings. It takes the student's `dimensions` and `device`."""
    debiased: AutoDebias = AutoDebias.model_validate({})
    """The debiased teacher's settings. It takes the student's `dimensions` and `device`."""

    def fit(self, data: Training) -> Factors:
        _require_random_log(data, "interd")
        return self._fit(data)


def _require_random_log(data: Training, backend: str) -> None:
    log = data.random_log
    if log is None or not len(log):
        raise InputError(
            f"The {backend} backend needs a log of randomly assigned impressions, and none was "
            "given. Give one with --random-log (random_log= in Python), or choose a backend that "
            "needs none, such as ips."
        )
    if (log.outcome > 0).all() or not (log.outcome > 0).any():
        raise InputError(
            f"The {backend} backend needs both clicks and non-clicks among the randomly assigned "
            "impressions. Give every such impression, whatever its outcome."
        )
