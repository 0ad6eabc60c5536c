"""What a simulated world is like, and what its log records."""

from math import ceil
from typing import Annotated, Literal, Self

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
    slate_lengths: tuple[Annotated[int, Field(ge=1, le=200)], ...] = ()
    """In place of `slate_length`: each visit in the log has one of these lengths, at random."""
    seed: int = Field(DEFAULT_SEED, ge=0)
    """The same settings and seed give the same world and log."""

    dose: Literal["fatigue", "hump", "binge", "flat", "mixed"] = "fatigue"
    """How clicks respond to a category's share. `mixed` gives categories the others in turn."""
    dose_by: Literal["share", "slots"] = "share"
    """Whether the dose follows a category's share of the list, or its number of slots."""
    clicking: Literal["independent", "choice", "nested", "cascade"] = "independent"
    """Users click each item on its own merits, choose at most one (multinomial logit), choose
    with a category's items as substitutes (nested logit), or read down to their first click."""
    monotony: float = Field(0, ge=0, le=10)
    """Log-odds that every item loses when one category holds over `monotony_share` of a list."""
    monotony_share: float = Field(0.4, ge=0.1, le=1)
    """The largest share that users put up with."""
    neighbours: float = Field(0, ge=0, le=10)
    """Log-odds that an item loses for each of its neighbours above that shares a category."""
    neighbour_reach: int = Field(1, ge=1, le=200)
    """How many places above an item count as its neighbours."""
    brand_fatigue: float = Field(0, ge=0, le=5)
    """An item's odds are scaled by its brand's slots in the list to the power of minus this."""
    rarity: float = Field(0, ge=0, le=10)
    """Log-odds taken off every item. At 4, clicks are about as rare as purchases."""
    eagerness: float = Field(0, ge=0, le=3)
    """Spread (log-odds) of how much users click, whatever they are shown."""
    trends: float = Field(0, ge=0, le=3)
    """Spread (log-odds) of everyone's passing interest in each category. Rankers sense it."""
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
    reward: bool | Literal["lognormal", "pareto"] = False
    """Log a `reward` for each click: seconds watched, which vary by item, or an amount from the
    named distribution, which has nothing to do with the user or the item."""
    reward_sigma: float = Field(2, ge=0, le=5)
    """The lognormal amounts' spread on the log scale. 0 makes them constant."""
    reward_tail: float = Field(1.3, gt=1, le=100)
    """The Pareto amounts' tail index. Up to 2, their variance is infinite."""
    ranker_noise: float = Field(0.1, ge=0, le=5)
    """Error (log scale) of the ranker behind the candidates and the logged `score`."""

    repeats: float = Field(0, ge=-5, le=5)
    """An item's odds are scaled by (1 + times passed over) to the power of minus this."""
    repeats_clicked: float = Field(0, ge=-5, le=5)
    """The same for times clicked. Below 0, users come back to what they clicked."""
    boredom: float = Field(0, ge=-10, le=10)
    """Log-odds lost for each unit of the category's share of recent visits."""
    boredom_clicks: float = Field(0, ge=-5, le=5)
    """Log-odds lost for each recent click in the category."""
    boredom_hours: float = Field(96, ge=1)
    """The time after which a visit counts half toward boredom."""
    novelty: float = Field(0, ge=-10, le=10)
    """Log-odds that an item has extra on the day of its release."""
    novelty_hours: float = Field(72, gt=0)
    """The time in which an item's novelty halves."""
    item_drift: float = Field(0, ge=0, le=3)
    """Spread (log-odds) of the part of each item's appeal that moves over time."""
    item_drift_hours: float = Field(240, ge=1)
    """The time in which that part turns from one random level to the next."""
    lifetime_hours: float = Field(0, ge=0)
    """In place of `churn`: items are released at an even pace, and each is retired this late."""
    day_hours: float = Field(24, ge=0.01, le=8760)
    """How long one of the world's days lasts by the log's timestamps, and by the `_hours` above."""
    stale_ranker: bool = False
    """Rankers know nothing of novelty and item drift. None knows of repeats or boredom."""

    policy: Literal["mix", "ranker"] = "mix"
    """The logging policy draws a mix of categories, or is an ordinary ranker, which shows the
    best of a fresh random pool. That ranker then gives the candidates too."""
    pool: int = Field(100, ge=1, le=10_000)
    """How many items the ordinary ranker scores on each visit."""
    probabilities: bool = False
    """The ordinary ranker's scores are probabilities, not log-odds."""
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
    """Log the ranker's `score`."""
    log_viewed: bool = False
    """Log every item served, with `viewed`. Otherwise only the viewed items are logged."""
    clicked_only: bool = False
    """Log only the slates that have a click."""
    anonymous: float = Field(0, ge=0, le=1)
    """Fraction of visits that are logged with a null `user_id`."""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        fewest = max(4 * self.longest, self.categories)
        if self.items < fewest:
            raise ValueError(
                f"{self.items} items are too few for {self.categories} categories and slates of "
                f"{self.longest}: use at least {fewest}"
            )
        if self.lifetime and self.items * self.lifetime < fewest * (self.horizon + self.lifetime):
            raise ValueError(
                f"Fewer than {fewest} items would be alive at once: use more items, or a longer "
                "`lifetime_hours`"
            )
        if self.users * self.categories > MAX_INTERESTS:
            raise ValueError(f"users x categories is over {MAX_INTERESTS:,}: use fewer of either")
        return self

    @model_validator(mode="after")
    def _agrees(self) -> Self:
        if self.clicking != "independent" and (self.browsing != "all" or self.multiplicative):
            raise ValueError("`browsing` and `multiplicative` need clicking = 'independent'")
        if self.policy == "mix" and self.probabilities:
            raise ValueError("`probabilities` needs policy = 'ranker'")
        if self.policy == "ranker" and self.best_first:
            raise ValueError(
                "`best_first` needs policy = 'mix': a ranker always puts its best first"
            )
        if self.policy == "ranker" and self.pool < self.longest:
            raise ValueError(
                f"A pool of {self.pool} cannot fill a slate: use {self.longest} or more"
            )
        return self

    @property
    def longest(self) -> int:
        """The most items in a slate of the log."""
        return max(self.slate_lengths, default=self.slate_length)

    @property
    def mood_averages_out(self) -> bool:
        """Whether true clicks average over moods. Otherwise they follow each day's mood."""
        return self.policy == "mix" and self.clicking == "independent"

    @property
    def visit_gap(self) -> int:
        """Days between a typical user's visits. A user visits at most once a day."""
        return 4 if self.uneven else 1

    @property
    def days(self) -> int:
        """How many days the log covers."""
        return self.slates * self.visit_gap

    @property
    def horizon(self) -> int:
        """The last day on which items are released."""
        return self.days * 3 // 2 + 1

    @property
    def lifetime(self) -> int:
        """The days for which each item is available, or 0 if `churn` decides."""
        return ceil(self.lifetime_hours / self.day_hours)

    @property
    def remembers(self) -> bool:
        """Whether earlier visits change what a user clicks."""
        return bool(self.repeats or self.repeats_clicked or self.boredom or self.boredom_clicks)
