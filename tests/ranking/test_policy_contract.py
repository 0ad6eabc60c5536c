"""What every re-ranking policy must do."""

import numpy as np
import pytest
from policy_cases import random_user, random_vectors, select
from small_models import fitted, world

from upliftrec._native.threads import limit_threads
from upliftrec.errors import InputError
from upliftrec.ranking.policies.protocol import Policy
from upliftrec.ranking.policies.registry import POLICIES, make_policy

VECTORS = random_vectors(np.random.default_rng(0))


@pytest.fixture(params=POLICIES)
def policy(request):
    return make_policy(request.param)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def test_is_a_policy_with_documented_settings(policy):
    assert isinstance(policy, Policy)
    assert all(field.description for field in type(policy).model_fields.values())


def test_lists_hold_distinct_rows_of_their_own_user(policy, rng):
    sizes = [25, 0, 1, 3, 10, 60, 0]
    lists = select(policy, VECTORS, [random_user(rng, candidates=m) for m in sizes], 10)
    for chosen, m in zip(lists, sizes, strict=True):
        assert len(set(chosen)) == len(chosen) == min(m, 10)
        assert set(chosen) <= set(range(m))


def test_no_users(policy):
    assert select(policy, VECTORS, [], 10) == []


def test_changes_some_lists(policy, rng):
    lists = select(policy, VECTORS, [random_user(rng) for _ in range(10)], 5)
    assert any(set(chosen) != set(range(5)) for chosen in lists)


def test_neither_batch_nor_threads_matter(policy, rng):
    users = [random_user(rng) for _ in range(300)]
    users[0]["score"] = users[0]["score"].round(1)
    with limit_threads(2):
        together = select(policy, VECTORS, users, 5)
    with limit_threads(1):
        assert select(policy, VECTORS, users[::-1], 5) == together[::-1]
    assert select(policy, VECTORS, users[:1], 5) == together[:1]


def test_pinned_rows_are_held(policy, rng):
    for count in (1, 3, 5, 8):
        pinned = set(rng.choice(25, count, replace=False).tolist())
        [chosen] = select(policy, VECTORS, [random_user(rng) | {"pinned": pinned}], 5)
        assert len(set(chosen)) == 5
        assert len(pinned & set(chosen)) == min(count, 5)


def test_pinning_a_chosen_row_changes_nothing(policy, rng):
    user = random_user(rng)
    [chosen] = select(policy, VECTORS, [user], 5)
    assert select(policy, VECTORS, [user | {"pinned": {chosen[3]}}], 5) == [chosen]


@pytest.mark.parametrize(("scale", "shift"), [(100, 0), (1, -5), (1e-9, 0), (1.7e308, 0)])
def test_the_scale_of_scores_does_not_matter(policy, rng, scale, shift):
    users = [random_user(rng) for _ in range(5)]
    moved = [user | {"score": scale * (2 * user["score"] - 1) + shift} for user in users]
    assert select(policy, VECTORS, moved, 8) == select(policy, VECTORS, users, 8)


def test_unknown_items_stay_in_the_running(policy, rng):
    user = random_user(rng, candidates=12)
    user["item"][[0, 5]] = -1, 999
    user["clicked"] = [*user["clicked"], 70]
    [chosen] = select(policy, VECTORS, [user], 12)
    assert sorted(chosen) == list(range(12))
    assert chosen.index(0) < 11


def test_with_only_unknown_items_the_rankers_list_stands(policy, rng):
    user = random_user(rng) | {"item": np.arange(100, 125)}
    assert select(policy, VECTORS, [user], 6) == [list(range(6))]


def test_an_unknown_user_gets_a_full_list_that_starts_well(policy, rng):
    [chosen] = select(policy, VECTORS, [random_user(rng, seen=0)], 6)
    assert len(set(chosen)) == 6
    assert 0 in chosen


@pytest.mark.filterwarnings("error")
def test_equal_vectors_and_equal_scores(policy):
    for vectors in (np.zeros((9, 2)), np.ones((9, 2))):
        user = {"score": np.ones(9), "clicked": [0]}
        assert select(policy, vectors, [user], 4, [[0]] * 9) == [[0, 1, 2, 3]]


def test_policies_are_found_by_name_path_or_object():
    mine = make_policy("upliftrec.ranking.policies.dpp:DPP", {"relevance": "0.2"})
    assert mine == make_policy("dpp", {"relevance": 0.2})
    assert make_policy(mine) is mine
    with pytest.raises(InputError, match="mmr, pmf"):
        make_policy("mrr")
    with pytest.raises(InputError, match="relevance = 1"):
        make_policy("dpp", {"relevance": 1})


def test_a_policy_can_index_the_categories_of_candidates_and_of_items():
    class Reader:
        def select(self, candidates, knowledge, n):
            self.rows = [candidates.categories[row] for row in range(len(candidates.categories))]
            self.items = [knowledge.categories[item] for item in candidates.item]
            return np.arange(n)[None]

    model, items, reader = fitted(), world().items.head(40), Reader()
    model.rerank_one(0, items["item_id"].to_numpy(), -np.arange(40.0), policy=reader)
    assert items["category"].str.contains("|", literal=True).any()
    for codes in (reader.rows, reader.items):
        names = [{model.categories[code] for code in x} for x in codes]
        assert names == [set(x.split("|")) for x in items["category"]]
