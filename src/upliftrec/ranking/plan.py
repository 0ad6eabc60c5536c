"""Check a caller's list options, and turn them into the plan that lists are filled by."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, create_model

from upliftrec._native.arrays import Ints
from upliftrec.data.categories import Categories
from upliftrec.data.contexts import code_context
from upliftrec.data.features import Feature
from upliftrec.data.formats.dialect import plain_name
from upliftrec.data.tables import shown
from upliftrec.data.times import moment
from upliftrec.errors import InputError
from upliftrec.ranking.allocate import UNLIMITED
from upliftrec.ranking.options import (
    EVERY_CATEGORY,
    OPTIONS,
    ListOptions,
    Option,
    SlotLimits,
    Time,
)
from upliftrec.ranking.policies.protocol import Policy
from upliftrec.settings import Settings
from upliftrec.spelling import spelled

# Remembered plans leave out what differs from one request to the next.
_UNCHECKED = tuple(name for name, x in OPTIONS.items() if x.per_request and name != "at")
_CHECKED = {name: option for name, option in OPTIONS.items() if not option.per_request}
_LIMITS = [place for place, x in enumerate(_CHECKED.values()) if x.takes(SlotLimits)]


class _Limits(tuple[tuple[Any, int], ...]):
    """A dict of limits as pairs, which can be part of a key."""


@dataclass(frozen=True, kw_only=True)
class Plan(ListOptions):
    """How to fill lists: the options, and what has been worked out from them."""

    at: float | None = None
    """In seconds since 1970. With None, the method works it out for each user."""
    rule: Policy | None = None
    """The policy, built. At strength 0 there is none, because nothing is to change."""
    slots: Ints | None = None
    """Category codes by 2: `min_slots` and `max_slots`, once `coded` has read them."""
    per: Ints | None = None
    """For each column of the candidates' facets, `max_per` or else `UNLIMITED` (int64)."""
    contexts: Ints | None = None
    """One row of `Candidates.context`, for lists that have none of their own."""

    def coded(
        self, categories: Categories, facets: tuple[str, ...] = (), contexts: Sequence[Feature] = ()
    ) -> Self:
        """With `slots`, `per` and `contexts`, for these names. Some may have come with the request.

        `facets` are as `facet_columns` gives them.
        """
        changes: list[tuple[str, Any]] = []
        fewest, most, caps = self._limits
        if fewest or most:
            # A page with items above has more slots than its list.
            room = self.n if most and self.above is None else UNLIMITED
            changes.append(("slots", _slot_table(fewest, most, room, categories.names)))
        if caps:
            changes.append(("per", _caps(caps, facets)))
        if self.context is not None:
            changes.append(("contexts", code_context(contexts, self.context)))
        return self._with(changes) if changes else self

    def facet_columns(self, fitted: tuple[str, ...]) -> tuple[str, ...]:
        """The model's facets, and then any others that `max_per` names."""
        return fitted if self.max_per is None else _facet_columns(self._limits[2], fitted)

    def having(self, **changes: Any) -> Self:
        """A copy with other values, which are not checked."""
        changed = self._with(changes.items())
        changed.__dict__.pop("_limits", None)
        return changed

    @cached_property
    def _limits(self) -> tuple[_Limits, ...]:
        limits = self.min_slots, self.max_slots, self.max_per
        return tuple(_Limits(_by_name(x).items()) for x in limits)

    def _with(self, changes: Iterable[tuple[str, Any]]) -> Self:
        """As `dataclasses.replace`, which would take a tenth of a request."""
        changed = object.__new__(type(self))
        changed.__dict__.update(self.__dict__)
        changed.__dict__.update(changes)
        return changed


def make_plan(**options: Any) -> Plan:
    """The checked plan for some options. The rest take their defaults.

    >>> plan = make_plan(n="5", max_slots=2)
    >>> plan.n, plan.max_slots, plan.strength
    (5, {'*': 2}, 1.0)
    """
    if (at := options.pop("at", None)) is not None:
        at = moment(at)
    values = _checker()(**{name: options[name] for name in options if name not in _UNCHECKED})
    given, rule = options | values.__dict__, None
    if given["policy"] is not None:
        from upliftrec.ranking.policies.registry import make_policy

        rule = make_policy(given["policy"], given["policy_settings"])
    plan = Plan(**given, at=at, rule=rule if given["strength"] else None)
    _require_compatible(plan)
    return plan


def plan_for_call(arguments: Mapping[str, Any]) -> Plan:
    """The plan for a call whose `locals()` are `arguments`."""
    given = {name: arguments.get(name, option.default) for name, option in OPTIONS.items()}
    values, others = (tuple(given[name] for name in names) for names in (_CHECKED, _UNCHECKED))
    return plan_for_values(values, others, given["at"], arguments.get("unknown"))


