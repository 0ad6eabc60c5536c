"""What to do next, in words and as a command."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from upliftrec.methods.trial import Trial, TrialPlan
from upliftrec.methods.verdict import SMALL_LIFT, Verdict
from upliftrec.reporting import changes, checks
from upliftrec.reporting.commands import Commands
from upliftrec.reporting.facts import Facts
from upliftrec.spelling import respelled, spelled

_JITTER, _LARGEST_LIFT = 0.3, 10.0
_UNPROVEN_RISE = (
    " The log hints that some categories do better with more slots, but cannot establish it. "
    "`upliftrec trial` says what it would take to find out."
)


class Step(NamedTuple):
    text: str
    command: str


@dataclass(frozen=True)
class Decision:
    """What a report says to do next. It prints as `upliftrec report` does."""

    kind: Literal["serve", "trial", "log first", "leave off"]
    """Only a gain that a trial measured gives "serve"."""
    headline: str
    """The decision in a few words."""
    reason: str
    """The figures behind it."""
    steps: tuple[Step, ...]
    """What to do, each with its `text` and its `command`."""
    cautions: tuple[str, ...] = ()
    """What to know before you act on it."""
    plan: TrialPlan | None = None
    """That of the trial which is prescribed."""

    def __str__(self) -> str:
        lines = [f"{self.headline}. {self.reason}", *(f"Caution: {x}" for x in self.cautions)]
        for step, word in zip(self.steps, ("Next", "Then"), strict=False):
            lines += [f"{word}: {step.text}", f"  {step.command}"]
        return "\n".join(lines)


Planner = Callable[[float | None], TrialPlan]
"""Plans a trial for a gain of the given size, or by default."""


def decide(facts: Facts, commands: Commands, planner: Planner) -> Decision:
    verdict = facts.policy_value.verdict
    if verdict.trial is not None:
        found = _after_trial(verdict.trial, facts, commands, planner)
    elif verdict.kind == "not identifiable":
        found = _log_first(verdict.reason, facts, commands)
    elif verdict.try_context and verdict.kind != "gain":
        text = "Make this report again for one surface, or give the candidates that column."
        steps = (Step(text, commands.report(verdict.try_context)),)
        found = Decision("log first", "Say where the lists are shown first", verdict.reason, steps)
    else:
        found = _from_prediction(verdict, facts, commands, planner)
    cautions = (*checks.cautions(facts), *found.cautions)
    return replace(found, reason=respelled(found.reason), cautions=tuple(map(respelled, cautions)))


def _after_trial(trial: Trial, facts: Facts, commands: Commands, planner: Planner) -> Decision:
    end = "" if trial.kept else "End the trial. "
    if trial.outcome == "gain":
        verb = "" if facts.has_candidates else " If the trial used `recommend`, keep to that."
        steps = (
            _serving(
                f"{end}Serve everyone: the model now makes that arm's lists.{verb}",
                facts,
                commands,
                True,
            ),
            Step("Keep this result in later fits, whose logs hold no trial.", commands.fit(True)),
        )
        reason = f"{trial.finding} That was the best of {len(trial.arms)} arms."
        return Decision("serve", "Serve it", reason, steps)
    reason = f"{trial.finding} No arm clearly beat the ranker."
    if trial.outcome == "undecided" and facts.moves and trial.gain.high > SMALL_LIFT:
        plan = planner(None)
        if (plan.users or 0) > trial.users and plan.enough:
            return _trial(f"{reason} That trial was too small to tell.", plan, facts, commands)
    text = f"{end}Keep your ranker's lists."
    return _leave_off(reason, Step(text, commands.lists(True, strength=0)))


def _from_prediction(
    verdict: Verdict, facts: Facts, commands: Commands, planner: Planner
) -> Decision:
    gain, reason = verdict.gain, verdict.reason
    again = Step("Keep today's lists. Look again when the log has grown.", commands.fit())
    if gain is None or not facts.moves or (verdict.kind != "gain" and gain.value < SMALL_LIFT):
        return _leave_off(reason + _UNPROVEN_RISE * facts.diagnosis.suggests_a_rise, again)
    plan = planner(min(gain.value, _LARGEST_LIFT))
    if plan.users is None:
        headline, text = "Log user ids first", "A trial keeps each user in one arm, by their id."
        if facts.state.shared.log is None:
            headline, text = "Fit it again first", "A model from version 0.1 cannot size a trial."
        return Decision("log first", headline, reason, (Step(text, commands.fit()),))
    if not plan.enough and not (plan.detectable or gain.high) < gain.high:
        if verdict.kind != "gain":
            return _leave_off(f"{reason} The log has too few users for a trial to tell.", again)
        reason += f" A trial would need about {plan.users:,} users, and the log has too few."
        if smaller := _ab_test(reason, facts, commands):
            return smaller
        if verdict.users_needed:
            reason += f" Even an A/B test of the model alone needs {verdict.users_needed:,}."
        return Decision("log first", "Log more users first", reason, (again,))
    reason += f"{changes.causes(facts)} Only a trial can confirm a gain."
    return _trial(reason, plan, facts, commands)


def _serving(text: str, facts: Facts, commands: Commands, rerank: bool, **options: object) -> Step:
    """A model that remembers would serve the same list every day, unless told of the last ones."""
    if {"repeats", "boredom"} & set(facts.acts_on):
        text += " Keep the rows since the fit in recent.csv."
        options["recent"] = "recent.csv"
    return Step(text, commands.lists(rerank, **options))


def _leave_off(reason: str, step: Step) -> Decision:
    return Decision("leave off", "Leave it off", reason, (step,))


def _ab_test(reason: str, facts: Facts, commands: Commands) -> Decision | None:
    """Two arms need far fewer users than a trial's ladder. None if even they need too many."""
    users, periods = facts.policy_value.verdict.users_needed, facts.state.shared.traffic
    days = facts.referee.test_days if facts.referee else None
    if not users or all(x.users < users for x in periods if not days or x.days == days):
        return None
    serve = (
        "Give these lists to a random half of the users, and today's to the rest. "
        "Log `new` or `control` in a column `arm`."
    )
    steps = (
        _serving(serve, facts, commands, facts.has_candidates),
        Step("When the test ends, read it from a log of its days.", commands.experiment()),
    )
    headline = f"Run an A/B test on {users:,} users for {_period(days)}"
    return Decision("trial", headline, f"{reason} A test of the model alone needs fewer.", steps)


