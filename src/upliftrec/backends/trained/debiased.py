"""Backends that correct for what users were shown: IPS, BC Loss, iDCF, AutoDebias and InterD."""

from typing import ClassVar

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec.backends.factors import Factors
from upliftrec.backends.trained.base import Trained
from upliftrec.backends.trained.settings import (
    AutoDebiasSettings,
    BCLossSettings,
    ExplicitIPSSettings,
    IDCFSettings,
    InterDSettings,
    IPSSettings,
)
from upliftrec.data.training import Training
from upliftrec.errors import InputError
from upliftrec.spelling import spelled


class IPS(IPSSettings, Trained):
    """Matrix factorisation of clicks, weighted by inverse propensity (Saito et al., 2020)."""

    model: ClassVar[str] = "ips:IPSModel"


class BCLoss(BCLossSettings, Trained):
    """Contrastive learning with a margin set by popularity (Zhang et al., 2022)."""

    model: ClassVar[str] = "bc_loss:BCLossModel"


class IDCF(IDCFSettings, Trained):
    """Matrix factorisation plus a confounder inferred from exposure (Zhang et al., 2023)."""

    model: ClassVar[str] = "idcf:IDCFModel"

    def fit(self, data: Training) -> Factors:
        if data.user_features is None or not len(data.user_features.values):
            raise InputError(
                "The idcf backend needs user features, from which it identifies each user's "
                "confounder, and none were given. Give a table of them with "
                f"{spelled('user_features')}, or choose a backend that needs none, such as ips."
            )
        if not self.negatives and (data.log.outcome > 0).all():
            raise InputError(
                "The idcf backend has no non-clicks to learn from: the log holds only clicks and "
                "negatives = 0. Set negatives to 1 or more."
            )
        return self._fit(data)


class ExplicitIPS(ExplicitIPSSettings, Trained):
    """Matrix factorisation of impressions, each over its propensity (Schnabel et al., 2016)."""

    model: ClassVar[str] = "ips:ExplicitIPSModel"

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


class AutoDebias(AutoDebiasSettings, Trained):
    """Weights and imputed labels, meta-learned on random impressions (Chen et al., 2021)."""

    model: ClassVar[str] = "autodebias:AutoDebiasModel"

    def fit(self, data: Training) -> Factors:
        _require_random_log(data, "autodebias")
        return self._fit(data)


class InterD(InterDSettings, Trained):
    """A student that interpolates a biased and a debiased teacher (Ding et al., 2022)."""

    model: ClassVar[str] = "interd:InterDModel"

    def fit(self, data: Training) -> Factors:
        _require_random_log(data, "interd")
        return self._fit(data)


def _require_random_log(data: Training, backend: str) -> None:
    log = data.random_log
    if log is None or not len(log):
        raise InputError(
            f"The {backend} backend needs a log of randomly assigned impressions, and none was "
            f"given. Give one with {spelled('random_log')}, or choose a backend that "
            "needs none, such as ips."
        )
    if (log.outcome > 0).all() or not (log.outcome > 0).any():
        raise InputError(
            f"The {backend} backend needs both clicks and non-clicks among the randomly assigned "
            "impressions. Give every such impression, whatever its outcome."
        )