def plan_for_values(
    values: tuple[Any, ...],
    others: tuple[Any, ...],
    at: Time | None,
    unknown: dict[str, Any] | None,
) -> Plan:
    """The plan for every option's value. Those that a caller repeats are checked once.

    `others` are the options that are `per_request` but for `at`, and `values` the rest, each in the
    order of `ListOptions`. `unknown` are a call's other keywords. It gathers them as
    `**unknown: Never`, so that a type checker refuses them too.
    """
    if unknown:
        raise _no_such(min(unknown))
    try:
        plan = _remembered(*values)
    except TypeError:
        plan = _plan_of_unhashable(values)
    for given in others:
        if given is not None:
            plan = plan._with(zip(_UNCHECKED, others, strict=True))
            break
    if at is not None:
        plan = plan._with([("at", moment(at))])
    return plan


def bounded(option: Option, kind: Any = None) -> Any:
    """The option's type, or `kind`, with the option's bounds as Pydantic checks them."""
    kind = kind or option.type
    if option.bounds is None:
        return kind
    low, high = option.bounds
    if float(high) != high:  # OpenAPI gives bounds as floats, which would round this one up.
        return Annotated[kind, Field(ge=low, lt=high + 1)]
    return Annotated[kind, Field(ge=low, le=high)]


def _no_such(name: str) -> InputError:
    if name in OPTIONS:
        return InputError(f"{name} describes a ranker's candidates. Leave it out, or use rerank.")
    return InputError(f"There is no setting '{name}'. The list options are: {', '.join(OPTIONS)}.")


def _plan_of(*values: Any) -> Plan:
    pairs = zip(_CHECKED.values(), values, strict=True)
    given = {x.name: value for x, value in pairs if value is not x.default}
    return make_plan(**{k: dict(x) if isinstance(x, _Limits) else x for k, x in given.items()})


_remembered = lru_cache(maxsize=256, typed=True)(_plan_of)


def _plan_of_unhashable(values: tuple[Any, ...]) -> Plan:
    """Slot limits come with every request that uses them, so they are remembered too."""
    hashable = list(values)
    for place in _LIMITS:
        if isinstance(values[place], dict):
            hashable[place] = _Limits(values[place].items())
    try:
        return _remembered(*hashable)
    except TypeError:
        return _plan_of(*values)


@cache
def _checker() -> type[Settings]:
    declared: dict[str, Any] = {x.name: (_checked_type(x), x.default) for x in _CHECKED.values()}
    return create_model("CheckedOptions", __base__=Settings, **declared)


def _checked_type(option: Option) -> Any:
    if option.takes(SlotLimits):
        limits: Any = dict[str, bounded(option, int)]  # type: ignore[misc]
        return Annotated[limits | None, BeforeValidator(lambda slots: _by_name(slots) or None)]
    # A type in quotes is a component, which is checked when it is built.
    return Any if isinstance(option.type, str) else bounded(option)


def _by_name(slots: SlotLimits | None) -> dict[str, int]:
    if isinstance(slots, dict):
        return {str(name): count for name, count in slots.items()}
    return {} if slots is None else {EVERY_CATEGORY: slots}


def _require_compatible(plan: Plan) -> None:
    fewest, most, caps = map(dict, plan._limits)
    for name, count in fewest.items():
        if count > most.get(name, most.get(EVERY_CATEGORY, count)):
            raise InputError(f"min_slots is above max_slots for {shown(name)}. Change one.")
    if plan.policy is None and plan.policy_settings:
        raise InputError(
            f"There are policy settings but no policy. Name one with {spelled('policy')}."
        )
    if plan.policy is not None and (plan.trial or plan.arm):
        raise InputError(
            f"{spelled('trial')} and {spelled('arm')} vary the model's own method, which a policy "
            "replaces. To test a policy, assign users yourself and read the log with experiment."
        )
    is_steered = fewest or most or caps or plan.explore or plan.max_shift is not None
    if plan.policy is not None and (is_steered or plan.strength not in (0, 1)):
        raise InputError(
            "strength, max_shift, explore, min_slots, max_slots and max_per steer the model's "
            "own method. With a policy, use its settings instead."
        )


@lru_cache(maxsize=32)
def _slot_table(fewest: _Limits, most: _Limits, room: int, names: tuple[str, ...]) -> Ints:
    """A limit on a category that is not among `names` has no row."""
    slots = np.empty((len(names), 2), np.int64)
    for column, limits, default in ((0, dict(fewest), 0), (1, dict(most), room)):
        rest = limits.get(EVERY_CATEGORY, default)
        slots[:, column] = [limits.get(name, rest) for name in names]
    slots[:, 1] = np.minimum(slots[:, 1], room)
    return slots


@lru_cache(maxsize=256)
def _facet_columns(caps: _Limits, fitted: tuple[str, ...]) -> tuple[str, ...]:
    named = dict(caps)
    if EVERY_CATEGORY in named and not fitted:
        raise InputError(
            f"{spelled('max_per')} names no facet, and the model has none. Name a column of the "
            "candidates, or fit with facets."
        )
    others = {plain_name(name) or name: name for name in named if name != EVERY_CATEGORY}
    for name in fitted:
        others.pop(plain_name(name) or name, None)
    return (*fitted, *others.values())


@lru_cache(maxsize=256)
def _caps(most: _Limits, facets: tuple[str, ...]) -> Ints:
    named = {plain_name(name) or name: count for name, count in most}
    rest = dict(most).get(EVERY_CATEGORY, UNLIMITED)
    return np.array([named.get(plain_name(name) or name, rest) for name in facets], np.int64)
