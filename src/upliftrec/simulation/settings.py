"""What a simulated world is like, and what its log records."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from upliftrec._native.seeds import DEFAULT_SEED
from upliftrec.settings import Settings

MAX_INTERESTS = 200_000_000
"""The most users x categories: the one table that a world holds for all users."""


class WorldSettings(Settings):
    users: int = Field(2000, ge=1, le=20_000_000)
    """Number of users."""
    items: int = Field(1000, ge=1, le=10_000_000)
    """Number of items, counting those retired or not yet released."""
    categories: int = Field(8, ge=1, le=10_000)
    """Number of categories."""
    slates: int = Field(16, ge=1, le=10_000)
    """Visits per user in the log, on average. Each visit is served one slate."""
    slate_length: int = Field(10, ge=1, le=200)
    """Items per slate."""
    seed: int = Field(DEFAULT_SEED, ge=0)
    """The same settings and seed give the same world and log."""

    dose: Literal["fatigue", "hump", "binge", "flat", "mixed"] = "fatigue"
    """How clicks respond to a category's share. `mixed` gives categories the others in turn."""
    multiplicative: bool = False
    """Make a click's probability a product of its parts, with one dose curve per category.
    Otherwise the parts add on the log-odds, and each kind of user has their own curves."""
    uneven: float = Field(0.6, ge=0, le=2)
    """Spread (log scale) of category sizes and of users' activity. 0 makes both even."""
    overlap: float = Field(0.2, ge=0, le=1)
    """Fraction of items that are in two categories."""
    churn: float = Field(0.2, ge=0, le=0.6)
    """Fraction of items that are released late or retired."""
    hidden: float = Field(0.3, ge=0, le=1)
    """Chance that the logging policy is blind to a user's interest in a category."""
    position_bias: float = Field(0.2, ge=0, le=3)
    """Clicks at position p are scaled by p to the power of minus this."""
    context: bool = False
    """Visits come through a logged `surface`, which shifts both click rates and shares."""
    reward: bool = False
    """Log a `reward`: seconds watched after a click, which vary by item."""
    ranker_noise: float = Field(0.1, ge=0, le=5)
    """Error (log scale) of the strong ranker behind the candidates and the logged `score`."""

    reaction: float = Field(0, ge=0, le=5)
    """How much the logging policy raises a category's share after clicks in it."""
    drift: float = Field(0, ge=0, le=3)
    """How far interests wander during the log. The logging policy follows them."""
    browsing: Literal["all", "leave", "scroll"] = "all"
    """Users view every item, tend to leave after a click, or tend to scroll on only after one."""
    best_first: bool = False
    """The logging policy fills each category with the ranker's best items first."""
    mood: float = Field(0, ge=0, le=1)
    """How much an unlogged mood moves both the shares and the clicks of each visit."""

    log_position: bool = True
    """Log `position`."""
    log_score: bool = False
    """Log the strong ranker's `score`."""
    log_viewed: bool = False
    """Log every item served, with `viewed`. Otherwise only the viewed items are logged."""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        fewest = max(4 * self.slate_length, self.categories)
        if self.items < fewest:
            raise ValueError(
                f"{self.items} items are too few for {self.categories} categories and slates of "
                f"{self.slate_length}: use at least {fewest}"
            )
        if self.users * self.categories > MAX_INTERESTS:
            raise ValueError(f"users x categories is over {MAX_INTERESTS:,}: use fewer of either")
        return self

    @property
    def visit_gap(self) -> int:
        """Days between a typical user's visits. A user visits at most once a day."""
        return 4 if self.uneven else 1

    @property
    def days(self) -> int:
        """How many days the log covers."""
        return self.slates * self.visit_gap


PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "exact": {"multiplicative": True, "overlap": 0},
    "reacting": {"dose": "flat", "reaction": 1.5},
    "drift": {"dose": "flat", "drift": 0.8},
    "leaving": {"dose": "flat", "browsing": "leave"},
    "scrolling": {"dose": "flat", "browsing": "scroll"},
    "best_first": {"dose": "flat", "best_first": True, "position_bias": 0.3},
    "mood": {"dose": "flat", "mood": 0.7},
}
"""`exact` meets the default method's assumptions. Those after it have no dose, but seem to."""
