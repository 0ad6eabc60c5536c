"""What changes, in sentences: for all lists together, and for one user's."""

from typing import Any

import numpy as np

from upliftrec.data.arms import MOST_PERCENT
from upliftrec.model.explain import Explanation
from upliftrec.reporting.facts import Facts

_NOTABLE_SHARE, _NOTABLE_RATE = 0.005, 1.01
_MOST_NAMED = 2
_CAUSES = {
    "shares": "how a category does as it fills a list",
    "crowding": "the cost of lists that one category crowds",
    "missed interests": "interests that your ranker misses",
}


def causes(facts: Facts) -> str:
    """What the model acts on, as a sentence with a space before it, or nothing."""
    found = [_CAUSES[name] for name in facts.diagnosis.acts_on]
    if len(found) > 1:
        found = [", ".join(found[:-1]), found[-1]]
    return f" The model acts on {' and on '.join(found)}." if found else ""


def most_moved(facts: Facts, is_advised: bool) -> list[str]:
    """The categories that lose and gain most. Only advice calls them over- or under-shown."""
    before, after = facts.policy_value.change.share
    moved, found = after - before, []
    titles = ("Most over-shown", "Most under-shown") if is_advised else ("Loses most", "Gains most")
    for title, size in zip(titles, (-moved, moved), strict=True):
        groups = [x for x in np.argsort(-size)[:_MOST_NAMED] if size[x] >= _NOTABLE_SHARE]
        parts = [
            f"{facts.names[x]}, from {before[x]:.1%} of slots to {after[x]:.1%}" for x in groups
        ]
        found += [f"{title}: {'; then '.join(parts)}."] * bool(parts)
    return found or [f"No category's share of all slots moves by {100 * _NOTABLE_SHARE:g} points."]


def why(facts: Facts, user: Explanation) -> str:
    """Why this user's list differs from the baseline's."""
    if user.before["item_id"].equals(user.after["item_id"]):
        return "Their list stays as it is."
    if user.after["shares"].all():
        return "Their list keeps its items, and orders them by what each is expected to earn."
    rows = user.table.to_dicts()
    for row in rows:
        row["slots"] = row["share_before"] * len(user.before), row["share_after"] * len(user.after)
    rows.sort(key=lambda row: row["slots"][1] - row["slots"][0])
    loser, gainer = rows[0], rows[-1]
    if loser["slots"][0] - loser["slots"][1] < 0.25:
        return "Each category keeps its slots, but other items are expected to do better in them."
    return (
        f"{_moved(loser)}, because {_fell(facts, loser)}. {_moved(gainer)}{_rose(facts, gainer)}."
    )


def _moved(row: dict[str, Any]) -> str:
    before, after = (f"{round(x, 1):g}" for x in row["slots"])
    return f"{row['category']} goes from {before} slot{'s' * (before != '1')} to {after}"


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
    acts_on, trial = facts.diagnosis.acts_on, facts.policy_value.verdict.trial
    most = MOST_PERCENT.get(trial.served) if trial else None
    rates = _rates(facts, row)
    if (
        most
        and row["share_before"] > most / 100
        and (row["share_after"] >= most / 100 or not rates)
    ):
        return f"the trial found it best to give one category at most {most}% of a list"
    if rates:
        return f"its items do better when there are fewer of them: {rates}"
    if "crowding" in acts_on and row["slots"][0] > 2:
        return f"a list that one category crowds gets fewer {facts.words.outcome}, now or later"
    if "missed interests" in acts_on and facts.has_candidates:
        return "this user's history suggests that your ranker rates it too highly for them"
    if facts.diagnosis.within_users and not facts.has_candidates and not acts_on:
        return "the model keeps to shares that the log has tried, and favours what was rarely shown"
    return "other categories are expected to earn more with those slots"


def _rose(facts: Facts, row: dict[str, Any]) -> str:
    if rates := _rates(facts, row):
        return f", as its items do better together: {rates}"
    if "missed interests" not in facts.diagnosis.acts_on or not row["clicked"]:
        return ", as its items are the next best for them"
    clicked, seen = (f"{round(row[name], 1):,g}" for name in ("clicked", "seen"))
    return f", as they responded to {clicked} of the {seen} items of it that they were shown"
