"""The settings of `dose`. None needs tuning: regularisation is learned from the log."""

from pydantic import Field

from upliftrec.settings import Settings


class DoseSettings(Settings):
    half_life: float | None = Field(None, gt=0)
    """Days after which a row counts half toward a user's interests. Needs timestamps."""
    discovery: float | None = Field(None, ge=0, le=1)
    """`recommend` favours a category by (usual exposure / the user's), to this power.

    By default it is the largest power that costs under 0.3% of clicks, on a cautious estimate.
    """
    significance: float = Field(0.01, gt=0, le=1)
    """The level at which an effect counts as established."""
    max_categories: int = Field(64, ge=1, le=256)
    """Categories are used as given up to this many, and grouped by k-means beyond it."""
    clusters: int = Field(8, ge=1, le=256)
    """How many clusters of items stand in for categories when there are none."""
    window: int = Field(10, ge=2, le=1000)
    """Rows in the trailing window that stands in for a slate when slates cannot be recovered."""
    visit_gap: float = Field(30.0, gt=0)
    """Minutes of inactivity that end a visit, and so a window."""
    user_groups: int = Field(12, ge=1, le=16)
    """The most groups of similar users, each with its own interests and curves."""
    taste_passes: int = Field(16, ge=0, le=1000)
    """The most passes over the log spent on personal taste for items. 0 leaves taste out."""
    sample_rows: int = Field(500_000, ge=1000)
    """The size of the sample of users on which priors, checks and diagnostics are chosen."""
    candidates: int = Field(300, ge=1, le=100_000)
    """How many of another backend's best items, or of a rating log's likeliest, a list draws on."""
