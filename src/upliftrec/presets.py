"""The simulator's named worlds. They lie outside it so that `--help` can list them quickly."""

from typing import Any

_RANKER = {"policy": "ranker", "hidden": 0, "rarity": 1.5, "ranker_noise": 0.3, "log_score": True}
_FLAT_RANKER = _RANKER | {"dose": "flat"}
_NEWS = {"dose": "flat", "rarity": 3, "items": 1500, "day_hours": 3, "lifetime_hours": 72}
_NEWS |= {"novelty": 3, "novelty_hours": 12, "item_drift": 0.4, "item_drift_hours": 24}

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "exact": {"multiplicative": True, "overlap": 0},
    "reacting": {"dose": "flat", "reaction": 1.5},
    "drift": {"dose": "flat", "drift": 0.8},
    "leaving": {"dose": "flat", "browsing": "leave"},
    "scrolling": {"dose": "flat", "browsing": "scroll"},
    "best_first": {"dose": "flat", "best_first": True, "position_bias": 0.3},
    "mood": {"dose": "flat", "mood": 0.7},
    "choice": _RANKER | {"clicking": "choice", "reaction": 0.4, "users": 2500},
    "ranker": _FLAT_RANKER,
    "nested": _FLAT_RANKER | {"clicking": "nested"},
    "cascade": _FLAT_RANKER | {"clicking": "cascade"},
    "clicked_only": _FLAT_RANKER | {"clicking": "choice", "clicked_only": True},
    "blind": _FLAT_RANKER | {"hidden": 1},
    "trends": _FLAT_RANKER | {"trends": 0.5, "log_score": False},
    "sensed_mood": _FLAT_RANKER | {"mood": 0.5, "log_score": False},
    "eager": _FLAT_RANKER | {"eagerness": 1, "probabilities": True},
    "purchases": _FLAT_RANKER | {"eagerness": 1, "probabilities": True, "rarity": 5},
    "monotony": _FLAT_RANKER | {"monotony": 0.7},
    "neighbours": _FLAT_RANKER | {"neighbours": 0.6},
    "brands": _FLAT_RANKER | {"brand_fatigue": 0.5},
    "lengths": _RANKER | {"slate_lengths": (4, 10, 30), "dose_by": "slots"},
    "one_visit": _RANKER | {"users": 20_000, "slates": 1, "uneven": 0},
    "few_users": _RANKER | {"users": 10, "slates": 500, "uneven": 0},
    "anonymous": _RANKER | {"anonymous": 0.3},
    "heavy_tails": _RANKER | {"reward": "lognormal"},
    "repeats": _FLAT_RANKER | {"repeats": 0.6, "repeats_clicked": 1.0, "items": 400},
    "boredom": _FLAT_RANKER | {"boredom": 2.0},
    "fads": _FLAT_RANKER | {"item_drift": 0.6, "stale_ranker": True},
    "news": _NEWS,
}
"""`exact` meets the default method's assumptions. From `choice` to `fads`, a plain ranker logs."""
