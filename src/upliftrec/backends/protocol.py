"""What a backend is: something that learns from a log to score items for users."""

from typing import Protocol, runtime_checkable

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.ragged import Ragged
from upliftrec.data.training import Training


@runtime_checkable
class Scorer(Protocol):
    """A fitted backend."""

    def score(self, users: Ints) -> Floats:
        """A new array of users by items; higher is better. User -1 stands for the population.

        Minus infinity marks an item that must not be recommended.
        """

    def item_vectors(self) -> Floats | None:
        """Items by dimensions, or None if this backend has no embeddings."""

    def user_vectors(self) -> Floats | None:
        """The log's users by dimensions, or None if this backend has no embeddings."""

    def embed(self, histories: Ragged) -> Floats | None:
        """Rows of clicked items placed among the user vectors, or None if that takes a refit."""


class NoEmbeddings:
    """The rest of `Scorer`, for one that only scores."""

    def item_vectors(self) -> None:
        return None

    def user_vectors(self) -> None:
        return None

    def embed(self, histories: Ragged) -> None:
        return None


@runtime_checkable
class Backend(Protocol):
    """A recommender that learns who likes what from a log. Pass one as `backend=`."""

    def fit(self, data: Training) -> Scorer:
        """Learn from `data`, and leave the backend itself unchanged."""


@runtime_checkable
class Pretrained(Protocol):
    """A backend that was trained elsewhere, and so numbers users and items in its own way."""

    def fit(self, data: Training) -> Scorer: ...

    def with_rows(self, user_rows: Ints, item_rows: Ints) -> Backend:
        """A copy that finds user code u at its row `user_rows[u]`, and so for items. -1 is none."""
