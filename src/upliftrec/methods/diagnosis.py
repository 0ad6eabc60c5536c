"""What a method tells a report about its own fit."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from upliftrec._native.arrays import Floats
from upliftrec.stats.calibration import Calibration

Status = Literal["passed", "remedied", "caution", "cannot be seen", "not run", "not needed"]


class Finding(NamedTuple):
    name: str
    status: Status
    text: str
    brief: str = ""
    """A caution as it stands beside the decision, if `text` would not do there."""


@dataclass(frozen=True)
class Diagnosis:
    unit: Literal["rows", "samples"]
    counts: Floats
    outcomes: Floats
    """Groups by `SHARES`: how many of `unit` the log has there, and their outcomes."""
    calibrations: dict[str, Calibration]
    """By what each was measured on."""
    findings: tuple[Finding, ...]
    """How much data the curves rest on."""
    traps: tuple[Finding, ...] = ()
    """Each way in which a log can fake an effect. Empty where no check could run."""
    has_dose: bool = True
    """Whether the log says what was served together, so that shares could be measured."""
    within_users: bool = False
    """Whether the curves compare each user with themselves."""
    is_flat: bool = False
    """Whether the curves are flat because no effect was established."""
    is_randomised: bool = False
    test_days: int | None = None
    """How long the A/B test that the verdict sizes would run. None is as long as the log."""
    suggests_a_rise: bool = False
    """Whether the log hints at a rising curve, which it cannot establish."""
    lacks_empty_lists: bool = False
    """Whether the log holds only slates with a click."""
    differs_by: str | None = None
    """The context column by which effects differ, if any."""
    acts_on: tuple[str, ...] = ()
    """The established effects that move lists, but for those with a `PastCurve`: "shares" and
    "crowding", and of what a logged score misses, "missed interests", "age" and "drift"."""
