"""What the person who fitted a `dose` model should be told."""

import math

from upliftrec.data.impressions import Kind
from upliftrec.data.tables import shown
from upliftrec.dose.clicks import ClickModel
from upliftrec.dose.freshness import describe
from upliftrec.dose.memory import REPEATS
from upliftrec.dose.regression import Estimate
from upliftrec.dose.state import Shared
from upliftrec.dose.terms.facets import SLOTS, FacetSlots
from upliftrec.dose.terms.neighbours import Neighbours, by_place
from upliftrec.dose.terms.past import RecentClicks, RecentShare

_SOURCES = {
    "timestamps": "Rows that share a timestamp were taken as one slate.",
    "visits": "Each visit was taken as one slate, as nearly all have the same length.",
    "windows": (
        "Slates could not be recovered, so shares come from trailing windows of {window} rows, "
        "which understates effects. Log a slate_id to do better."
    ),
}
FINDINGS = {
    "not converged": "A fit did not converge, so what it found is not used.",
    "useless score": (
        "The log does not show that a higher score means more {click}s, or over a third of its "
        "rows have none, so the score is not used."
    ),
    "rise": (
        "Items seem to do better when their category has more slots. A visit's mood or a trend "
        "would look the same, so that rise is not acted on. A trial or jitter can settle it."
    ),
    "no mood": (
        "Up to some share, items do better when their category has more slots. The {click}s do not "
        "cluster as a mood would make them, so that rise is acted on."
    ),
    "fading": "The effect was weaker in the latest days, so only that much of it is acted on.",
    "confirmed": "Jitter confirms the curves.",
    "overruled": "Jitter disagrees with the rest of the log, so the curves come from it alone.",
    "missed interests": (
        "Users' earlier {click}s show interests that the logged score misses. `rerank` corrects "
        "for them, where the candidates' scores are on the log's scale."
    ),
}
_NEXT_STEP = (
    "To see what this would gain over your own ranker, make a report with `candidates=` from "
    "that ranker."
)
_OUTCOMES = {"click": "click", "reward": "reward", "rating": "like"}
"""What fills `{click}`."""


def of(shared: Shared, kind: Kind) -> tuple[str, ...]:
    model, surfaces, n_categories = shared.clicks, shared.surfaces, len(shared.group)
    found, source = [], model.slates.source
    if n_categories > model.n_categories:
        found.append(f"The {n_categories} categories were put in {model.n_categories} groups.")
    if source == "none":
        cause = "the log does not say which rows were served together"
        found.append(
            "No effect of a category's share can be measured, because "
            f"{'users chose what to rate' if kind == 'rating' else cause}. "
            "Curves are flat; interests still count."
        )
    elif source in _SOURCES:
        found.append(_SOURCES[source].format(window=model.slates.window))
    if surfaces is None:
        found += _found(model, kind, shared.catalog.facet_names)
    else:
        found.append(
            f"Effects differ by {surfaces.name}. Give each request its `context=`. Without it, "
            "each effect is acted on only as far as it holds everywhere."
        )
        for name, own in zip(surfaces.names, surfaces.models, strict=True):
            sentences = _found(own, kind, shared.catalog.facet_names)
            found.append(f"Where {surfaces.name} is {shown(name)}: {' '.join(sentences)}")
        found += [
            FINDINGS[x].format(click=_OUTCOMES[kind])
            for x in model.findings
            if x == "useless score"
        ]
    if any(x.remembers for x in shared.models):
        found.append("Pass the rows since the fit as `recent`, so that lists keep up.")
    found += describe.notes(shared.freshness, shared.missed)
    if any(x.acts for x in shared.models):
        found.append(_NEXT_STEP)
    elif not shared.acts:
        found.append("`rerank` returns your ranker's lists unchanged.")
    return tuple(found)


def _found(model: ClickModel, kind: Kind, facets: tuple[str, ...]) -> list[str]:
    rate = "reward" if kind == "reward" else "click rate"
    found = [] if model.slates.source == "none" else _effects(model, rate)
    found += _page(model, rate, facets) + _past(model, rate)
    return found + [
        FINDINGS[x].format(click=_OUTCOMES[kind]) for x in model.findings if x in FINDINGS
    ]


