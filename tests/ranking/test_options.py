"""Every interface offers the list options as `ListOptions` declares them."""

import inspect
from typing import get_type_hints

import numpy as np
import pytest
import typer.main
from small_models import fitted

import upliftrec as ur
from upliftrec.cli.app import build_app
from upliftrec.data.categories import Categories
from upliftrec.data.ragged import Ragged
from upliftrec.dose.settings import DoseSettings
from upliftrec.ranking.allocate import UNLIMITED
from upliftrec.ranking.options import OPTIONS, ListOptions
from upliftrec.ranking.plan import Plan, make_plan
from upliftrec.ranking.rules import slot_table

TYPES = get_type_hints(ListOptions, localns={"Policy": ur.Policy})
INPUTS = {"self", "users", "candidates", "user", "item_ids", "scores", "categories"}
INPUTS |= {"items", "recent", "facets", "slate_id", "unknown"}
ABC = Categories(("a", "b", "c"), Ragged.empty(0))


def offered(candidates, http=False):
    return {
        name
        for name, option in OPTIONS.items()
        if (candidates or not option.needs_candidates) and (option.over_http or not http)
    }


def estimator(kind):
    if kind == "local":
        return ur.UpliftRec
    pytest.importorskip("pyspark")
    from upliftrec.spark import SparkUpliftRec

    return SparkUpliftRec


@pytest.mark.parametrize(
    "name",
    ["local.recommend", "local.rerank", "local.rerank_one", "spark.recommend", "spark.rerank"],
)
def test_a_call_spells_out_the_options(name):
    kind, method = name.split(".")
    call, wanted = getattr(estimator(kind), method), offered(method != "recommend")
    parameters = inspect.signature(call).parameters.values()
    spelled = {x.name: (x.annotation, x.default) for x in parameters if x.name not in INPUTS}
    assert spelled == {name: (TYPES[name], getattr(ListOptions, name)) for name in wanted}
    assert [name for name in wanted if OPTIONS[name].help not in call.__doc__] == []


def test_one_request_passes_each_option_to_its_own_field(monkeypatch):
    passed = []
    monkeypatch.setattr("upliftrec.ranking.plan._remembered", lambda *x: passed.append(x) or Plan())
    monkeypatch.setattr("upliftrec.model.online.rerank_one", lambda *arguments: arguments[5])
    plan = fitted().rerank_one(0, [1], [0.5], **{name: name for name in OPTIONS} | {"at": 7})
    ids = [name for name, option in OPTIONS.items() if option.per_request and name != "at"]
    assert passed == [tuple(name for name in OPTIONS if name not in (*ids, "at"))]
    assert plan.at == 7
    assert [getattr(plan, name) for name in ids] == ids


def test_limits_are_remembered_by_value():
    limits = {"c1": 0}
    assert "c1" not in fitted().rerank_one(0, range(99), range(99), max_slots=limits).categories
    limits |= {"*": 0, "c1": 2}
    assert fitted().rerank_one(0, range(99), range(99), max_slots=limits).categories == ["c1"] * 2


def test_a_keyword_that_a_call_lacks_is_named():
    with pytest.raises(ur.InputError, match=r"no setting 'jiter'.*jitter"):
        fitted().rerank_one(0, [1], [0.5], jiter=1)
    with pytest.raises(ur.InputError, match=r"score_kind describes .* use rerank"):
        fitted().recommend(score_kind="value")


def test_the_constructor_spells_out_the_settings_of_the_default_method():
    parameters = inspect.signature(ur.UpliftRec).parameters.values()
    spelled = {x.name: (x.annotation, x.default) for x in parameters if x.kind is x.KEYWORD_ONLY}
    fields = DoseSettings.model_fields
    assert spelled == {name: (field.annotation | None, None) for name, field in fields.items()}


def test_a_setting_left_out_takes_the_default_of_its_own_method():
    assert ur.UpliftRec(taste_passes=0).settings == DoseSettings(taste_passes=0)
    assert ur.UpliftRec("mtef").settings.candidates == 100
    assert ur.UpliftRec("mtef", candidates=300).settings.candidates == 300
    with pytest.raises(ur.InputError, match="no setting 'window'"):
        ur.UpliftRec("mtef", window=10)


@pytest.mark.parametrize("name", ["recommend", "rerank", "serve"])
def test_a_command_offers_the_options(name):
    command = typer.main.get_command(build_app()).commands[name]
    found = {x.name for x in command.params} & OPTIONS.keys()
    assert found == offered(name == "rerank", name == "serve") - {"policy_settings"}


def test_the_server_offers_the_options_with_their_bounds():
    pytest.importorskip("fastapi")
    from upliftrec.server.schema import RecommendQuery, RerankRequest

    body, query = (x.model_json_schema()["properties"] for x in (RerankRequest, RecommendQuery))
    assert body.keys() & OPTIONS.keys() == offered(True, http=True)
    assert query.keys() == offered(False, http=True) | {"user_id", "recent"}
    for fields in (body, query):
        assert fields["jitter"]["anyOf"][0] == {"type": "number", "minimum": 0, "maximum": 1}
        assert fields["n"]["anyOf"][0] == {"type": "integer", "minimum": 1, "maximum": 1000}


@pytest.mark.parametrize("name", [name for name in OPTIONS if OPTIONS[name].bounds])
def test_bounds_are_checked(name):
    low, high = OPTIONS[name].bounds
    for value in (low, high):
        make_plan(**{"n": 1000, name: value})
    for value in (low - 1, high + 1, float("nan"), "many"):
        with pytest.raises(ur.InputError, match=f"Setting {name}"):
            make_plan(**{name: value})


def test_slot_limits_go_from_names_to_groups():
    plan = make_plan(n=5, min_slots={"c": 1}, max_slots={"c": 2, "a": 9}).coded(ABC)
    assert plan.slots.tolist() == [[0, 5], [0, 5], [1, 2]]
    free = [0, UNLIMITED]
    assert slot_table(plan, np.array([1, 1, 0])).tolist() == [[1, 2], free, free]
    assert slot_table(plan, np.array([0, 1, 1])).tolist() == [[0, 5], free, free]