def _period(days: int | None) -> str:
    return "as long as the log covers" if days is None else f"{days} day{'s' * (days != 1)}"


def _trial(reason: str, plan: TrialPlan, facts: Facts, commands: Commands) -> Decision:
    who = f"{plan.users:,} users" if plan.enough else "all your users"
    others = " Everyone else keeps today's lists." * (plan.share < 1)
    steps = (
        _serving(
            f"Serve these lists, and log their `trial` column with each row.{others}",
            facts,
            commands,
            facts.has_candidates,
            trial=plan.share,
            strength=0,
        ),
        Step("When the trial ends, fit on a log that includes it.", commands.fit()),
    )
    cautions: tuple[str, ...] = ()
    if not plan.enough:
        cautions = (
            f"A gain of {plan.lift:.1%} takes about {plan.users:,} users to find, which is more "
            f"than the log has. This trial may miss a gain below {plan.detectable:.0%}.",
        )
    return Decision(
        "trial", f"Run a trial on {who} for {_period(plan.days)}", reason, steps, cautions, plan
    )


def _log_first(reason: str, facts: Facts, commands: Commands) -> Decision:
    referee, refit = facts.referee, commands.fit()
    if referee is None:
        text = (
            f"Make this report again with {spelled('log')}, the log that the model was fitted on."
        )
        headline, steps = "Add the log first", [Step(text, commands.report())]
    elif facts.state.shared.columns.kind == "rating":
        text = "Log each list that you serve, with what was clicked, and fit on that."
        headline, steps = (
            "Log the lists that you serve first",
            [Step(text, commands.fit(rating=False))],
        )
    elif not referee.has_dose:
        text = "Give all rows of one request the same `slate_id`, and fit again."
        headline, steps = "Log an id for each list first", [Step(text, refit)]
    elif len(facts.names) == 1:
        text = "All items are in one category. Give them categories that users can tell apart."
        headline, steps = "Log items' categories first", [Step(text, refit)]
    elif referee.lacks_empty_lists and facts.moves:
        text = f"Keep the lists that got no {facts.words.one} in the log too, and fit again."
        headline, steps = "Log every list first", [Step(text, refit)]
    else:
        text = "Let a coin move one slot in some of your ranker's lists. Log the `jitter` column."
        vary = Step(text, commands.lists(True, strength=0, jitter=_JITTER))
        headline, steps = "Log more varied lists first", [vary, Step("Fit again.", refit)]
    return Decision("log first", headline, reason, tuple(steps))