def _page(model: ClickModel, rate: str, facets: tuple[str, ...]) -> list[str]:
    found, weights = [], model.page_weights
    if Neighbours.name in weights:
        for kind, places in zip(
            ("category", *facets), by_place(weights[Neighbours.name]), strict=True
        ):
            if places.any():
                worst = int(places.argmin())
                where = f"{worst + 1} places" if worst else "just"
                found.append(
                    f"An item's {rate} changes by {math.expm1(places[worst]):+.0%} when one of the "
                    f"same {kind} lies {where} above it, so lists are spaced."
                )
    if model.page is not None and FacetSlots.name in model.page.estimates:
        curves = weights.get(FacetSlots.name, 0 * model.page.estimates[FacetSlots.name])
        for facet, curve in zip(facets, curves.reshape(-1, len(SLOTS)), strict=True):
            twice, often = (math.expm1(curve[slots - 1]) for slots in (2, 4))
            found.append(
                f"Users tire of one {facet}: an item's {rate} changes by {twice:+.0%} if its "
                f"{facet} has two slots, and by {often:+.0%} with four."
                if curve.any()
                else f"No effect of several slots for one {facet} was established."
            )
    return found


def _effects(model: ClickModel, rate: str) -> list[str]:
    found, best = [], next(iter(model.curves.estimates))
    size = ""
    if best in model.estimates:
        change = doubled(model.estimates[best])
        size = f" Doubling a category's slots changes its items' {rate} by {change}."
    if not model.curves.segments.any():
        flat = " on its own items was established" if model.crowds else " was established"
        found.append(f"No effect of a category's share{flat}, so curves are flat.{size}")
    elif "fatigue" in model.findings:
        found.append(f"Users tire of a category as it fills more of a list.{size}")
    if model.share.out_of and model.curves.segments.any():
        found.append("In lists of other lengths, the effect follows the slots and not the share.")
    if model.totals is not None:
        now, later = (-math.expm1(x.min()) for x in (model.totals.crowding, model.totals.later[0]))
        if now:
            found.append(f"A list that one category crowds loses up to {now:.0%} as a whole.")
        if later:
            found.append(f"Crowded lists cost the same user's later lists up to {later:.0%}.")
    return found


def _past(model: ClickModel, rate: str) -> list[str]:
    weights, found = model.memory.weights if model.memory else {}, []
    for name, done in zip(REPEATS, ("passed over", "clicked"), strict=True):
        if name in weights:
            once, often = (math.expm1(weights[name][k]) for k in (1, 5))
            use = " Predictions use that rise, but lists do not." if max(once, often) > 0 else ""
            found.append(
                f"An item's {rate} changes by {once:+.0%} once a user has {done} it, and by "
                f"{often:+.0%} after five times.{use}"
            )
    if model.memory is not None and model.memory.bores:
        clock, causes = model.memory.clock, []
        if RecentShare.name in weights:
            slope = weights[RecentShare.name][:-1] @ model.support.usual_share * clock.fill
            causes.append(f"{math.expm1(slope / 10):+.0%} for each tenth of their latest lists")
        if RecentClicks.name in weights:
            causes.append(f"{2 ** weights[RecentClicks.name][0] - 1:+.0%} just after a click in it")
        hours = clock.half_life / 3600
        span = f"{hours / 24:.1f} days" if hours > 48 else f"{hours:.2g} hours"
        span = f"{clock.half_life:.1f} slates" if clock.latest is None else span
        found.append(
            f"Users get bored of a category: its {rate} changes by {', and '.join(causes)}. "
            f"Half of that is forgotten in {span}."
        )
    return found


def doubled(slope: Estimate) -> str:
    value, low, high = (2 ** min(slope.value + z * slope.error, 10) - 1 for z in (0, -1.96, 1.96))
    return f"{value:+.1%} on average (95% interval {low:+.1%} to {high:+.1%})"
