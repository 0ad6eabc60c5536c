"""What `UpliftRec` asks of a fitted method, and the methods by name."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec.data.arms import Arm
from upliftrec.data.catalog import Catalog
from upliftrec.data.impressions import Impressions
from upliftrec.data.lists import Candidates
from upliftrec.data.ragged import Ragged
from upliftrec.errors import InputError
from upliftrec.methods.change import Change, Comparison, ListMaker
from upliftrec.methods.curves import PastCurve
from upliftrec.methods.diagnosis import Diagnosis
from upliftrec.methods.verdict import Verdict
from upliftrec.ranking.plan import Plan
from upliftrec.settings import Settings

SHARES = np.arange(1, 11) / 10
"""The shares at which effects are reported."""


class Effects(NamedTuple):
    """Curves as users by groups by `SHARES`. The population's average is one user."""

    ctr: Floats
    low: Floats
    high: Floats
    supported: Bools
    current_share: Floats
    """Users by groups."""
    recommended_share: Floats
    """Users by groups."""


class Judgement(NamedTuple):
    verdict: Verdict
    change: Change


class UserRows(Protocol):
    """A saved dataclass of arrays, or of such dataclasses, with a row for each user."""

    def take(self, users: Ints) -> Self: ...


class Method(ListMaker, Protocol):
    """A fitted method: an immutable saved dataclass, safe to share between threads.

    Each method's module has `fit(data: Training, settings, backend: Backend | None) -> Method`.
    User code -1 gets the population's estimates. A user's result never depends on the batch.
    """

    @property
    def catalog(self) -> Catalog:
        """The catalogue of the fit, with clusters as its categories if it came with none."""

    @property
    def group(self) -> Ints:
        """For each fitted category, the group whose curve it follows (int32)."""

    @property
    def n_users(self) -> int:
        """How many users have codes."""

    @property
    def notes(self) -> tuple[str, ...]:
        """What the person who fitted it should be told, in whole sentences."""

    @property
    def user_rows(self) -> UserRows | None:
        """All that is known of each user, and then of the population, for Spark to divide.

        None if the method cannot be divided by user.
        """

    def with_user_rows(self, rows: Any) -> Self:
        """A copy whose `user_rows` are these. Only for a method that has some."""

    def effects(self, users: Ints | None, exclude: Ragged, contexts: Ints | None = None) -> Effects:
        """Curves for `users`, or the average. `exclude` has one row for each fitted user.

        `contexts` is as in `Plan`.
        """

    def past_curves(self) -> list[PastCurve]:
        """What age, repeats and boredom do, as far as the method and the log can say."""

    def multipliers(self, lists: Comparison) -> dict[str, Floats]:
        """By each such effect that is acted on, what it does to each row of the pool."""

    def predict(self, users: Ints, pairs: Candidates, catalog: Catalog, plan: Plan) -> Floats:
        """Each row's expected outcome in a typical place, or NaN. Rows come in any order."""

    def ignores_recent(self, users: Ints, recent: Impressions) -> bool:
        """Whether `fold_in` without `interests` would leave these users' lists as they are."""

    def fold_in(
        self, users: Ints, recent: Impressions, catalog: Catalog, added: Ragged | None = None,
        interests: bool = True,
    ) -> Self:  # fmt: skip
        """A cheap copy whose user k is `users[k]`, updated with user k of `recent`.

        `added` has the categories of any items that are coded beyond `catalog`. Without
        `interests`, the copy only re-ranks, so a method may skip what a ranker knows better.
        """

    def suggested(self) -> Self:
        """A cheap copy that also acts on what the log suggests, but cannot establish."""

    def keeping(self, earlier: Self, category: Ints, arm: Arm) -> Self:
        """A copy with the effects that a trial's winning `arm` acted on, where this fit lacks them.

        `category` is each category's code in `earlier`, or -1.
        """

    def off_scale(self, candidates: Candidates, plan: Plan) -> int:
        """For how many users the method would use the log's scale of scores, but theirs differs."""

    def item_vectors(self) -> Floats:
        """An embedding of the fitted items, for the diversity and bandit policies."""

    def compare(self, users: Ints, catalog: Catalog, exclude: Ragged, plan: Plan) -> Comparison:
        """What `recommend` gives, beside the backend's own top n."""

    def worth(self, lists: Comparison) -> Floats | None:
        """What each row of the pool would earn, whatever its share. None if it cannot say."""

    def judge(self, lists: Comparison, against: str) -> Judgement | None:
        """Whether the later lists beat those named by `against`. None if the method cannot say."""

    def diagnose(self, log: Impressions | None, seed: int) -> Diagnosis:
        """What a report says of the fit. `log`, in the model's codes, is to test it on."""


DEFAULT_METHOD = "dose"

# A module, its settings and its fit. Imported on use.
METHODS = {
    "dose": ("upliftrec.dose.fitting", "DoseSettings", "fit"),
    "mtef": ("upliftrec.paper", "MtefSettings", "fit_mtef"),
    "adrf": ("upliftrec.paper", "AdrfSettings", "fit_adrf"),
}
TAKE_SAMPLES = ("mtef", "adrf")
"""The methods whose fit takes ready-made `samples` and `groups`."""


class MethodEntry(NamedTuple):
    settings: type[Settings]
    fit: Callable[..., Method]
    """Takes the training data, the settings and a backend or None."""


def find_method(name: str) -> MethodEntry:
    if not isinstance(name, str) or name not in METHODS:
        raise InputError(f"There is no method {name!r}. Use one of {', '.join(METHODS)}.")
    module, settings, fit = METHODS[name]
    home = import_module(module)
    return MethodEntry(getattr(home, settings), getattr(home, fit))
