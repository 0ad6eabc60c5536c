"""Every term. One that a model keeps (`forecasts`, or in the baseline) is also a saved class."""

from upliftrec.dose.terms import (
    age,
    averages,
    facets,
    interests,
    neighbours,
    past,
    place,
    score,
    share,
)
from upliftrec.dose.terms.base import Specification, Survey, Term

TERMS: tuple[type[Term], ...] = (
    place.Position,
    place.Context,
    place.LastViewed,
    place.RankInCategory,
    score.Score,
    score.Unscored,
    averages.Item,
    averages.Trend,
    age.Age,
    interests.Category,
    interests.Interest,
    interests.UsualShare,
    interests.UsualScore,
    past.PassedOver,
    past.ClickedBefore,
    past.ShownBefore,
    past.RecentShare,
    past.RecentClicks,
    share.Share,
    share.UserMeanShare,
    share.LaterShare,
    share.LatestSlots,
    neighbours.Neighbours,
    facets.FacetSlots,
    facets.FacetHistory,
    facets.UserMeanSlots,
    facets.UsualSlots,
    facets.LaterSlots,
)


def specify(survey: Survey) -> Specification:
    """The terms that this log has the columns for."""
    return Specification(tuple(filter(None, (term.of(survey) for term in TERMS))))
