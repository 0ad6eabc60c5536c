"""Small simulated worlds and their fits, shared by the tests of the default method."""

from functools import cache

import upliftrec as ur

SIZE = {"users": 800, "items": 300, "categories": 6, "churn": 0}


def world(preset="default", **settings):
    return _world(preset, **dict(sorted((SIZE | settings).items())))


_world = cache(ur.simulate)


def fit(world, log=None, settings=None, **columns):
    log = ur.Log(world.log if log is None else log, world.items, **columns)
    return ur.UpliftRec(**settings or {}).fit(log)


def fitted(preset="default", **settings):
    """A world, and the model of its log."""
    simulated = world(preset, **settings)
    return simulated, _fit_once(simulated)


_fit_once = cache(fit)


def clicks(model):
    return model.state.method.shared.clicks


def kept(world, model, candidates=None, **options):
    """True clicks after `rerank`, over those of the ranker's own lists."""
    candidates = world.candidates(60) if candidates is None else candidates
    before = world.clicks(model.rerank(candidates, strength=0)).sum()
    return world.clicks(model.rerank(candidates, **options)).sum() / before


def unchanged(world, model):
    candidates = world.candidates(30)
    lists = model.rerank(candidates)
    return bool((lists["rank"] == lists["original_rank"]).all()) and lists.equals(
        model.rerank(candidates, strength=0)
    )
