"""What a fit learns from."""

from dataclasses import dataclass

from upliftrec.data.catalog import Catalog
from upliftrec.data.features import Feature
from upliftrec.data.impressions import Impressions
from upliftrec.data.ragged import Ragged


@dataclass(frozen=True)
class Training:
    """All that a backend may learn from. Most need only the log."""

    log: Impressions
    catalog: Catalog
    seed: int = 0
    user_features: Ragged | None = None
    """Each user's feature values, one-hot coded."""
    random_log: Impressions | None = None
    """Randomly assigned impressions, with the log's user and item codes."""
    validation: Ragged | None = None
    """Each user's held-out clicks, for early stopping."""
    contexts: tuple[Feature, ...] = ()
    """What the columns of `log.context` are called, and what their codes stand for."""
