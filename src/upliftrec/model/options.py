"""The options of every call that makes lists."""

from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from upliftrec._native.arrays import Ints
from upliftrec.data.limits import MAX_N
from upliftrec.data.lists import Plan
from upliftrec.data.tables import shown
from upliftrec.errors import InputError
from upliftrec.model.inventory import Categories, Inventory
from upliftrec.ranking.policies.protocol import Policy
from upliftrec.settings import Settings

EVERY_CATEGORY = "*"
Slots = Annotated[int, Field(ge=0, le=MAX_N)]


class ListOptions(Settings):
    """The keywords that `recommend`, `rerank` and `rerank_one` share."""

    n: int = Field(10, ge=1, le=MAX_N)
    """Items in each list."""
    exclude: Literal["clicked", "seen", "none"] | None = None
    """What to leave out. By default `recommend` leaves out clicked items, and `rerank` nothing."""
    score_kind: Literal["rank", "value"] = "rank"
    """Whether the candidates' scores only give an order, or are non-negative expected values."""
    strength: float = Field(1.0, ge=0, le=100)
    """How much of the estimated effect to act on. 0 keeps the ranker's list."""
    max_shift: Slots | None = None
    """The most slots that a category may gain or lose. None leaves it to the method."""
    explore: float = Field(0.0, ge=0, le=100)
    """Posterior standard deviations added to each interest."""
    min_slots: dict[str, Slots] | None = None
    """The fewest slots for each category named, as far as the candidates allow."""
    max_slots: dict[str, Slots] | None = None
    """The most slots for each category named. A bare number, or the name "*", covers the rest."""
    policy: Any = None
    """A rule to re-rank by in place of the method: a name, `mypackage:Mine` or a `Policy`."""
    policy_settings: dict[str, Any] | None = None
    """The settings of a policy given by name."""
    jitter: float = Field(0.0, ge=0, le=1)
    """The probability that a coin moves one slot of a list. Log the `jitter` that comes back."""
    seed: int | None = Field(None, ge=0, lt=2**63)
    """The seed of that coin, and of the policy. By default the model's."""

    @field_validator("min_slots", "max_slots", mode="before")
    @classmethod
    def _by_name(cls, slots: Any) -> Any:
        if isinstance(slots, dict):
            return {str(name): count for name, count in slots.items()} or None
        return None if slots is None else {EVERY_CATEGORY: slots}

    @model_validator(mode="after")
    def _compatible(self) -> Self:
        fewest, most = self.min_slots or {}, self.max_slots or {}
        if sum(fewest.values()) > self.n:
            raise ValueError(f"min_slots add up to more than n = {self.n}. Lower them, or raise n")
        for name, count in fewest.items():
            if count > most.get(name, most.get(EVERY_CATEGORY, count)):
                raise ValueError(f"min_slots is above max_slots for {shown(name)}. Change one")
        if self.policy is None and self.policy_settings:
            raise ValueError("There are policy settings but no policy. Name one with --policy")
        is_steered = fewest or most or self.explore or self.max_shift is not None
        if self.policy is not None and (is_steered or self.strength not in (0, 1)):
            raise ValueError(
                "strength, max_shift, explore, min_slots and max_slots steer the model's own "
                "method. With a policy, use its settings instead"
            )
        return self

    @cached_property
    def rule(self) -> Policy | None:
        """The policy, built. At strength 0 there is none, because nothing is to change."""
        if self.policy is None:
            return None
        from upliftrec.ranking.policies.registry import make_policy

        rule = make_policy(self.policy, self.policy_settings or {})
        return rule if self.strength else None

    @cached_property
    def _plan(self) -> Plan:
        return Plan(self.n, self.score_kind, self.strength, self.max_shift, self.explore)

    def plan(self, categories: Categories) -> Plan:
        if self.min_slots is None and self.max_slots is None:
            return self._plan
        fewest = _by_code(self.min_slots, categories, 0, "min_slots")
        most = _by_code(self.max_slots, categories, self.n, "max_slots")
        most = None if most is None else np.minimum(most, self.n)
        return replace(self._plan, min_slots=fewest, max_slots=most)


def serving_for(inventory: Inventory, n: int, options: dict[str, Any]) -> ListOptions:
    """As `serving`, and refuse a minimum for every category that lists have no room for."""
    how = serving(n, options)
    if how.min_slots is not None and EVERY_CATEGORY in how.min_slots:
        names, each = inventory.categories.names, how.min_slots[EVERY_CATEGORY]
        if (total := sum(how.min_slots.get(name, each) for name in names)) > how.n:
            raise InputError(
                f"min_slots add up to {total:,} over the {len(names):,} categories, which is more "
                f"than n = {how.n}. Lower them, or raise n."
            )
    return how


def serving(n: int, options: dict[str, Any]) -> ListOptions:
    """Validated options. Those that a caller repeats are validated once."""
    try:
        return _remembered(n, **options)
    except TypeError:  # Some value cannot be hashed.
        return ListOptions(n=n, **options)


@lru_cache(maxsize=256, typed=True)
def _remembered(n: int, /, **options: Any) -> ListOptions:
    return ListOptions(n=n, **options)


def _by_code(
    slots: dict[str, int] | None, categories: Categories, default: int, key: str
) -> Ints | None:
    if slots is None:
        return None
    counts = np.full(len(categories.names), slots.get(EVERY_CATEGORY, default), np.int64)
    for name, count in slots.items():
        if name in categories.code:
            counts[categories.code[name]] = count
        elif name != EVERY_CATEGORY:
            known = ", ".join(map(shown, categories.names[:20]))
            raise InputError(
                f"{key} names {shown(name)}, which is no category. Use one such as {known}."
            )
    return counts
