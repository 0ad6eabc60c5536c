"""One small fitted model for each method, shared by the tests of the public interfaces."""

from functools import cache

import polars as pl

import upliftrec as ur

METHODS = ("dose", "mtef", "adrf")


@cache
def world():
    return ur.simulate(users=300, items=150, categories=5, churn=0, dose="fatigue")


@cache
def fitted(method="dose"):
    return ur.UpliftRec(method).fit(ur.Log(world().log, world().items))


@cache
def candidates():
    return (
        world().candidates(40).filter(pl.col("user_id") < 12).select("user_id", "item_id", "score")
    )
