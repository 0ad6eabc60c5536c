"""One loaded model with its catalogue, and the answers that it gives."""

import struct
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from upliftrec.data.arms import ARMS
from upliftrec.data.columns import ITEM_ID, OPTIONAL, STANDARD
from upliftrec.data.ids import plain_id
from upliftrec.data.named import read_blocked
from upliftrec.errors import InputError
from upliftrec.estimator import UpliftRec
from upliftrec.model.arms import arm_of
from upliftrec.model.calls import recommend_one
from upliftrec.model.online import Reranked
from upliftrec.progress import report_progress
from upliftrec.ranking.plan import plan_for_call
from upliftrec.server.lists import Labels, ListMetrics


@dataclass(frozen=True)
class LoadedModel:
    """A request keeps the model that it started with, whatever is swapped in meanwhile."""

    model: UpliftRec
    version: str
    defaults: dict[str, Any]
    """Keywords that a request's own override."""
    metrics: ListMetrics | None = None
    """None while it warms up."""
    _labels: dict[int | str, str] = field(default_factory=dict)

    def rerank(
        self, user: int | str | None, item_ids: list[Any], scores: list[float], **keywords: Any
    ) -> dict[str, Any]:
        keywords = self.with_defaults(keywords)
        result = self.model.rerank_one(
            user, _packed(item_ids, "q"), _packed(scores, "d"), **keywords
        )
        if self.metrics is not None:
            self.metrics.record(self._metric_labels, *result.picks)
        items = result.item_ids.tolist()
        answer = {
            "item_ids": items,
            "scores": result.scores.tolist(),
            "categories": self._categories(items, result),
            "original_ranks": result.original_ranks.tolist(),
            "unknown_user": result.unknown_user,
            "unknown_items": result.unknown_items,
            "off_scale": result.off_scale,
            "model": self.version,
        }
        if keywords.get("jitter"):
            answer["jitter"] = result.jitter.tolist()
        if keywords.get("trial"):
            answer["trial"] = self._counted(result.trial)
        return self._with_unmet(answer, result.unmet_rules)

    def recommend(self, user: int | str | None, **keywords: Any) -> dict[str, Any]:
        keywords = self.with_defaults(keywords)
        plan, model = plan_for_call(keywords), self.model
        with report_progress(lambda *_: None):  # No bars on the server's terminal.
            lists, unmet, is_unknown = recommend_one(
                model.state, model.inventory, user, plan, keywords.get("recent")
            )
        items = lists[ITEM_ID]
        answer = {
            "item_ids": (items.cast(str) if self._has_huge_ids else items).to_list(),
            "scores": lists["score"].to_list(),
            "categories": lists["category"].to_list(),
            "unknown_user": is_unknown,
            "model": self.version,
        }
        if "jitter" in lists.columns:
            answer["jitter"] = lists["jitter"].to_list()
        if share := keywords.get("trial"):
            answer["trial"] = self._counted(arm_of(user, share))
        return self._with_unmet(answer, unmet.rules)

    def with_defaults(self, keywords: dict[str, Any]) -> dict[str, Any]:
        """A request's own override the server's, but it can only add to the blocked items."""
        merged = self.defaults | keywords
        if "blocked" in self.defaults:
            merged["blocked"] = self._blocked + keywords.get("blocked", [])
        return merged

    def warm_up(self) -> None:
        """Compile the kernels and build the lookups that requests will need.

        Raises `InputError` if this model cannot serve with the defaults.
        """
        state, inventory = self.model.state, self.model.inventory
        user = state.users.ids.series[0] if len(state.users.ids) else 0
        items = inventory.decode(np.flatnonzero(inventory.catalog.available)[:50]).to_list()
        scores = np.linspace(1, 0, len(items)).tolist()
        self.rerank(user, item_ids=items, scores=scores)
        self.recommend(str(user))
        self.recommend(None)

        ids, scores = [*map(str, items), "a new item"], [*scores, 0.5]
        steering: list[dict[str, Any]] = [
            {"pinned": items[:1], "exclude": "seen", "jitter": 1.0},
            {"strength": 0.5, "max_shift": 1, "explore": 1.0},
            {"strength": 0.0},
            {"pinned": dict.fromkeys(items[:1], 1), "above": items[1:2], "max_slots": 1},
            {"max_per": 1, "max_slots": 2, "jitter": 1.0},
            *({"arm": arm} for arm in ARMS),
        ]
        describing: list[dict[str, Any]] = [
            {"categories": {ids[-1]: "a new category"}},
            {"facets": dict.fromkeys(inventory.catalog.facet_names, ids)},
            {"score_kind": "value", "max_slots": 2, "min_slots": {self.model.categories[0]: 1}},
        ]
        # A method may lack an option. Requests for it will be refused too.
        for keywords in steering:
            with suppress(InputError):
                self.recommend(str(user), **keywords)
        for keywords in steering + describing:
            with suppress(InputError):
                self.rerank(user, item_ids=ids, scores=scores, **keywords)
        # Recent rows may teach nothing about a user whom the fit knew, but do about a visitor.
        for who, recent in product((user, None), self._recent_logs(items)):
            with suppress(InputError):
                self.rerank(who, item_ids=ids, scores=scores, recent=recent)

    def _with_unmet(self, answer: dict[str, Any], rules: list[str]) -> dict[str, Any]:
        if rules:
            answer["unmet_rules"] = rules
            for rule in rules if self.metrics is not None else ():
                self.metrics.unmet[rule].inc()  # type: ignore[union-attr]
        return answer

    @cached_property
    def _blocked(self) -> list[Any]:
        """The server's own, which may be in a file."""
        ids = read_blocked(self.defaults["blocked"], self.model.state.shared.columns)
        return [] if ids is None else list(map(plain_id, ids.series))

    def _counted(self, arm: str) -> str:
        if self.metrics is not None:
            self.metrics.arms[arm].inc()
        return arm

    @cached_property
    def _has_huge_ids(self) -> bool:
        """Whether JavaScript would round any, were they sent as numbers."""
        ids = self.model.inventory.ids.series
        return ids.dtype.is_integer() and max(-ids[0], ids[-1]) >= 2**53

    @cached_property
    def _metric_labels(self) -> Labels:
        return Labels.of(self.model.inventory)

    def _categories(self, items: list[int | str], result: Reranked) -> list[str]:
        """Spelling them out takes a tenth of a request, so the catalogue's are remembered."""
        try:
            return [self._labels[item] for item in items]
        except KeyError:
            labels, find = result.categories, self.model.inventory.ids.find_one
            self._labels.update(x for x in zip(items, labels, strict=True) if find(x[0]) >= 0)
            return labels

    def _recent_logs(self, items: list[int | str]) -> list[dict[str, Any]]:
        columns, rows = self.model.state.shared.columns, range(len(items))
        ones = [1] * len(items)
        least: dict[str, Any] = {ITEM_ID: items, columns.kind: [row % 2 for row in rows]}
        most: dict[str, Any] = {STANDARD[word]: ones for word in OPTIONAL}
        most[STANDARD["position"]] = list(rows)
        if (log := self.model.state.shared.log) and log.period:  # Older rows would be dropped.
            most[STANDARD["time"]] = [log.period[1] + 60] * len(items)
        return [least, least | most]


def _packed(values: list[Any], code: str) -> Any:
    """An array, in half the time that NumPy takes. Text and huge integers stay a list."""
    try:
        return np.frombuffer(struct.pack(f"{len(values)}{code}", *values), code)
    except struct.error:
        return values
