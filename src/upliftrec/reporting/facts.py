"""Every number that a report shows, gathered from any method."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec.data.impressions import Impressions
from upliftrec.data.log import Log
from upliftrec.data.tables import Source
from upliftrec.estimator import UpliftRec
from upliftrec.methods.curves import PastCurve
from upliftrec.methods.diagnosis import Diagnosis
from upliftrec.methods.protocol import Effects, Method
from upliftrec.model.compare import group_names
from upliftrec.model.effects import average_effects
from upliftrec.model.explain import Explanation, explain
from upliftrec.model.policy_value import PolicyValue, policy_value
from upliftrec.model.state import State
from upliftrec.ranking.plan import Plan
from upliftrec.reporting.labels import short_labels
from upliftrec.reporting.logs import read_log

_FEWEST_FOR_NAIVE = {"rows": 100, "samples": 10}
_OF_A_RANKER = ("missed interests", "age", "drift")
"""What the model's own plain top n knows already."""


class Words(NamedTuple):
    """What the outcome is called."""

    outcome: str
    one: str
    verb: str
    rate: str
    is_chance: bool

    @property
    def format(self) -> str:
        """That of a rate."""
        return ".1%" if self.is_chance else ".3g"


_WORDS = {
    "click": Words("clicks", "click", "clicked", "click rate", True),
    "rating": Words("likes", "like", "liked", "like rate", True),
    "reward": Words("rewards", "reward", "rewarded", "mean reward", False),
}


class Curve(NamedTuple):
    """One group at each of `SHARES`."""

    ctr: Floats
    low: Floats
    high: Floats
    supported: Bools
    naive: Floats | None
    """NaN where the log is thin."""
    before: float
    after: float | None
    """Its share of the baseline's lists and, unless no list changes, of the model's."""


@dataclass(frozen=True)
class Facts:
    state: State
    policy_value: PolicyValue
    effects: Effects
    """The population's."""
    diagnosis: Diagnosis
    referee: Diagnosis | None
    """That of the model behind the verdict, which may be this one."""
    user: Explanation | None
    has_candidates: bool
    """Whether the baseline is the caller's own ranker."""

    @property
    def moves(self) -> bool:
        return self.policy_value.change.changed > 0

    @property
    def baseline(self) -> str:
        """The lists that everything is compared with, as a chart names them."""
        return "Your ranker" if self.has_candidates else f"Plain top {self.policy_value.change.n}"

    @cached_property
    def past(self) -> list[PastCurve]:
        def worded(text: str) -> str:
            return text.replace("clicked", self.words.verb).replace("clicks", self.words.outcome)

        curves = (curve for curve in self.state.method.past_curves() if len(curve.x) > 1)
        return [x._replace(series=worded(x.series), unit=worded(x.unit)) for x in curves]

    @cached_property
    def acts_on(self) -> list[str]:
        """The effects that can set the model's lists apart from the baseline."""
        past = [x.effect for x in self.past if x.acted_on and x.effect not in _OF_A_RANKER]
        found = dict.fromkeys([*self.diagnosis.acts_on, *past])
        return [name for name in found if self.has_candidates or name not in _OF_A_RANKER]

    @cached_property
    def names(self) -> list[str]:
        return group_names(self.state)

    @cached_property
    def labels(self) -> dict[str, str]:
        """What every chart calls each of `names`."""
        return dict(zip(self.names, short_labels(self.names), strict=True))

    @cached_property
    def largest(self) -> Ints:
        """The groups, by their share of the lists before and after. The log breaks ties."""
        share = self.policy_value.change.share.sum(0) + 1e-6 * self.effects.current_share[0]
        return np.argsort(-share, kind="stable")

    @property
    def words(self) -> Words:
        return _WORDS[self.state.shared.columns.kind]

    def curve(self, group: int) -> Curve:
        found = self.diagnosis
        counts = found.counts[group]
        is_thin = counts < _FEWEST_FOR_NAIVE[found.unit]
        naive = found.outcomes[group] / np.where(is_thin, np.nan, counts)
        before, after = self.policy_value.change.share[:, group].tolist()
        return Curve(*_at(self.effects, group), naive, before, after if self.moves else None)

    @staticmethod
    def user_curve(user: Explanation, group: int) -> Curve:
        row = user.table.filter(user.groups == group)
        before, after = (float(row[name].sum()) for name in ("share_before", "share_after"))
        moves = not user.after["shares"].all()
        return Curve(*_at(user.effects, group), None, before, after if moves else None)


def _at(effects: Effects, group: int) -> tuple[Floats, Floats, Floats, Bools]:
    at = 0, group
    return effects.ctr[at], effects.low[at], effects.high[at], effects.supported[at]


def _with_visitors(method: Method, log: Impressions | None) -> Method:
    """The method, with the population's estimates for each of the log's anonymous visitors."""
    if log is None or log.n_users == method.n_users:
        return method
    users = np.r_[: method.n_users, np.full(log.n_users - method.n_users, -1)]
    return method.fold_in(users, log.filter(np.zeros(len(log), bool)), method.catalog)


def gather(
    model: UpliftRec,
    options: Plan,
    source: Log | Source | None,
    candidates: Source | None,
    for_user: Any,
) -> Facts:
    state, inventory, method = model.state, model.inventory, model.state.method
    user = None if for_user is None else explain(state, inventory, for_user, options, candidates)
    log = None if source is None else read_log(state, source)
    ahead = policy_value(state, inventory, options, candidates, log)
    coded = options.coded(inventory.categories, (), state.shared.contexts)
    effects = average_effects(state, coded.contexts)
    tested = _with_visitors(method, log) if ahead.referee is method else method
    diagnosis, seed = tested.diagnose(log, state.shared.seed), state.shared.seed
    referee = None
    if ahead.referee is not None:
        referee = diagnosis if ahead.referee is method else ahead.referee.diagnose(None, seed)
    return Facts(state, ahead, effects, diagnosis, referee, user, candidates is not None)
