"""The hyper-parameters of the paper's methods."""

from typing import Literal

from pydantic import Field

from upliftrec.settings import Settings


class PaperSettings(Settings):
    """What `mtef` and `adrf` share."""

    history_share: float = Field(default=0.5, gt=0, lt=1)
    """The part of a user's trail that is history (λ)."""
    samples_per_user: int = Field(default=1, ge=1, le=100)
    """How many windows the rest of a trail is cut into. Each has all before it as its history."""
    split_on: Literal["impressions", "clicks"] = "impressions"
    """What is counted when cutting a trail. The authors count clicks."""
    min_clicks: int = Field(default=0, ge=0)
    """Users with fewer clicks give no sample. The authors use 4."""
    max_samples: int = Field(default=20_000, ge=1)
    """Beyond this many samples, a random part is kept, so that time grows linearly with users."""
    groups: int = Field(default=5, ge=1, le=256)
    """The most groups that categories, or items without any, are clustered into (C)."""
    bins: int = Field(default=10, ge=1, le=100)
    """The slots that shares are rounded to (K)."""
    propensity_neighbors: int = Field(default=100, ge=1)
    """The nearest samples behind each sample's propensity (K_p)."""
    propensity_floor: float = Field(default=0.01, ge=1e-6, le=1)
    """The lowest propensity (v_p)."""
    debias: float = Field(default=1.0, ge=0, le=16)
    """The power of the inverse propensity (γ). 0 turns the weighting off."""
    neighbors: int = Field(default=100, ge=1)
    """The nearest samples behind each user's curves (K_s)."""
    candidates: int = Field(default=100, ge=1, le=100_000)
    """How many of the backend's best items `recommend` re-ranks. It takes at least n."""


class MtefSettings(PaperSettings):
    """Add each group's marginal effect to the scores."""

    weight: float = Field(default=0.4, ge=0)
    """The weight of the marginal effect against scores in [0, 1] (α)."""
    step: int = Field(default=1, ge=1, le=100)
    """The bins over which the marginal effect is measured (Δt)."""
    null_effect: float = Field(default=0.0, ge=-1, le=1)
    """The marginal effect where no sample supports one (v_m)."""


class AdrfSettings(PaperSettings):
    """Share the slots between groups by dynamic programming."""

    max_shift: int = Field(default=1, ge=0, le=100)
    """The most of the `bins` slots that a group may gain or lose (ε)."""
    null_ctr: float = Field(default=0.01, ge=0, le=1)
    """The click rate of a bin that no sample supports (v_a)."""
