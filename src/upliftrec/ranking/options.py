"""The options of every call that makes lists.

To add one, give `ListOptions` a field and read it from the `Plan` where it acts. Its check, its
command-line option, its config key and its field over HTTP follow from that. Python cannot derive
a signature that type checkers see, so add the keyword to the calls of `UpliftRec` and
`SparkUpliftRec` too: tests/ranking/test_options.py names any that is missing.

`upliftrec --help` imports this module, so it uses only the standard library.
"""

# `_option` returns a `field`, which the linter cannot tell.
# ruff: noqa: RUF009

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields
from datetime import date
from inspect import cleandoc
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar, get_args

from upliftrec.data.arms import Arm
from upliftrec.data.limits import MAX_N

if TYPE_CHECKING:
    from upliftrec.ranking.policies.protocol import Policy

ScoreKind = Literal["rank", "value"]
Exclude = Literal["clicked", "seen", "none"]
SlotLimits = dict[Any, int] | int
"""Slots by the name of a category or a facet, or one number for all of them."""
ItemIds = Iterable[Any] | int | str
"""Several ids, or one."""
Pins = ItemIds | Mapping[Any, int | None]
"""Ids, or by id a rank from 1. With None, any rank will do."""
Shown = ItemIds | PathLike[str]
"""Ids from the top of every page, or a table of each page's."""
Context = Mapping[str, Any]
"""A value for each of the log's context columns, by name."""
Time = date | str | float
"""A moment, in any form that a log's times may take. A `datetime` is a `date`."""

EVERY_CATEGORY = "*"

_Call = TypeVar("_Call", bound=Callable[..., Any])


class Option(NamedTuple):
    """What the interfaces need to know of one field of `ListOptions`."""

    name: str
    type: Any
    default: Any
    help: str
    metavar: str | None = None
    """Stands for the value in --help. A choice shows its values without one."""
    bounds: tuple[float, float] | None = None
    """The lowest and highest number. For `SlotLimits`, of each count."""
    needs_candidates: bool = False
    """Whether `recommend` goes without it."""
    over_http: bool = True
    per_request: bool = False
    """Whether it differs from one request to the next, and so is read where it is used."""

    def takes(self, kind: Any) -> bool:
        """Whether the value is a `kind`, unless it is None."""
        return bool(self.type == kind or self.type == kind | None)

    @property
    def choices(self) -> tuple[str, ...]:
        """The words allowed, if the type is a `Literal`."""
        words = (word for part in get_args(self.type) for word in get_args(part) or [part])
        return tuple(word for word in words if isinstance(word, str))


def _option(default: Any, help: str, **facts: Any) -> Any:
    return field(default=default, metadata={"help": help, **facts})


# Only `Plan` is ever built, and generating methods here would slow every command's start.
@dataclass(frozen=True, init=False, eq=False, repr=False)
class ListOptions:
    """The keywords that `recommend`, `rerank` and `rerank_one` share."""

    n: int = _option(10, "Items in each list.", metavar="N", bounds=(1, MAX_N))
    _: KW_ONLY
    pinned: Pins | None = _option(
        None,
        "Ids of items that each list must hold. Each may have a rank, from 1, to stand at.",
        metavar="ITEM[=RANK]",
        per_request=True,
    )
    blocked: ItemIds | None = _option(
        None,
        "Ids of items that no list may hold, even if pinned.",
        metavar="ITEM",
        per_request=True,
    )
    above: Shown | None = _option(
        None,
        "Ids of the items already on the page, from the top, or a table such as earlier lists. "
        "They are not listed again, and count toward the limits.",
        metavar="ITEM",
        per_request=True,
    )
    context: Context | None = _option(
        None,
        "Where the lists will be shown: the values of the log's context columns.",
        metavar="COLUMN=VALUE",
        per_request=True,
    )
    at: Time | None = _option(
        None,
        "When the lists will be shown, written as the log's times are. By default, the latest "
        "time in the log or in the user's recent rows.",
        metavar="TIME",
        per_request=True,
    )
    exclude: Exclude | None = _option(
        None,
        "What to leave out. By default recommend leaves out clicked items, and rerank nothing.",
    )
    score_kind: ScoreKind = _option(
        "rank",
        "Whether the scores only give an order, or are non-negative expected values.",
        needs_candidates=True,
    )
    strength: float = _option(
        1.0,
        "How much of the estimated effect to act on. 0 keeps the ranker's list.",
        metavar="X",
        bounds=(0, 100),
    )
    max_shift: int | None = _option(
        None,
        "The most slots that a category may gain or lose. By default the method decides.",
        metavar="K",
        bounds=(0, MAX_N),
    )
    explore: float = _option(
        0.0,
        "Posterior standard deviations added to each interest, to learn sooner.",
        metavar="X",
        bounds=(0, 100),
    )
    min_slots: SlotLimits | None = _option(
        None,
        "The fewest slots for each category named, as far as the candidates allow.",
        metavar="CATEGORY=K",
        bounds=(0, MAX_N),
    )
    max_slots: SlotLimits | None = _option(
        None,
        'The most slots for each category named. A bare number, or the name "*", covers the rest.',
        metavar="CATEGORY=K",
        bounds=(0, MAX_N),
    )
    max_per: SlotLimits | None = _option(
        None,
        "The most slots for any one value of each facet named. A bare number covers the model's.",
        metavar="FACET=K",
        bounds=(1, MAX_N),
    )
    # Naming a policy imports code, and a policy need not be safe to share between threads.
    policy: "str | Policy | None" = _option(
        None,
        "A rule to re-rank by in place of the method: mmr, dpp, another name, or mypackage:Mine.",
        metavar="NAME",
        over_http=False,
    )
    policy_settings: dict[str, Any] | None = _option(
        None, "The settings of a policy given by name.", over_http=False
    )
    jitter: float = _option(
        0.0,
        "The share of lists in which a coin moves one slot. Log the jitter that comes back.",
        metavar="P",
        bounds=(0, 1),
    )
    seed: int | None = _option(
        None,
        "The seed of the jitter and of the policy. By default the model's.",
        metavar="N",
        bounds=(0, 2**63 - 1),
    )
    trial: float = _option(
        0.0,
        "The share of users to put in a trial. Log the column trial that comes back.",
        metavar="P",
        bounds=(0, 1),
    )
    arm: Arm | None = _option(
        None,
        "An arm of the trial to serve to everyone outside it. By default the one that a trial "
        "chose, or else the model.",
        metavar="ARM",
    )


OPTIONS = {x.name: Option(x.name, x.type, x.default, **x.metadata) for x in fields(ListOptions)}


def describes_options(call: _Call) -> _Call:
    """A decorator that adds the list options which `call` takes to the end of its docstring."""
    taken = call.__annotations__
    lines = [f"    {x.name}: {x.help}" for x in OPTIONS.values() if x.name in taken]
    call.__doc__ = "\n".join([cleandoc(call.__doc__ or ""), "", "List options:", *lines])
    return call
