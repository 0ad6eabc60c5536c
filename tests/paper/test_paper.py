import re
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from small_logs import membership, ragged, tribes

from upliftrec.backends.als import ALS
from upliftrec.backends.factors import Factors
from upliftrec.backends.popularity import Popularity
from upliftrec.backends.pretrained import Embeddings
from upliftrec.backends.top import top_items
from upliftrec.data.catalog import Catalog, Membership
from upliftrec.data.impressions import Impressions
from upliftrec.data.lists import Candidates
from upliftrec.data.ragged import Ragged
from upliftrec.errors import InputError
from upliftrec.paper import AdrfSettings, MtefSettings, PaperStages, fit_mtef
from upliftrec.paper.samples import Samples
from upliftrec.persistence.modelfile import read_state, write_state
from upliftrec.ranking.plan import Plan

DATA = tribes(n_users=200, n_items=80, n_rows=60)
USERS = np.arange(200)
CLICKED = DATA.log.clicked()
SETTINGS = {"mtef": MtefSettings(neighbors=40, weight=1), "adrf": AdrfSettings(neighbors=40)}
both = pytest.mark.parametrize("name", SETTINGS)


def fit(name, data=DATA, backend=None, **settings):
    stages = PaperStages(data, backend or ALS(factors=4))
    return stages.fit(SETTINGS[name].model_copy(update=settings))


fitted = cache(fit)


def recommend(model, users=USERS, catalog=None, **plan):
    return model.recommend(users, catalog or model.catalog, CLICKED.take(users), Plan(**plan)).index


def ranked(n_users=200, pinned=None):
    """For each user, 30 candidates in a random order."""
    rng = np.random.default_rng(1)
    item = np.concatenate([rng.permutation(80)[:30] for _ in range(n_users)]).astype(np.int32)
    score = np.tile(np.linspace(0.9, 0.6, 30), n_users)
    pins = np.arange(len(item)) % 30 == pinned
    return Candidates(
        np.arange(n_users + 1) * 30, item, score, DATA.catalog.categories.take(item), pins
    )


def counts(candidates, rows):
    return np.array([np.bincount(row, minlength=4) for row in candidates.item[rows] % 4])


@both
def test_lists_are_full_distinct_and_leave_out_clicks(name):
    for user, items in enumerate(recommend(fitted(name))):
        assert len(set(items) - set(CLICKED[user]) - {-1}) == 10


@both
def test_strength_zero_keeps_the_rankers_list_and_one_does_not(name):
    model, candidates = fitted(name), ranked()
    own = candidates.indptr[:-1, None] + np.arange(10)
    kept = model.rerank(USERS, candidates, Plan(strength=0))
    np.testing.assert_array_equal(kept.index, own)
    np.testing.assert_array_equal(kept.score, candidates.score[own])
    assert (model.rerank(USERS, candidates, Plan()).index != own).any(1).mean() > 0.5
    best = top_items(model.scorer, USERS, 10, CLICKED, DATA.catalog.available).item
    np.testing.assert_array_equal(recommend(model, strength=0).ravel(), best)


def test_adrf_gives_more_slots_to_the_category_that_a_user_likes():
    candidates = ranked()
    before, after = (
        counts(candidates, fitted("adrf").rerank(USERS, candidates, Plan(strength=s)).index)
        for s in (0, 1)
    )
    assert (after - before)[USERS, USERS % 4].mean() > 0.5


@pytest.mark.parametrize("shift", [0, 1, 2])
def test_adrf_keeps_max_shift_in_places_of_the_list(shift):
    candidates = ranked()
    before, after = (
        counts(candidates, fitted("adrf").rerank(USERS, candidates, plan).index)
        for plan in (Plan(strength=0), Plan(max_shift=shift))
    )
    assert abs(after - before).max() == shift


@both
@pytest.mark.parametrize("strength", [0, 1])
def test_a_pinned_row_is_kept(name, strength):
    rows = fitted(name).rerank(USERS, ranked(pinned=29), Plan(strength=strength)).index
    assert (rows % 30 == 29).sum(1).tolist() == [1] * 200


@both
def test_explore_is_refused(name):
    with pytest.raises(InputError, match="mtef and adrf do not estimate"):
        fitted(name).rerank(USERS, ranked(), Plan(explore=1))


@both
def test_limits_that_do_not_bind_change_nothing(name):
    free, limited = (
        fitted(name).rerank(USERS, ranked(), plan).index
        for plan in (Plan(), Plan(slots=np.tile([0, 10], (4, 1))))
    )
    assert (free == limited).all()


@both
def test_a_list_does_not_depend_on_the_batch(name):
    users = np.array([7, -1, 3])
    together = recommend(fitted(name), users)
    assert (together >= 0).all()
    for user, items in zip(users, together, strict=True):
        assert recommend(fitted(name), np.array([user]))[0].tolist() == items.tolist()


@both
def test_unknown_items_of_new_categories_stay_in_the_running(name):
    categories = Membership.single(np.array([5, 5, 0]), 6)
    candidates = Candidates(
        np.array([0, 0, 3]), np.array([-1, 90, 0], np.int32), np.array([1, 0.9, 0]), categories
    )
    rows = fitted(name).rerank(np.array([1, -1]), candidates, Plan(n=2)).index
    assert rows.tolist() == [[-1, -1], [0, 1]]


@both
def test_new_items_follow_the_fitted_ones_and_retired_ones_go(name):
    today = Catalog.plain(Membership.single(np.append(np.arange(80) % 4, [4, 4]), 5))
    today.available[1:80] = False
    exclude = ragged([[0], [], [81]])
    lists = fitted(name).recommend(USERS[:3], today, exclude, Plan(n=4, strength=0))
    assert lists.index.tolist() == [[80, 81, -1, -1], [0, 80, 81, -1], [0, 80, -1, -1]]


