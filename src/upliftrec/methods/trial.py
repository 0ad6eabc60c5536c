"""What a trial measured, and what one would take."""

import math
from dataclasses import astuple, dataclass
from typing import Literal

import polars as pl

from upliftrec.data.arms import MODEL, RANKER, Arm, described
from upliftrec.errors import require
from upliftrec.spelling import spelled
from upliftrec.stats.lift import Lift

DAY = 86_400


@dataclass(frozen=True)
class ArmResult:
    name: Arm
    users: int
    mean: float
    """Clicks, or reward, for each user over the whole trial."""
    lift: Lift | None
    """Against the ranker, with an interval that holds for this arm taken alone."""

    def check(self) -> None:
        require(self.users > 0 and 0 <= self.mean < math.inf, "a trial's arm")
        require((self.lift is None) == (self.name == RANKER), "a trial's arm")


@dataclass(frozen=True)
class Trial:
    """What a trial measured, and the arm that the model serves because of it."""

    arms: tuple[ArmResult, ...]
    """In the order of the ladder, the ranker first."""
    outcome: Literal["gain", "loss", "undecided"]
    """Whether the best arm beat the ranker, or else the model lost to it, or neither."""
    best: Arm
    """The arm that did best against the ranker."""
    best_gain: Lift
    """Allowing for the luck that made this arm the best."""
    rows: int
    start: float | None
    end: float | None
    """The first and last time of its rows, in seconds."""
    unit: str = "clicks"
    """What was counted."""
    cautions: tuple[str, ...] = ()
    kept: bool = False
    """Whether it comes from an earlier model, and not from this one's log."""

    @property
    def served(self) -> Arm:
        """The arm that the model serves by default."""
        if self.outcome == "gain":
            return self.best
        return RANKER if self.outcome == "loss" else MODEL

    @property
    def measured(self) -> Arm:
        """The arm that `gain` is of."""
        if self.outcome == "gain" or all(x.name != MODEL for x in self.arms):
            return self.best
        return MODEL

    @property
    def gain(self) -> Lift:
        """The change per user against the ranker: of the winner, or else of the model's arm."""
        own = next((x.lift for x in self.arms if x.name == MODEL), None)
        return self.best_gain if self.outcome == "gain" or own is None else own

    @property
    def users(self) -> int:
        """In all arms together."""
        return sum(x.users for x in self.arms)

    @property
    def days(self) -> float | None:
        return None if self.start is None or self.end is None else (self.end - self.start) / DAY

    @property
    def table(self) -> pl.DataFrame:
        """A row for each arm: `users`, `per_user`, `lift`, `low`, `high` and `served`."""
        rows = [
            (x.name, x.users, x.mean, *(astuple(x.lift) if x.lift else [None] * 3))
            for x in self.arms
        ]
        names = ["arm", "users", "per_user", "lift", "low", "high"]
        return pl.DataFrame(rows, names, orient="row").with_columns(
            served=pl.col("arm") == self.served
        )

    @property
    def finding(self) -> str:
        return (
            f"In {'an earlier' if self.kept else 'a'} trial of {self.users:,} users, "
            f"{described(self.measured)} changed {self.unit} per user by {self.gain} "
            "against the ranker."
        )

    @property
    def summary(self) -> str:
        """The finding, and what is served because of it."""
        found = self.finding
        if self.outcome == "gain":
            return f"{found} That arm, '{self.best}', did best and is now served."
        if self.outcome == "loss":
            return f"{found} No arm beat the ranker, so its own lists are now served."
        return f"{found} No arm clearly beat the ranker, and the model is served as it is."

    def check(self) -> None:
        names = [x.name for x in self.arms]
        require(names[:1] == [RANKER] and self.best in names[1:] and self.rows > 0, "the trial")
        require(self.days is None or 0 <= self.days < math.inf, "the trial's days")


@dataclass(frozen=True)
class TrialPlan:
    """How large a trial must be, and the most that it may cost. It prints as sentences."""

    lift: float
    """The gain that the trial is sized for."""
    users: int | None
    """All arms together, to find it four times in five. None if the model cannot say."""
    days: int | None
    """None if the log has no times. The trial is then as long as the log was."""
    share: float
    """What to give as `trial=`."""
    detectable: float | None
    """The gain that `share` of the users would find four times in five."""
    enough: bool
    """Whether the traffic holds that many users."""
    arm_costs: dict[str, float]
    """The most that each arm may cost its own users against the ranker, as a part of clicks."""

    @property
    def cost(self) -> float:
        """The most that the trial may cost while it runs, as a part of everyone's clicks."""
        return self.share * sum(self.arm_costs.values()) / len(self.arm_costs)

    def __str__(self) -> str:
        cost = (
            f"While it runs it may cost up to {self.cost:.1%} of all clicks, and up to "
            f"{max(self.arm_costs.values()):.0%} in its worst arm."
        )
        if self.users is None:
            unknown = "To learn how many users a trial needs, fit again on a log with user ids."
            return f"{unknown} Suppose that it has all of them. {cost}"
        period = "as long as the log covers"
        if self.days is not None:
            period = f"{self.days} day{'s' * (self.days != 1)}"
        needs = f"To find a gain of {self.lift:.1%}, a trial needs about {self.users:,} users"
        option = spelled("trial", self.share)
        if self.enough:
            return f"{needs} for {period}, which is {option}. {cost}"
        return (
            f"{needs}, which is more than the log has. With all of them ({option}) for {period}, "
            f"it would find a gain of {self.detectable:.0%}. {cost}"
        )
