"""The options of the commands that make lists."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from upliftrec.cli.config import component, read_settings
from upliftrec.cli.console import check_table_output
from upliftrec.cli.options import Config, Seed, Set, option_group
from upliftrec.errors import InputError


def _option(kind: Any, metavar: str, help: str) -> Any:
    return Annotated[kind | None, Option(metavar=metavar, help=help, show_default=False)]


SERVING_OPTIONS = {
    "n": Annotated[
        int | None, Option("-n", metavar="N", help="Items in each list.  [default: 10]")
    ],
    "items": _option(Path, "FILE", "Today's catalogue: adds new items and retires absent ones."),
    "recent": _option(Path, "FILE", "Impressions since the fit, to personalise without a refit."),
    "exclude": _option(
        str, "clicked|seen|none", "What to leave out. `recommend` leaves out clicked items."
    ),
    "strength": _option(float, "X", "How much of the effect to act on. 0 changes nothing."),
    "max_shift": _option(int, "K", "The most slots that a category may gain or lose."),
    "explore": _option(float, "X", "Standard deviations added to each interest, to learn sooner."),
    "min_slots": _option(list[str], "CATEGORY=K", "The fewest slots for a category. Repeatable."),
    "max_slots": _option(
        list[str], "CATEGORY=K", "The most slots for a category, or K alone for all. Repeatable."
    ),
    "pin": _option(list[str], "ITEM", "An item that lists must hold. Repeatable."),
    "policy": _option(
        str,
        "NAME",
        "Re-rank by mmr, dpp or another rule, or mypackage:Mine. "
        "Its settings are --set policy.KEY=VALUE.",
    ),
    "jitter": _option(float, "P", "The share of lists in which a logged coin moves one slot."),
    "seed": Seed,
    "config": Config,
    "set": Set,
}
_CONFIGURABLE = (
    *("n", "exclude", "strength", "max_shift", "explore", "min_slots", "max_slots", "pinned"),
    *("jitter", "seed", "score_kind"),
)

serving_options = option_group("serving", SERVING_OPTIONS)
"""Adds -n, --strength and the rest. The command takes `serving`, for `serving_keywords`."""


def serving_keywords(
    serving: dict[str, Any], out: Path | None, *inputs: Path | None
) -> dict[str, Any]:
    """The keywords of `recommend` and `rerank`. Refuses an `out` that names any input."""
    given = {key: value for key, value in serving.items() if value != []}
    check_table_output(out, *inputs, *map(given.get, ("items", "recent", "config")))
    keywords = read_settings(given.pop("config", None), given.pop("set", None))
    policy, policy_settings = component(keywords, "policy", given.pop("policy", None))
    if unknown := keywords.keys() - _CONFIGURABLE:
        raise InputError(
            f"There is no setting '{min(unknown)}' for making lists. "
            f"The settings here are: {', '.join(_CONFIGURABLE)}, policy."
        )
    if "pin" in given:
        given["pinned"] = given.pop("pin")
    for key in ("min_slots", "max_slots"):
        if key in given:
            given[key] = _slots(key, given[key])
    return keywords | given | {"policy": policy, "policy_settings": policy_settings}


def _slots(key: str, assignments: list[str]) -> dict[str, int]:
    slots = {}
    for assignment in assignments:
        category, equals, count = assignment.rpartition("=")
        if not count.strip().isdecimal():
            raise InputError(f"--{key.replace('_', '-')} {assignment}: write it as CATEGORY=K.")
        slots[category.strip() if equals else "*"] = int(count)
    return slots
