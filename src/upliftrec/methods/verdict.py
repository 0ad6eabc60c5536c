"""Whether acting on a model is expected to pay, or was measured to."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

from upliftrec.methods.trial import Trial
from upliftrec.stats.lift import Lift, users_needed

SMALL_LIFT = 0.01
"""What an A/B test is sized for when no larger gain is predicted."""


@dataclass(frozen=True)
class Verdict:
    """Whether the model's lists are predicted to gain, or were measured to."""

    kind: Literal["measured", "gain", "no evidence", "not identifiable"]
    """It is "gain" if the predicted interval lies above 0, and "measured" after any trial."""
    reason: str
    """The same in sentences."""
    gain: Lift | None = None
    """The change that a trial measured per user, or else the one predicted per list, if any."""
    checks: dict[str, Lift] = field(default_factory=dict)
    """The same change, by each fit's curves: "sequential", "within users", "jitter" and so on."""
    assumptions: tuple[str, ...] = ()
    """What the prediction rests on and the log cannot check."""
    spread: float = 0.0
    """How much users' rates vary over a test, as `stats.lift.user_spread`. 0 where unknown."""
    trial: Trial | None = None
    """What stands behind the kind "measured"."""
    forecast: "Verdict | None" = None
    """Beside a trial, the verdict that the log alone gives on the same arm."""
    try_context: dict[str, str] | None = None
    """If effects differ by a context that these lists lack: the one where they are largest."""

    @property
    def predicted(self) -> Lift | None:
        """The change per list that the log alone predicts, with or without a trial."""
        return self.gain if self.forecast is None else self.forecast.gain

    def measured_by(self, trial: Trial) -> Self:
        """The verdict of a trial, given this prediction for the arm that it reports."""
        predicted = "The log allows no prediction."
        if self.gain is not None:
            predicted = f"The log predicts {self.gain} per list."
        reason = " ".join([trial.summary, predicted, *trial.cautions])
        return replace(
            self, kind="measured", reason=reason, gain=trial.gain, trial=trial, forecast=self
        )

    @property
    def test_lift(self) -> float:
        """The lift that `users_needed` is for."""
        return self.gain.value if self.gain and self.kind == "gain" else SMALL_LIFT

    @property
    def users_needed(self) -> int | None:
        """Both arms of an A/B test together, for 80% power at the 5% level."""
        return users_needed(self.spread, self.test_lift)

    def __str__(self) -> str:
        parts = [f"Verdict: {self.kind}.", self.reason]
        if self.kind == "gain":
            if self.assumptions:
                parts.append("It rests on assumptions, which `upliftrec report` lists.")
            if self.users_needed:
                parts.append(f"An A/B test needs about {self.users_needed:,} users.")
        return " ".join(parts)


BETWEEN_USERS = Verdict(
    "not identifiable",
    "The paper's methods compare different users, so their curves cannot predict a gain. "
    "`upliftrec report --log` judges their lists by comparing each user with themselves.",
)
