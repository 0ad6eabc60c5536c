"""Count what the served lists hold. A request only leaves a note, and notes are added up later."""

from collections import deque
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np
from prometheus_client import CollectorRegistry, Counter

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.arms import ARMS, OUTSIDE
from upliftrec.data.ragged import Ragged, offsets
from upliftrec.model.inventory import Inventory
from upliftrec.ranking.checks import RULES

_MOST_NOTES, _MOST_LABELS = 256, 100
_OTHER = "(other)"


class Labels(NamedTuple):
    """The catalogue's largest categories, and last the one label that all others share."""

    names: list[str]
    sets: Ragged
    """The labels of each combination of categories."""

    @classmethod
    def of(cls, inventory: Inventory) -> Self:
        categories, sets = inventory.categories.names, inventory.categories.sets
        items = np.bincount(inventory.catalog.categories.set_of, minlength=len(sets))
        sizes = np.bincount(sets.values, items[sets.rows], len(categories))
        largest = np.argsort(-sizes, kind="stable")[:_MOST_LABELS]
        label = np.full(len(categories), len(largest), np.int32)
        label[largest] = np.arange(len(largest))
        names = [*(categories[code] for code in largest), _OTHER]
        return cls(names, Ragged(sets.indptr, label[sets.values]))

    def slots(self, combinations: Ints) -> Floats:
        """Each label's slots. Combinations beyond the catalogue's came with a request."""
        is_known = combinations < len(self.sets)
        members = self.sets.take(combinations[is_known])
        slots = np.bincount(members.values, 1 / members.lengths[members.rows], len(self.names))
        slots[-1] += np.count_nonzero(~is_known)
        return slots.astype(float)


class ListMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._lists = Counter(
            "upliftrec_reranked_lists",
            "Re-ranked lists, by whether they differ from the ranker's own.",
            ["changed"],
            registry=registry,
        )
        self._slots = Counter(
            "upliftrec_category_slots",
            "Slots in the ranker's own lists, and in the lists that were served in their place.",
            ["category", "lists"],
            registry=registry,
        )
        arms = Counter(
            "upliftrec_trial_lists", "Lists served during a trial.", ["arm"], registry=registry
        )
        self.arms = {arm: arms.labels(arm) for arm in (*ARMS, OUTSIDE)}
        unmet = Counter(
            "upliftrec_unmet_rules", "Lists that fail to meet a rule.", ["rule"], registry=registry
        )
        self.unmet = {rule: unmet.labels(rule) for rule in RULES}
        self._notes: deque[tuple[Labels, Ints, Ints]] = deque()
        for changed in ("false", "true"):
            self._lists.labels(changed)

    def record(self, labels: Labels, combinations: Ints, picked: Ints) -> None:
        """Each candidate's combination of categories, best first, and those that the list holds."""
        self._notes.append((labels, combinations, picked))
        if len(self._notes) >= _MOST_NOTES:
            self.add_up()

    def add_up(self) -> None:
        """Any thread may call it, as each note is taken by one alone."""
        notes = []
        try:
            while True:
                notes.append(self._notes.popleft())
        except IndexError:
            pass
        for _, run in groupby(notes, lambda note: id(note[0])):
            labels, combinations, picked = zip(*run, strict=True)
            self._count(labels[0], _joined(combinations), _joined(picked))

    def _count(self, labels: Labels, combinations: Ragged, picked: Ragged) -> None:
        request = picked.rows
        own = np.arange(len(request)) - picked.indptr[request]
        changed = len(np.unique(request[picked.values != own]))
        self._lists.labels("true").inc(changed)
        self._lists.labels("false").inc(len(picked) - changed)
        for side, rows in (("before", own), ("after", picked.values)):
            slots = labels.slots(combinations.values[combinations.indptr[request] + rows])
            for name, count in zip(labels.names, slots.tolist(), strict=True):
                self._slots.labels(name, side).inc(count)


def _joined(parts: tuple[Ints, ...]) -> Ragged:
    return Ragged(offsets(np.array(list(map(len, parts)))), np.concatenate(parts))
