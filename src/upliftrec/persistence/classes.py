"""The classes that a model file may hold. Their names here and their fields are the format.

Fields hold arrays, numbers, text, None, other classes of this table, and tuples or text-keyed dicts
of these. Kernels do not check bounds, so the loader calls each object's `check()`, if it has one.
To change a name or a field, add a pass to the last step in `migrations`.
"""

from importlib import import_module

CLASSES = {
    "als": "backends.als:AlsFactors",
    "item-weights": "backends.ease:ItemWeights",
    "factors": "backends.factors:Factors",
    "mean-factors": "backends.factors:MeanFactors",
    "frozen-scores": "backends.frozen:Frozen",
    "item-scores": "backends.popularity:ItemScores",
    "random-scores": "backends.random:RandomScores",
    "catalog": "data.catalog:Catalog",
    "membership": "data.catalog:Membership",
    "columns": "data.columns:Columns",
    "feature": "data.features:Feature",
    "ids": "data.ids:Ids",
    "ragged": "data.ragged:Ragged",
    "dose.click-model": "dose.clicks:ClickModel",
    "dose.share-curves": "dose.clicks:Curves",
    "dose.place": "dose.clicks:Place",
    "dose.logged-ranker": "dose.ranker:Ranker",
    "dose.estimate": "dose.regression:Estimate",
    "freshness": "dose.freshness.model:Freshness",
    "freshness.age-curve": "dose.freshness.model:AgeCurve",
    "freshness.age-scale": "dose.freshness.model:AgeScale",
    "freshness.ageing": "dose.freshness.model:Ageing",
    "freshness.drift": "dose.freshness.model:Drift",
    "dose.clock": "dose.recency:Clock",
    "dose.memory": "dose.memory:Memory",
    "dose.page": "dose.page:Page",
    "dose.surfaces": "dose.surfaces:Surfaces",
    "term.facet-slots": "dose.terms.facets:FacetSlots",
    "term.neighbours": "dose.terms.neighbours:Neighbours",
    "dose.method": "dose.method:Dose",
    "response.prior": "dose.preferences.interest:Prior",
    "response": "dose.preferences.model:Response",
    "response.users": "dose.preferences.users:Users",
    "dose.amounts": "dose.rewards:Amounts",
    "dose.settings": "dose.settings:DoseSettings",
    "slating": "dose.slates:SlateDefinition",
    "dose.shared": "dose.state:Shared",
    "dose.people": "dose.state:UserStates",
    "dose.validation": "dose.state:Validation",
    "dose.support": "dose.support:Support",
    "term.category": "dose.terms.interests:Category",
    "term.interest": "dose.terms.interests:Interest",
    "term.usual-share": "dose.terms.interests:UsualShare",
    "term.clicked-before": "dose.terms.past:ClickedBefore",
    "term.passed-over": "dose.terms.past:PassedOver",
    "term.recent-clicks": "dose.terms.past:RecentClicks",
    "term.recent-share": "dose.terms.past:RecentShare",
    "term.context": "dose.terms.place:Context",
    "term.last-viewed": "dose.terms.place:LastViewed",
    "term.position": "dose.terms.place:Position",
    "term.score": "dose.terms.score:Score",
    "term.unscored": "dose.terms.score:Unscored",
    "term.share": "dose.terms.share:Share",
    "dose.totals": "dose.totals:Totals",
    "dose.reading": "dose.weights:RowWeights",
    "trial": "methods.trial:Trial",
    "trial.arm": "methods.trial:ArmResult",
    "traffic": "model.traffic:Period",
    "backend-record": "model.backend:BackendRecord",
    "log-profile": "model.profile:Profile",
    "shared": "model.state:Shared",
    "model": "model.state:State",
    "users": "model.state:Users",
    "adrf-curves": "paper.adrf:Curves",
    "adrf-pool": "paper.adrf:Pool",
    "paper-method": "paper.method:PaperMethod",
    "adrf-settings": "paper.settings:AdrfSettings",
    "mtef-settings": "paper.settings:MtefSettings",
    "lift": "stats.lift:Lift",
    "calibration": "stats.calibration:Calibration",
}
_NAMES = {f"upliftrec.{home}": name for name, home in CLASSES.items()}


def class_named(name: str) -> type:
    module, _, attribute = CLASSES[name].partition(":")
    return getattr(import_module(f"upliftrec.{module}"), attribute)


def name_of(value: object) -> str | None:
    """The name under which `value` is saved, or None if a model file cannot hold it."""
    return _NAMES.get(f"{type(value).__module__}:{type(value).__qualname__}")
