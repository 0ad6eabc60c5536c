"""The public call, and what it returns."""

from functools import cached_property, partial
from html import escape
from os import PathLike
from typing import TYPE_CHECKING, Any

from upliftrec._native.threads import limit_threads
from upliftrec.data.files import FilePath, atomic
from upliftrec.data.forks import require_polars
from upliftrec.data.log import Log
from upliftrec.data.tables import Source, shown
from upliftrec.errors import InputError
from upliftrec.estimator import UpliftRec, load
from upliftrec.methods.verdict import Verdict
from upliftrec.model.explain import Explanation
from upliftrec.model.trial_plan import plan_trial
from upliftrec.progress import progress_bars
from upliftrec.ranking.options import Context
from upliftrec.ranking.plan import make_plan
from upliftrec.reporting import plots
from upliftrec.reporting.commands import Commands
from upliftrec.reporting.decision import Decision, decide
from upliftrec.reporting.facts import Facts, gather
from upliftrec.reporting.page import render
from upliftrec.spelling import respelled

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def report(
    model: UpliftRec | FilePath,
    *,
    log: Log | Source | None = None,
    candidates: Source | None = None,
    for_user: Any = None,
    n: int = 10,
    score_kind: str = "rank",
    context: Context | None = None,
    title: str = "UpliftRec report",
) -> "Report":
    """Answer whether to turn `model` on. The model alone is enough.

    Args:
        model: A fitted model, or its file.
        log: Impressions, ideally newer than the fit, to check the predictions on. For `mtef` and
            `adrf` it also gives the verdict.
        candidates: Your ranker's `user_id`, `item_id` and `score`, to compare with its lists in
            place of the model's own plain top n.
        for_user: A user whose lists to explain. Otherwise nothing is about any one user.
        n: Items in each list.
        score_kind: As for `rerank`.
        context: As for `rerank`.
    """
    require_polars()
    fitted = load(model) if isinstance(model, str | PathLike) else model
    if not isinstance(fitted, UpliftRec):
        raise InputError("report needs a fitted model, or the name of its file.")
    state, options = fitted.state, make_plan(n=n, score_kind=score_kind, context=context)
    commands = Commands(state.shared, options, model, candidates)
    with limit_threads(fitted.threads), progress_bars():
        if candidates is not None:
            candidates = state.shared.columns.open(candidates, "the candidates table")
        facts = gather(fitted, options, log, candidates, for_user)
        planner = partial(plan_trial, state, fitted.inventory, options, candidates)
        return Report(facts, decide(facts, commands, planner), title)


class Report:
    """One page that works offline. A notebook shows it, and each plot is a Matplotlib figure."""

    def __init__(self, facts: Facts, decision: Decision, title: str) -> None:
        self._facts, self._title = facts, title
        self.decision = decision
        """What to do next: its `kind`, `headline`, `reason`, `cautions` and `steps`."""

    @property
    def verdict(self) -> Verdict:
        """The predicted or measured gain that the decision rests on."""
        return self._facts.policy_value.verdict

    @cached_property
    def html(self) -> str:
        """The whole page."""
        return render(self._facts, self.decision, self._title)

    def save(self, path: FilePath) -> None:
        """Write the page as one file, atomically."""
        with atomic(path) as draft:
            draft.write_text(self.html, "utf-8", errors="replace")

    def __repr__(self) -> str:
        return str(self.decision)

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        style = "width:100%;height:48rem;border:0"
        return (
            f'<iframe sandbox title="Report" style="{style}" srcdoc="{escape(self.html)}"></iframe>'
        )

    def plot_gain(self) -> "Figure":
        """The measured and the predicted change, and the change by each fit of the curves."""
        if self.verdict.gain is None:
            reason = respelled(self.verdict.reason)
            raise InputError(f"There is no predicted gain to plot. {reason}")
        return plots.gain(self.verdict)

    def plot_trial(self) -> "Figure":
        """Each arm of the trial against the ranker."""
        if self.verdict.trial is None:
            raise InputError("This model has read no trial. Fit it on a log that holds one.")
        return plots.arms(self.verdict.trial)

    def plot_curve(self, category: str) -> "Figure":
        """One category's click rate by share, beside its plain average in the log."""
        facts = self._facts
        figure = plots.curve(facts.curve(self._group(category)), facts.words)
        return plots.standing_alone(figure, str(category))

    def plot_past(self, effect: str, series: str | None = None) -> "Figure":
        """A curve of "repeats", "boredom" or "age": the first, or the `series` of that name."""
        for curve in self._facts.past:
            if curve.effect == effect and series in (None, curve.series):
                return plots.standing_alone(plots.past(curve), f"{effect}: {curve.series}")
        known = ", ".join(repr((x.effect, x.series)) for x in self._facts.past)
        remedy = f"Use one of {known}." if known else "This log shows none."
        raise InputError(f"There is no such curve of {shown(effect)}. {remedy}")

    def plot_rates(self) -> "Figure":
        """The largest categories' plain click rates in the log."""
        return plots.rates(self._facts)

    def plot_exposure(self) -> "Figure":
        """The shares that change most, before and after."""
        return plots.exposure(self._facts)

    def plot_movement(self) -> "Figure":
        """How many items are replaced in a list."""
        return plots.movement(self._facts.policy_value.change)

    def plot_hidden(self) -> "Figure":
        """The hidden interests that lists hold, before and after."""
        return plots.hidden(self._facts)

    def plot_user(self) -> "Figure":
        """The shares in the history and both lists of `for_user`."""
        return plots.user(self._facts, self._user)

    def plot_user_curve(self, category: str) -> "Figure":
        """One category's curve for `for_user`."""
        figure = plots.curve(
            self._facts.user_curve(self._user, self._group(category)), self._facts.words
        )
        return plots.standing_alone(figure, str(category))

    def plot_calibration(self) -> "Figure":
        """Observed against predicted outcomes, on held-out rows."""
        if not self._facts.diagnosis.calibrations:
            raise InputError("The log is too small to hold rows out. Fit on a larger one.")
        return plots.calibration(self._facts)

    def plot_overlap(self) -> "Figure":
        """How much of the log lies at each share of the largest categories."""
        return plots.overlap(self._facts)

    @property
    def _user(self) -> Explanation:
        if self._facts.user is None:
            raise InputError("This report is about no one user. Make one with for_user.")
        return self._facts.user

    def _group(self, category: str) -> int:
        state = self._facts.state
        if str(category) not in state.shared.categories:
            known = ", ".join(map(shown, state.shared.categories[:20]))
            raise InputError(f"{shown(category)} is no category. Use one such as {known}.")
        return int(state.method.group[state.shared.categories.index(str(category))])
