"""Pins, blocked items, the page above and limits, held against a plain count."""

from collections import Counter

import pages
import polars as pl
import pytest
from pages import by_request, counts, items, model, one, requests, rng
from small_models import METHODS, fitted, world

import upliftrec as ur

VARIANTS = [{}, {"jitter": 1.0}, {"strength": 0.0}, {"trial": 1.0, "jitter": 1.0}]
LIMITS = {"max_slots": {"*": 5, "c0": 2}, "min_slots": {"c3": 2}}


def unmet(listed, above, n, offered, max_per, pinned, max_slots, min_slots):
    """The rules that a list breaks. Rows are dicts."""
    page, ids = above + listed, [row["item_id"] for row in listed]
    held = counts(page, "category")
    pinned = {x: rank for x, rank in pinned.items() if x not in [row["item_id"] for row in above]}
    found = {
        "pinned": any(
            x not in ids or rank not in (None, ids.index(x) + 1) for x, rank in pinned.items()
        ),
        "max_slots": any(
            held[x] > max_slots.get(x, max_slots["*"]) for x in counts(listed, "category")
        ),
        "max_per": any(
            counts(page, name)[x] > most
            for name, most in max_per.items()
            for x in counts(listed, name)
        ),
        "min_slots": any(held[name] < fewest for name, fewest in min_slots.items()),
        "n": len(listed) < min(n, offered),
    }
    return [rule for rule, is_broken in found.items() if is_broken]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_rerank_keeps_every_rule_or_says_which_it_cannot(method, variant, caplog):
    seen = Counter()
    for n in (4, 10, 16):
        table = requests(rng(n), 70)
        earlier = model(method).rerank(table, 3, strength=0)
        pins, blocked = table["item_id"][:2].to_list(), table["item_id"][2:12].to_list()
        rules = {"pinned": {pins[0]: 2, pins[1]: None}, "max_per": {"creator": 2, "seller": 2}}
        options = rules | LIMITS | variant | {"n": n, "blocked": blocked}
        caplog.clear()
        lists, found = by_request(model(method).rerank(table, above=earlier, **options)), Counter()
        for key, rows in by_request(table).items():
            listed, above = lists[key], by_request(earlier)[key]
            allowed = set(rows["item_id"]) - {*blocked, *above["item_id"]}
            assert allowed & set(pins) <= set(listed["item_id"]) <= allowed
            broken = unmet(listed.to_dicts(), above.to_dicts(), n, len(allowed), **rules, **LIMITS)
            if not set(pins) & allowed:  # Only a pin may break a maximum.
                assert not {"max_slots", "max_per"} & set(broken)
            single = one(model(method), rows, above=above["item_id"], **options)
            assert single.item_ids.tolist() == listed["item_id"].to_list()
            assert single.unmet_rules == broken
            found.update(broken)
        for rule, count in found.items():
            assert f"`{rule}=` in {count} of 8 lists" in caplog.text
        seen += found
    assert seen["pinned"] and seen["n"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_recommend_keeps_every_rule(method, variant, caplog):
    users, described = [0, 17, 5000], items().rows_by_key("item_id", named=True, include_key=True)
    earlier = model(method).recommend(users, 2, max_per=1, max_slots={"c0": 0})
    blocked = model(method).recommend(users, 5)["item_id"].to_list()
    pins = items().filter(pl.col("creator").is_null(), category="c2")["item_id"][:1].to_list()
    rules = {"pinned": {pins[0]: 7}, "max_per": {"creator": 1}} | LIMITS
    blocked = set(blocked) - set(pins)
    lists = model(method).recommend(users, 8, above=earlier, blocked=blocked, **rules, **variant)
    for user in users:
        listed, above = (
            [described[x][0] for x in table.filter(user_id=user)["item_id"]]
            for table in (lists, earlier)
        )
        assert not {row["item_id"] for row in listed} & {*blocked, *(x["item_id"] for x in above)}
        assert unmet(listed, above, 8, 150, **rules) == []
    assert "cannot all be met" not in caplog.text


def test_recommend_looks_as_deep_as_it_must(caplog):
    order = model().recommend([0], 150, strength=0, exclude="none")["item_id"]
    today = pl.DataFrame({"item_id": order, "creator": ["one"] * 100 + ["two"] * 48 + ["x", "y"]})
    serve = model().with_items(today).recommend
    lists = serve([0], 4, max_per=1, strength=0, exclude="none")
    assert lists["item_id"].to_list() == order[[0, 100, 148, 149]].to_list()
    assert caplog.messages == []
    assert len(serve([0, 1], 5, max_per=1, exclude="none")) == 8
    assert "`n=` in 2 of 2 lists" in caplog.text


def test_recommend_finds_the_item_that_a_minimum_needs():
    order = model().recommend([0], 150, strength=0, exclude="none")["item_id"]
    # Only the worst item is rare and not by the creator above, and the list has its creator.
    creator, category = ["a"] * 100 + ["above"] * 49 + ["a"], ["c0"] * 100 + ["c1"] * 50
    today = {"item_id": order, "creator": creator, "category": category}
    rules = {"max_per": 1, "min_slots": {"c1": 2}, "above": [order[100]], "exclude": "none"}
    assert model().recommend([0], 1, items=today, **rules)["item_id"].to_list() == [order[149]]


@pytest.mark.parametrize("method", METHODS)
def test_blocked_items_are_as_good_as_retired_for_few_users_and_for_many(method):
    blocked = range(0, 150, 3)
    retired = fitted(method).recommend(items=world().items.filter(pl.col("item_id") % 3 > 0))
    assert fitted(method).recommend(blocked={"item_id": blocked}).equals(retired)
    few = fitted(method).recommend([5], blocked=blocked)
    assert few["item_id"].equals(retired.filter(user_id=5)["item_id"])


@pytest.mark.parametrize("policy", [None, "mmr"])
@pytest.mark.parametrize("spell", [int, str])
def test_places_blocks_and_the_page_above_by_hand(policy, spell):
    ids, scores = list(map(spell, [1, 2, 3, 4, 5, 900])), [6, 5, 4, 3, 2, 1]
    options = {"pinned": {"900": 1, 3: 3, 4: 2}, "blocked": [4], "above": ["1", "gone"], "n": 3}
    options |= {"policy": policy, "jitter": 1}
    single = fitted().rerank_one(0, ids, scores, **options)
    lists = fitted().rerank({"user_id": [0] * 6, "item_id": ids, "score": scores}, **options)
    assert single.item_ids.tolist() == lists["item_id"].to_list()
    assert lists["item_id"].cast(int).to_list() in ([900, 2, 3], [900, 5, 3])
    assert single.unmet_rules == ["pinned"]


def test_a_column_pins_each_lists_own_items():
    table = {"user_id": [0, 0, 0, 1, 1, 1], "item_id": [1, 2, 3] * 2, "score": [3, 2, 1] * 2}
    table |= {"pinned_rank": [None, None, 1, 2, None, None], "pinned": [0, 0, 0, 0, 0, 1]}
    assert fitted().rerank(table, 2, strength=0)["item_id"].to_list() == [3, 1, 3, 1]
    with pytest.raises(ur.InputError, match="User 0 has two items pinned at rank 1"):
        fitted().rerank(table, 3, pinned={2: 1})
    with pytest.raises(ur.InputError, match=r"a rank that no list has, first in row 4"):
        fitted().rerank(table, 1)


def test_a_table_above_goes_to_its_own_requests(caplog):
    table = pl.DataFrame({"user_id": [0, 0, 1], "slate_id": ["a", "b", "a"]})
    table = table.join(pl.DataFrame({"item_id": [1, 2, 3], "score": [3, 2, 1]}), how="cross")
    above = pl.DataFrame({"user_id": [0, 0, 9], "slate_id": ["a", "b", "a"], "item_id": [1, 2, 1]})

    def tops(table, above):
        return fitted().rerank(table, 1, above=above, strength=0)["item_id"].to_list()

    assert tops(table, above) == [2, 1, 1]
    assert tops(table, above.drop("slate_id")) == [3, 3, 1]
    assert tops(table.drop("slate_id"), above) == [3, 1]
    assert tops(table, above.select("item_id")) == tops(table, [1, 2]) == [3, 3, 3]
    assert tops(table, []) == tops(table, above.clear()) == [1, 1, 1] and not caplog.messages
    assert tops(table, above.with_columns(slate_id=7)) == [1, 1, 1]
    assert "no row has the user and the slate id" in caplog.text


def test_new_items_share_their_values_with_known_ones_and_with_those_above():
    creators = {900: "by 1", 901: "fresh", 902: "fresh", 903: "other", 904: None, 905: None}
    ids, options = [1, 900, 901, 903, 904, 905], {"max_per": 1, "strength": 0}
    given = {"creator": creators}
    single = model().rerank_one(0, ids, range(6, 0, -1), facets=given, above=[902], **options)
    table = {"user_id": [0] * 6, "item_id": ids, "score": range(6, 0, -1)}
    table["creator"] = ["ignored", *map(creators.get, ids[1:])]
    lists = model().rerank(table, above={"item_id": [902], "creator": ["fresh"]}, **options)
    assert single.item_ids.tolist() == lists["item_id"].to_list() == [1, 903, 904, 905]


def test_a_limit_on_a_category_that_the_model_lacks_is_no_error(caplog):
    assert (
        fitted().recommend([0], max_slots={"jazz": 0}).equals(fitted().recommend([0], max_slots=10))
    )
    assert "'jazz', which is no category" in caplog.text and "be met" not in caplog.text
    assert len(fitted().recommend([0, 1], min_slots={"jazz": 1})) == 20
    assert "`min_slots=` in 2 of 2 lists" in caplog.text
    serve = fitted().rerank_one
    assert serve(0, range(150), range(150), min_slots={"jazz": 1}).unmet_rules == ["min_slots"]
    assert serve(0, range(150), range(150), min_slots=1).unmet_rules == []
    assert serve(0, [900], [1], categories=["jazz"], min_slots={"jazz": 1}).unmet_rules == []
    caplog.clear()
    assert len(fitted().recommend([0], max_slots=1)) <= 5 and "`n=` in 1 of 1" in caplog.text


def test_a_bare_maximum_holds_beyond_the_models_groups():
    many = world().items.with_columns(category=pl.col("item_id") // 2)
    grouped = ur.UpliftRec(max_categories=8).fit(ur.Log(world().log.head(4000), many))
    for lists in (
        grouped.recommend(range(9), 30, max_slots=1, jitter=1),
        grouped.rerank(world().candidates(80).filter(pl.col("user_id") < 9), 30, max_slots=1),
    ):
        assert len(lists) == lists.select("user_id", "category").n_unique() == 270


def test_jitter_still_moves_lists_under_rules():
    options = {"users": range(60), "pinned": {3: 4}, "max_per": 2}
    plain, moved = (model().recommend(**options, jitter=x) for x in (0, 1))
    assert moved.filter(rank=4)["item_id"].to_list() == [3] * 60
    added = moved.join(plain, ["user_id", "item_id"], "anti")
    assert (
        len(added)
        == added["user_id"].n_unique()
        == moved.filter(jitter=1)["user_id"].n_unique()
        > 9
    )
    held = moved.join(pages.items(), "item_id").drop_nulls("creator").group_by("user_id", "creator")
    assert held.len()["len"].max() == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pinned": {1: 0}}, "1 at rank 0. Ranks are whole numbers from 1 to n = 10"),
        ({"pinned": {1: 11}}, "from 1 to n = 10"),
        ({"pinned": {1: "2"}}, "rank '2'"),
        ({"pinned": {1: 2, 3: 2}}, "both 1 and 3 at rank 2"),
        ({"max_per": {"brand": 1}}, "names 'brand', and the model's facets are 'creator'"),
        ({"max_per": 0}, "Setting max_per"),
        ({"max_per": 1, "policy": "mmr"}, "With a policy"),
        ({"blocked": [None]}, "no id|not an id"),
        ({"above": {"id": [1]}}, "no column 'item_id'|not a table"),
        ({"context": "home"}, "a value for each column"),
        ({"context": {"surface": ["home"]}}, "takes one value"),
    ],
    ids=str,
)
def test_bad_rules_are_refused_by_every_call(options, message):
    for call in (
        lambda: model().recommend([0], **options),
        lambda: model().rerank({"user_id": [0], "item_id": [1], "score": [1]}, **options),
        lambda: model().rerank_one(0, [1], [1], **options),
    ):
        with pytest.raises(ur.InputError, match=message):
            call()
