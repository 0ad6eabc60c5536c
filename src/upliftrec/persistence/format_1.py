"""From format 1 to format 2. A `dose` model keeps its users, its curves and its lists."""

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec.persistence.tree import Node, rewrite

_LEVEL, _VARIANCE, _PRECISION, _EVIDENCE = range(4)
_FIT_AGAIN = (
    "This model comes from version 0.1, whose estimates a trend or a mood can fool. "
    "It keeps its lists until you fit it again."
)


def upgrade(tree: object) -> object:
    return rewrite(rewrite(tree, "model", _record_backend), "dose.method", _dose)


def _record_backend(model: Node) -> Node:
    """Format 1 kept a backend's scores, but not which backend gave them."""
    method = model["method"]
    had_none = method.name == "dose.method" and method["backend"] is None
    unknown = {
        "name": None,
        "settings": "{}",
        "description": "a backend that its file does not name",
    }
    backend = None if had_none else Node("backend-record", unknown)
    users = model["users"]  # It did not keep where their logs ended, either.
    users = users.set(last=np.full((len(users["seen"]["indptr"]) - 1, 3), np.nan))
    return model.set(shared=model["shared"].set(backend=backend), users=users)


def _dose(method: Node) -> Node:
    old, people = method["shared"], method["people"]
    ranker, power = old["ranker"], old["settings"]["discovery"]
    segments = len(old["response"]["prior"]["weights"])
    shared = old.drop("reading", "curves", "ranker", "diagnostics").set(
        settings=old["settings"].set(discovery=None if power == 0.045 else power),
        notes=(*(x for x in old["notes"] if not x.startswith("Verdict:")), _FIT_AGAIN),
        weights=old["reading"],
        clicks=_click_model(old["curves"], ranker, old["diagnostics"]),
        ranker_knows=0.0,
        discovery=power * min((segments - 1) / 11, 1),
        validation=old["diagnostics"] and _validation(old["diagnostics"]["trials"], people),
    )
    history = ranker and _history(people["beside_ranker"]["interest"], ranker)
    return method.set(shared=shared, people=people.drop("beside_ranker").set(history=history))


def _validation(trials: Node, people: Node) -> Node:
    """The shared part of a Spark folder has no users, so its `n_users` is 0, for unknown."""
    kept = "calibration", "spread", "test_days", "rows", "informative_rows", "informative_users"
    return Node("dose.validation", {name: trials[name] for name in kept}).set(
        n_users=len(people["share"]) - 1
    )


def _click_model(curves: Node, ranker: Node | None, diagnostics: Node | None) -> Node:
    n, place, checks = len(curves["average"]), curves["place"], curves["checks"]
    terms, weights = [Node("term.share", {"n_categories": n})], {}
    depth = len(place["position_edges"]) + 1
    if depth > 1:
        first = diagnostics["trials"]["first_position"] if diagnostics else 0
        terms.append(Node("term.position", {"edges": place["position_edges"], "first": first}))
        weights["position"] = place["weights"][:depth]
    if place["n_contexts"]:
        terms.append(Node("term.context", {"level": place["context_column"]}))
        weights["context"] = place["weights"][depth : depth + place["n_contexts"]]
    if ranker is not None:
        terms += [_score(ranker["scale"]["knots"]), Node("term.interest", {})]

    findings = ["format 1"]
    if curves["randomised"]:
        findings.append("overruled" if checks["jitter"]["fired"] else "confirmed")
    support = {name: curves[name] for name in ("rows", "outcome", "lowest", "highest")}
    support |= {"binds": False, "most_shift": 0.1 if curves["doubt"] else None}
    fields = {
        "slates": curves["slating"],
        "unit": 1.0,
        "terms": tuple(terms),
        "curves": _curves(curves),
        "support": Node("dose.support", support),
        "place": Node(
            "dose.place", {"weights": weights, "best": place["best"], "typical": place["typical"]}
        ),
        "ranker": ranker and _ranker(ranker, weights),
        "totals": None,
        "estimates": {},
        "findings": (*findings, *["missed interests"] * (ranker is not None)),
    }
    return Node("dose.click-model", fields)


def _curves(curves: Node) -> Node:
    def widened(table: Floats) -> Floats:
        """With the mean curve for new categories, and no slope in the log of the slots."""
        table = np.concatenate([table, table.mean(0, keepdims=True)])
        return np.concatenate([table, np.zeros_like(table[:, :1])], 1)

    segments = np.array([widened(table) for table in curves["acted_on"]])
    fields = {
        "acted_on": widened(curves["average"]),
        "estimates": {"within users": widened(curves["ungated"])},
        "root": widened(curves["root"]),
        "length": 10,
        "by_segment": segments if len(segments) > 1 else None,
    }
    return Node("dose.share-curves", fields)


def _score(knots: Floats) -> Node:
    """The line was flat below its first knot, which one more knot reproduces."""
    body = float(np.ptp(knots[1:-1] if len(knots) > 4 else knots))
    knots = np.r_[knots[0] - 1e-6 * body, knots]
    return Node("term.score", {"knots": knots, "is_chance": False, "body": body})


def _ranker(ranker: Node, place: dict[str, Floats]) -> Node:
    effect = ranker["scale"]["effect"]
    score = {"score": np.r_[effect[0], effect]}
    acted_on = score | {"interest": np.ones(1)}
    fields = {
        "baseline": place | score,
        "covariance": ranker["response"]["prior"]["covariance"] + 1,
        "acted_on": acted_on,
        "weights": acted_on | {name: x for name, x in place.items() if name == "position"},
        "root": {},
    }
    return Node("dose.logged-ranker", fields)


def _history(interest: Floats, ranker: Node) -> Floats:
    """The interests that lists were filled by, and the evidence for them as counts of clicks."""
    prior = ranker["response"]["prior"]
    chances = prior["band_chances"]
    mass = chances * np.exp(0.5 * np.arange(chances.shape[2]))
    centre = mass @ np.arange(chances.shape[2]) / mass.sum(2)
    usual = np.exp(-((centre[..., None] - np.arange(chances.shape[2])) ** 2) / 2)
    lift = (chances * ((usual / usual.sum(2, keepdims=True)) @ prior["band_lift"])).sum(2)
    mean = (prior["weights"] @ (prior["means"] + lift)).mean()

    level, precision = interest[:, _LEVEL] - mean, interest[:, _PRECISION]
    history = np.zeros((len(interest), 5, interest.shape[2]), np.float32)
    beyond_doubt = np.maximum(np.abs(level) - np.sqrt(interest[:, _VARIANCE]), 0)
    history[:, 0] = ranker["trust"] * np.sign(level) * beyond_doubt
    history[:, 2] = np.maximum(precision * (1 - mean) + interest[:, _EVIDENCE], 0)
    history[:, 3] = precision
    return history
