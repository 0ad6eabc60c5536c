"""What a re-ranking policy is: a rule that picks a list from scored candidates."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.catalog import Membership
from upliftrec.data.lists import Candidates
from upliftrec.data.ragged import Ragged


@dataclass(frozen=True)
class Knowledge:
    """What the model knows of the items, and of the users in one batch of candidates."""

    item_vectors: Floats
    """Fitted items by dimensions (float32)."""
    categories: Membership
    """The fitted items' categories. `categories[item]` gives the codes of one item's."""
    clicked: Ragged
    """One row per user of the batch."""
    seen: Ragged
    """One row per user of the batch, clicked items included."""
    seed: int = 0


@runtime_checkable
class Policy(Protocol):
    """A rule that picks lists in place of the model's method. Pass one as `policy=`."""

    def select(self, candidates: Candidates, knowledge: Knowledge, n: int) -> Ints:
        """Users by n rows of `candidates`, in list order, padded at the end with -1."""
