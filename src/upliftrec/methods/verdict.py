"""Whether acting on a model is expected to pay."""

from dataclasses import dataclass, field
from typing import Literal

from upliftrec.stats.lift import Lift, users_needed

SMALL_LIFT = 0.01
"""What an A/B test is sized for when no larger gain is predicted."""


@dataclass(frozen=True)
class Verdict:
    kind: Literal["gain", "no evidence", "not identifiable"]
    reason: str
    gain: Lift | None = None
    """The predicted change per list, where the log allows a prediction."""
    checks: dict[str, Lift] = field(default_factory=dict)
    """The same change, by each fit's curves: "sequential", "within users", "jitter" and so on."""
    assumptions: tuple[str, ...] = ()
    spread: float = 0.0
    """How much users' rates vary over a test, as `stats.lift.user_spread`. 0 where unknown."""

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
