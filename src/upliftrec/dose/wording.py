"""Every sentence about a `dose` model: its notes, its verdict and its checks."""

import math
from dataclasses import replace

from upliftrec.data.impressions import Kind
from upliftrec.dose.clicks import ClickModel
from upliftrec.dose.evidence import JITTER
from upliftrec.dose.forecast import Forecast
from upliftrec.dose.memory import REPEATS
from upliftrec.dose.regression import Estimate
from upliftrec.dose.state import Shared
from upliftrec.dose.terms.base import SEQUENTIAL, WITHIN
from upliftrec.dose.terms.past import RecentClicks, RecentShare
from upliftrec.methods.diagnosis import Finding
from upliftrec.methods.verdict import Verdict

_SOURCES = {
    "timestamps": "Rows that share a timestamp were taken as one slate.",
    "visits": "Each visit was taken as one slate, as nearly all have the same length.",
    "windows": (
        "Slates could not be recovered, so shares come from trailing windows of {window} rows, "
        "which understates effects. Log a slate_id to do better."
    ),
}
_FINDINGS = {
    "not converged": "A fit did not converge, so what it found is not used.",
    "useless score": (
        "The log does not show that a higher score means more {click}s, so the score is not used."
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
_NEGLIGIBLE = 0.0005  # A lower bound below this prints as 0.0%, and is no promise of a gain.
_OUTCOMES = {"click": "click", "reward": "reward", "rating": "like"}
"""What fills `{click}`."""


def notes(model: ClickModel, kind: Kind, n_categories: int) -> tuple[str, ...]:
    """What the person who fitted it should be told."""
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
    else:
        if source in _SOURCES:
            found.append(_SOURCES[source].format(window=model.slates.window))
        found += _effects(model, "reward" if kind == "reward" else "click rate")
    found += _past(model, "reward" if kind == "reward" else "click rate")
    found += [_FINDINGS[x].format(click=_OUTCOMES[kind]) for x in model.findings if x in _FINDINGS]
    found.append(_NEXT_STEP if model.acts else "`rerank` returns your ranker's lists unchanged.")
    return tuple(found)


def _effects(model: ClickModel, rate: str) -> list[str]:
    found, best = [], next(iter(model.curves.estimates))
    size = ""
    if best in model.estimates:
        change = _doubled(model.estimates[best])
        size = f" Doubling a category's slots changes its items' {rate} by {change}."
    if not model.curves.segments.any():
        flat = " on its own items was established" if model.crowds else " was established"
        found.append(f"No effect of a category's share{flat}, so curves are flat.{size}")
    elif "fatigue" in model.findings:
        found.append(f"Users tire of a category as it fills more of a list.{size}")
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
    if model.remembers:
        found.append("Pass the rows since the fit as `recent`, so that lists keep up.")
    return found


def _doubled(slope: Estimate) -> str:
    value, low, high = (2 ** min(slope.value + z * slope.error, 10) - 1 for z in (0, -1.96, 1.96))
    return f"{value:+.1%} on average (95% interval {low:+.1%} to {high:+.1%})"


def verdict(shared: Shared, forecast: Forecast, against: str) -> Verdict:
    """`against` names the lists that would be replaced, such as "your ranker's top 10"."""
    model, gain = shared.clicks, forecast.gain
    spread = shared.validation.spread if shared.validation else 0.0
    moves = gain.high > gain.low
    if obstacle := _obstacle(shared, moves):
        return Verdict("not identifiable", obstacle, spread=spread)
    found = Verdict("no evidence", "", gain, forecast.checks, spread=spread)
    flat = "No effect of a category's share is established. " if not shared.acts else ""
    if not moves:
        return replace(found, reason=f"{flat}No list would differ from {against}.")
    found = replace(found, assumptions=_assumptions(model, forecast))
    outcome = "Clicks are" if shared.response.bounded else "The reward is"
    predicted = f"{flat}{outcome} predicted to change by {gain} against {against}"
    if gain.high < 0:
        return replace(found, reason=f"{predicted}, which is a loss. `strength=0` avoids it.")
    if gain.low < _NEGLIGIBLE:
        return replace(found, reason=f"{predicted}, which cannot be told from no gain.")
    return replace(found, kind="gain", reason=f"{predicted}.")


def _outcome(shared: Shared) -> str:
    return "click" if shared.response.bounded else "reward"


def _obstacle(shared: Shared, moves: bool) -> str:
    """Why this log cannot give the size of a change, if it cannot."""
    model, click = shared.clicks, _outcome(shared)
    if moves and model.totals is not None and model.totals.clicked_only:
        return (
            f"The log holds only slates with a {click}. It shows which items win one, but not how "
            "many more slates would get one. Log every slate."
        )
    if moves and shared.acts:
        return ""
    if shared.weights.rating_centre:
        return (
            "Users chose what to rate, so the log does not show what they were offered, and no "
            "effect of a list can be measured. Log every item served, clicked or not."
        )
    if model.slates.source == "none":
        times = "Its times are too far apart" if shared.weights.latest else "It has no times"
        return (
            f"The log does not say which items were served together. {times} to tell, so no share "
            "can be measured. Log a slate_id that all rows of one request share."
        )
    if (model.support.highest <= model.support.lowest).all():
        return (
            "No category was served at two different shares often enough to compare them. "
            "Log more, or vary the shares with `jitter=`."
        )
    return ""


def is_randomised(model: ClickModel) -> bool:
    return not {"confirmed", "overruled"}.isdisjoint(model.findings)


def _assumptions(model: ClickModel, forecast: Forecast) -> tuple[str, ...]:
    found = []
    if not is_randomised(model) and not model.is_flat:
        found.append(
            "It assumes that nothing unlogged, such as a visit's mood or its surface, gave a "
            "category more slots just when it did worse. Only jitter or a trial rules that out."
        )
        if model.ranker is None:
            found.append(
                "It assumes that filling each category best first explains no more of the fatigue "
                "than the estimate allows for. Logging the ranker's score removes this assumption."
            )
        if model.slates.source == "windows":
            found.append("It assumes that runs of consecutive rows stand in for what was shown.")
    if model.totals is not None and model.totals.later.any():
        found.append(
            "It assumes that less crowded lists go on helping the same user's later lists. The "
            "log cannot show how much of that lasts, so the interval runs from none of it to all."
        )
    if model.remembers:
        found.append(
            "It assumes that every request passes the rows since the fit as `recent`. The figure "
            "is for the next visit, and a small pool of candidates runs out of fresh items later."
        )
    if forecast.unsupported > 0.05 and not model.is_flat:
        found.append(
            "It assumes that the curves carry on smoothly where the log is thin. "
            f"{forecast.unsupported:.0%} of the slots lie at larger shares than it supports."
        )
    if forecast.borrowed > 0.05:
        cause = (
            "The log does not show what your ranker's scores are worth"
            if model.ranker is None
            else f"For {forecast.borrowed:.0%} of users the scores are not on the log's scale"
        )
        found.append(
            "It assumes that lower candidates are worth about what this model makes of them. "
            f'{cause}. If they are expected values, `score_kind="value"` removes this assumption.'
        )
    return tuple(found)


def checks(shared: Shared) -> tuple[Finding, ...]:
    """Each way in which a log can fake an effect. Empty where no effect could be measured."""
    model, click = shared.clicks, _outcome(shared)
    if model.is_old and model.slates.source != "none":
        text = "The model comes from version 0.1, which made other checks. Fit it again for these."
        return (Finding("Did a trend, a mood or the ranker fake an effect?", "caution", text),)
    if "reaction" not in model.estimates:
        return ()
    return _agreement(model), _reaction(model, click), _best_first(model), _mood(model, click)


def _agreement(model: ClickModel) -> Finding:
    name = "Does the ranker know interests that the log does not show?"
    if WITHIN not in model.estimates:
        text = (
            "Too few users come back to compare each with themselves. That can only hide fatigue."
        )
        return Finding(name, "not run", text)
    within = _doubled(model.estimates[WITHIN])
    text = f"Comparing each user with themselves, doubling a category's slots gives {within}."
    if SEQUENTIAL in model.estimates:
        text += f" Given only each user's past, it gives {_doubled(model.estimates[SEQUENTIAL])}."
    if "private knowledge" in model.findings:
        return Finding(name, "remedied", f"{text} They differ, so the first sets the curves.")
    return Finding(name, "passed", f"{text} Fatigue is acted on only if both find it.")


def _reaction(model: ClickModel, click: str) -> Finding:
    name = f"Does the ranker react to {click}s, or do interests drift?"
    if not model.estimates["reaction"].value:
        return Finding(name, "not run", "No user has the three visits that this check needs.")
    sign = f"({abs(model.estimates['reaction'].z):.1f} standard errors)"
    if "reaction" in model.findings:
        text = f"A user's later shares predict their {click}s now {sign}."
        return Finding(name, "remedied", f"{text} The more cautious fit sets the curves.")
    text = f"A user's later shares do not predict their {click}s now {sign}."
    return Finding(name, "passed", text)


def _best_first(model: ClickModel) -> Finding:
    name = "Is each category filled best first?"
    if model.ranker is not None:
        return Finding(name, "remedied", "The estimate is adjusted for the ranker's logged score.")
    faked = model.estimates.get("selection", Estimate(0.0, 1.0)).value
    text = (
        "Without the ranker's score there is no direct check. Going by how the items' appeal and "
        f"position change with the share, {1 - 2**faked:.0%} of fatigue for each doubling is not "
        "acted on. Log the score to rule it out."
    )
    return Finding(name, "cannot be seen", text)


def _mood(model: ClickModel, click: str) -> Finding:
    name = f"Does a visit's mood drive both shares and {click}s?"
    mood = model.estimates.get("mood")
    if is_randomised(model):
        if "overruled" in model.findings:
            return Finding(name, "remedied", _FINDINGS["overruled"])
        return Finding(name, "passed", _FINDINGS["confirmed"])
    thin = " There is too little jitter to tell." if JITTER in model.estimates else ""
    if "no mood" in model.findings:
        return Finding(name, "passed", _FINDINGS["no mood"].format(click=click))
    if mood is not None and "mood" in model.findings:
        text = f"The {click}s cluster within a slate's categories ({mood.z:.1f} standard errors)."
        return Finding(
            name, "remedied", f"{text} That would fake a rise, so none is acted on.{thin}"
        )
    text = (
        "A weak mood would not show. It can hide fatigue or fake a rise, and no rise is acted on."
    )
    return Finding(name, "cannot be seen", text + thin)