@both
def test_effects_find_each_tribes_category_within_ordered_bounds(name):
    effects = fitted(name).effects(USERS, CLICKED)
    assert (np.diff([0 * effects.ctr, effects.low, effects.ctr, effects.high], axis=0) >= 0).all()
    assert effects.high.max() == 1
    assert (effects.ctr[:, :, 2].argmax(1) == USERS % 4).mean() > 0.95
    assert not effects.supported[..., -1].any()
    average = fitted(name).effects(None, CLICKED)
    assert average.ctr.shape == (1, 4, 10)
    assert average.current_share.sum() == pytest.approx(1)
    assert average.recommended_share.sum() == pytest.approx(1)


@both
def test_rewards_in_any_unit_give_the_same_lists(name):
    log = replace(DATA.log, outcome=DATA.log.outcome * 64, kind="reward")
    model = fit(name, replace(DATA, log=log))
    np.testing.assert_array_equal(recommend(model), recommend(fitted(name)))
    assert model.effects(USERS, CLICKED).ctr.max() > 32


@both
def test_folding_in_personalises_a_new_user_and_leaves_others_alone(name):
    model = fitted(name)
    items = np.array([2, 6, 10, 14, 18, 22, 500, -1], np.int32)
    recent = Impressions(np.array([0, 0, 8]), items, np.ones(8, np.float32), 80)
    folded = model.fold_in(np.array([5, -1]), recent, model.catalog)
    users = np.array([0, 1, -1])
    after = folded.recommend(users, model.catalog, Ragged.empty(3), Plan()).index
    before = model.recommend(np.array([5, -1]), model.catalog, Ragged.empty(2), Plan()).index
    np.testing.assert_array_equal(after[[0, 2]], before)
    assert (after[1] % 4 == 2).mean() >= 0.7
    assert folded.effects(users[1:2], Ragged.empty(2)).ctr[0, :, 2].argmax() == 2


@dataclass
class Theirs:
    """A third party's backend, which cannot fold in and cannot be saved."""

    sizes: list = field(default_factory=list)

    def fit(self, data):
        self.sizes.append(data.log.n_users)
        scorer = ALS(factors=4).fit(data)
        return type("TheirScorer", (Factors,), {})(scorer.user, scorer.item)


def embeddings():
    scorer = ALS(factors=4).fit(DATA)
    return Embeddings(scorer.user, scorer.item)


@pytest.mark.parametrize("backend", [ALS, Popularity, Theirs, embeddings])
def test_any_backend_is_saved_finds_the_tribes_and_folds_in(backend, tmp_path):
    model = fit("mtef", backend=backend())
    write_state(model, tmp_path / "model")
    loaded = read_state(tmp_path / "model")
    np.testing.assert_array_equal(recommend(loaded), recommend(model))
    folded = loaded.fold_in(np.full(200, -1), DATA.log, loaded.catalog)
    for each in (loaded, folded):
        assert (each.effects(USERS, CLICKED).ctr[:, :, 2].argmax(1) == USERS % 4).mean() > 0.9


def test_stages_run_again_only_when_their_settings_change():
    backend = Theirs()
    stages = PaperStages(DATA, backend)
    stages.fit(MtefSettings())
    changed = AdrfSettings(groups=2, bins=5, neighbors=20, debias=3)
    reused = stages.fit(changed)
    assert backend.sizes == [200, 400]
    fresh = PaperStages(DATA, Theirs()).fit(changed)
    np.testing.assert_array_equal(reused.curves.ctr, fresh.curves.ctr)


def test_ready_made_samples_and_groups_are_used():
    samples = Samples(ragged([[0], [1]]), np.full((2, 2), 0.5), np.array([[0.25, 1], [0.75, 1]]))
    model = fit_mtef(DATA, MtefSettings(bins=2), samples=samples, groups=np.array([0, 1, 1, 0]))
    assert model.curves.ctr[0].tolist() == [[0, 0.5, 0], [0, 1, 0]]
    with pytest.raises(InputError, match="one column per group"):
        fit_mtef(DATA, MtefSettings(), samples=samples)


@both
@pytest.mark.parametrize("categorised", [True, False])
def test_one_category_and_settings_beyond_the_data_are_clamped(name, categorised):
    small = tribes(n_users=4, n_items=3, n_rows=6, n_categories=1)
    data = replace(small, catalog=Catalog.plain(membership([[0]] * 3, 1), categorised))
    model = fit(name, data, groups=50, neighbors=999, propensity_neighbors=999)
    model.check()
    lists = model.recommend(USERS[:1], model.catalog, Ragged.empty(1), Plan(n=4))
    assert sorted(lists.index[0]) == [-1, 0, 1, 2]


def test_the_pool_is_capped_and_says_so():
    model = fit("mtef", max_samples=50)
    assert len(model.pool.vectors) == 50
    assert any("max_samples = 50" in note for note in model.notes)


def test_a_log_without_a_sample_is_refused():
    with pytest.raises(InputError, match="no sample"):
        fit("mtef", tribes(n_rows=1))


@pytest.mark.parametrize("kind", [MtefSettings, AdrfSettings])
def test_the_manual_lists_every_setting_with_its_default(kind):
    page = (Path(__file__).parents[2] / "docs" / "paper-method.md").read_text(encoding="utf-8")
    for name, setting in kind.model_fields.items():
        assert setting.description
        assert re.search(rf"\| `{name}` \|[^|]*\| {setting.default} \|", page), name
