"""The sentences of a `dose` model's verdict, and of its checks."""

from dataclasses import replace

from upliftrec.dose.clicks import ClickModel
from upliftrec.dose.evidence import JITTER
from upliftrec.dose.forecast import Forecast
from upliftrec.dose.notes import FINDINGS, doubled
from upliftrec.dose.regression import Estimate
from upliftrec.dose.state import Shared
from upliftrec.dose.terms.base import SEQUENTIAL, WITHIN
from upliftrec.methods.diagnosis import Finding
from upliftrec.methods.verdict import Verdict

_NEGLIGIBLE = 0.0005  # A lower bound below this prints as 0.0%, and is no promise of a gain.


def verdict(shared: Shared, forecast: Forecast, against: str, lacks_context: bool) -> Verdict:
    """`against` names the lists that would be replaced, such as "your ranker's top 10"."""
    model, gain = shared.clicks, forecast.gain
    spread = shared.validation.spread if shared.validation else 0.0
    moves = gain.high > gain.low
    if obstacle := _obstacle(shared, moves):
        return Verdict("not identifiable", obstacle, spread=spread)
    found = Verdict("no evidence", "", gain, forecast.checks, spread=spread)
    flat = "No effect of a category's share is established. " if not shared.acts else ""
    if shared.surfaces is not None and lacks_context:
        found = replace(found, try_context={shared.surfaces.name: shared.surfaces.most_affected})
        flat = (
            f"Effects differ by {shared.surfaces.name}, and lists that do not give it get only "
            "those that hold everywhere. Give `context=` for the rest. "
        )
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
    if model.page_weights:
        found.append(
            "It assumes that items did worse beside their like because of it, and not because of "
            "something unlogged that put them there."
        )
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
    within = doubled(model.estimates[WITHIN])
    text = f"Comparing each user with themselves, doubling a category's slots gives {within}."
    if SEQUENTIAL in model.estimates:
        text += f" Given only each user's past, it gives {doubled(model.estimates[SEQUENTIAL])}."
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
            return Finding(name, "remedied", FINDINGS["overruled"])
        return Finding(name, "passed", FINDINGS["confirmed"])
    thin = " There is too little jitter to tell." if JITTER in model.estimates else ""
    if "no mood" in model.findings:
        return Finding(name, "passed", FINDINGS["no mood"].format(click=click))
    if mood is not None and "mood" in model.findings:
        text = f"The {click}s cluster within a slate's categories ({mood.z:.1f} standard errors)."
        return Finding(
            name, "remedied", f"{text} That would fake a rise, so none is acted on.{thin}"
        )
    text = (
        "A weak mood would not show. It can hide fatigue or fake a rise, and no rise is acted on."
    )
    return Finding(name, "cannot be seen", text + thin)
