"""What changes, in sentences: for all lists together, and for one user's."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from upliftrec.data.arms import MOST_PERCENT
from upliftrec.model.explain import Explanation
from upliftrec.reporting.facts import Facts

_NOTABLE_SHARE, _NOTABLE_SLOTS = 0.005, 0.25
_NOTABLE_RATE, _NOTABLE_PAST = 1.01, 1.02
_MOST_NAMED = 2
_PAST = ("repeats", "boredom", "age", "drift")
_CAUSES = {
    "shares": "a category's share of a list",
    "crowding": "lists that one category crowds",
    "missed interests": "interests that your ranker misses",
    "age": "the age of items",
    "drift": "items whose appeal has moved",
    "repeats": "items that a user has seen before",
    "boredom": "categories that a user has lately seen much of",
    "neighbours": "like items that lie close together",
    "facets": "items that share a creator, a brand or another facet",
}


def causes(facts: Facts) -> str:
    """What the model acts on, as a sentence with a space before it, or nothing."""
    found = [_CAUSES[name] for name in facts.acts_on]
    if len(found) > 1:
        found = [", for ".join(found[:-1]), found[-1]]
    return f" The change comes from allowing for {', and for '.join(found)}." if found else ""


def most_moved(facts: Facts, is_advised: bool) -> list[str]:
    """The categories that lose and gain most. Only advice calls them over- or under-shown."""
    before, after = facts.policy_value.change.share
    moved, found = after - before, []
    titles = ("Most over-shown", "Most under-shown") if is_advised else ("Loses most", "Gains most")
    for title, size in zip(titles, (-moved, moved), strict=True):
        groups = [x for x in np.argsort(-size)[:_MOST_NAMED] if size[x] >= _NOTABLE_SHARE]
        parts = [
            f"“{facts.names[x]}”, from {before[x]:.1%} of slots to {after[x]:.1%}" for x in groups
        ]
        found += [f"{title}: {'; then '.join(parts)}."] * bool(parts)
    return found or [f"No category's share of all slots moves by {100 * _NOTABLE_SHARE:g} points."]


def why(facts: Facts, user: Explanation) -> str:
    """Why this user's list differs from the baseline's."""
    if user.before["item_id"].equals(user.after["item_id"]):
        return "Their list stays as it is."
    if user.after["shares"].all():
        if "neighbours" in facts.acts_on:
            return "Their list keeps its items, and moves like ones apart."
        return "Their list keeps its items, and orders them by what each is expected to earn."
    found = [*_by_the_past(facts, user)]
    rows = user.table.to_dicts()
    for row in rows:
        row["slots"] = row["share_before"] * len(user.before), row["share_after"] * len(user.after)
    rows.sort(key=lambda row: row["slots"][1] - row["slots"][0])
    loser, gainer = rows[0], rows[-1]
    if loser["slots"][0] - loser["slots"][1] >= _NOTABLE_SLOTS:
        # Slots that the past has moved need no further cause.
        if cause := _fell(facts, loser) or ("" if found else _by_default(facts)):
            found += [
                f"{_moved(loser)}, because {cause}.",
                f"{_moved(gainer)}{_rose(facts, gainer)}.",
            ]
        else:
            found.append(f"So {_moved(loser)}, and {_moved(gainer)}.")
    return " ".join(found) or "Each category keeps its slots, but other items should do better."


def _by_the_past(facts: Facts, user: Explanation) -> Iterator[str]:
    """Each effect by which the items that come in beat those that leave, the strongest first."""
    left, came = (x.filter(~pl.col("shares")) for x in (user.before, user.after))
    effects = [
        x for x in _PAST if x in facts.acts_on and x in left.columns and len(left) and len(came)
    ]
    ratios = {x: came[x].to_numpy().mean() / left[x].to_numpy().mean() for x in effects}
    for effect in sorted(ratios, key=lambda x: -ratios[x]):
        if ratios[effect] < _NOTABLE_PAST:
            return
        edge = f"makes the items that come in worth {ratios[effect]:.3g} times those that leave"
        if effect == "repeats":
            seen = left[effect].to_numpy()[left[effect].to_numpy() < 1]
            yield (
                f"They have already seen {len(seen)} of the items that leave, which "
                f"makes those worth {1 - seen.mean():.0%} less."
            )
        elif effect == "boredom":
            category = left.sort(effect)["category"][0]
            yield (
                f"They have lately seen much of “{category}”. "
                f"With the cost to later visits, that {edge}."
            )
        elif effect == "age":
            yield f"Your ranker does not allow enough for an item's age, which {edge}."
        else:
            yield f"Items' appeal has moved since your ranker judged it, which {edge}."


def _moved(row: dict[str, Any]) -> str:
    before, after = (f"{round(x, 1):g}" for x in row["slots"])
    return f"“{row['category']}” goes from {before} slot{'s' * (before != '1')} to {after}"


def _rates(facts: Facts, row: dict[str, Any]) -> str:
    """How the category's items do better at their new share, or "" if they do not."""
    name, words = facts.state.shared.columns.rate, facts.words
    before, after = row[f"{name}_before"], row[f"{name}_after"]
    if not before or not after or after < _NOTABLE_RATE * before:
        return ""
    return (
        f"their expected {words.rate} rises from {before:{words.format}} to {after:{words.format}}"
    )


def _fell(facts: Facts, row: dict[str, Any]) -> str:
    acts_on, trial = facts.acts_on, facts.policy_value.verdict.trial
    most = MOST_PERCENT.get(trial.served) if trial else None
    rates = _rates(facts, row)
    if (
        most
        and row["share_before"] > most / 100
        and (row["share_after"] >= most / 100 or not rates)
    ):
        return f"the trial found it best to give one category at most {most}% of a list"
    if rates:
        return f"its items should do better when there are fewer of them: {rates}"
    if "crowding" in acts_on and row["slots"][0] > 2:
        return f"a list that one category crowds gets fewer {facts.words.outcome}, now or later"
    if "missed interests" in acts_on:
        return "this user's history suggests that your ranker rates it too highly for them"
    return ""


def _by_default(facts: Facts) -> str:
    if facts.diagnosis.within_users and not facts.has_candidates and not facts.acts_on:
        return "the model keeps to shares that the log has tried, and favours what was rarely shown"
    if {"neighbours", "facets"} & set(facts.acts_on):
        return "items are expected to earn more where fewer like them are near"
    return "other categories are expected to earn more with those slots"


def _rose(facts: Facts, row: dict[str, Any]) -> str:
    if rates := _rates(facts, row):
        return f", as its items should do better together: {rates}"
    if "missed interests" not in facts.acts_on or not row["clicked"]:
        return ", as its items are the next best for them"
    clicked, seen = (f"{round(row[name], 1):,g}" for name in ("clicked", "seen"))
    return f", as they responded to {clicked} of the {seen} items of it that they were shown"
