import numpy as np
import polars as pl
import pytest
from small_logs import membership

from upliftrec import stages


def test_the_marginal_effect_is_null_where_a_bin_is_missing():
    ctr = np.tile([0, 0.5, 0.25, 0, 0.75], (1, 5, 1))
    curves = stages.Curves(ctr, 0 * ctr, (ctr > 0) * 1.0)
    shares = np.array([[0, 0.25, 0.5, 0.75, 1]])
    assert stages.marginal_effects(curves, shares, null_effect=9).tolist() == [
        [0.5, -0.25, 9, 9, 9]
    ]
    assert stages.marginal_effects(curves, shares, step=2)[0, 2] == 0.25


@pytest.mark.parametrize("seed", range(10))
def test_lists_equal_a_full_sort_of_the_adjusted_scores(seed):
    rng = np.random.default_rng(seed)
    groups = [rng.choice(3, rng.integers(1, 3), replace=False) for _ in range(30)]
    score = np.sort(rng.integers(0, 9, 30))[::-1] / 8
    effects, pinned = rng.integers(-2, 3, (1, 3)) / 4, rng.random(30) < seed / 60
    candidates = stages.Candidates(
        np.array([0, 30]), np.arange(30), score, membership(groups, 3), pinned
    )
    adjusted = score + [0.5 * effects[0, own].mean() for own in groups]
    chosen = sorted(range(30), key=lambda row: (not pinned[row], -adjusted[row]))[:8]
    lists = stages.mtef_lists(candidates, effects, weight=0.5, n=8)
    assert lists.index[0].tolist() == sorted(chosen, key=lambda row: (-adjusted[row], row))


def test_scores_on_another_scale_are_mapped_first():
    for scores in ([1, 0.6, 0], [100, 60, 0], [-4, -4.4, -5]):
        candidates = stages.make_candidates([[0, 1, 2]], [scores], [0, 1, 1])
        lists = stages.mtef_lists(candidates, np.array([[0, 1.0]]), weight=0.5, n=2)
        assert lists.index.tolist() == [[1, 0]]
        assert lists.score[0] == pytest.approx([1.1, 1])


def test_the_authors_coat_lists_and_metrics_exactly(data):
    folder = data / "coat" / "published"
    given = np.load(folder / "stage_inputs.npz")
    table = pl.read_parquet(folder / "candidates.parquet").sort("user_id", maintain_order=True)
    users = table["user_id"].unique().sort().to_numpy()
    items, scores = (table[name].to_numpy().reshape(131, 100) for name in ("item_id", "score"))
    candidates = stages.make_candidates(items, scores, given["item_group"])

    samples = given["sample_embedding"], given["treatment"]
    propensity = stages.propensity(*samples, bins=6, neighbors=100)
    curves = stages.adrf(
        given["user_embedding"][users],
        *samples,
        given["outcome"],
        propensity,
        bins=6,
        neighbors=80,
        debias=0.5,
    )
    effects = stages.marginal_effects(curves, stages.list_shares(candidates, 10), null_effect=0.05)
    ours = candidates.item[stages.mtef_lists(candidates, effects, weight=0.4, n=10).index]

    theirs = pl.read_csv(folder / "mtef_lists.csv").sort("user_id", "rank")
    np.testing.assert_array_equal(ours, theirs["item_id"].to_numpy().reshape(131, 10))

    def per_user(rows, values):
        return stages.Ragged.from_pairs(rows["user_id"].to_numpy(), values, 290).take(users)

    catalog = pl.read_csv(data / "coat" / "items.csv").sort("item_id")
    names, category = np.unique(catalog["category"].to_list(), return_inverse=True)
    categories = stages.Membership.single(category, len(names))
    test, known = (pl.read_csv(folder / f"{name}.csv") for name in ("test", "familiar_categories"))
    truth = per_user(test, test["item_id"].to_numpy())
    familiar = per_user(known, np.searchsorted(names, known["category"].to_list()))
    popular = np.isin(np.arange(300), pl.read_csv(folder / "popular_items.csv")["item_id"])
    for lists, published in [
        (candidates.item.reshape(131, 100)[:, :10], [0.0875, 0.0416, 0.0836, 0.0649]),
        (ours, [0.1027, 0.0504, 0.0984, 0.0810]),
    ]:
        values = [
            stages.recall(lists, truth),
            stages.ndcg(lists, truth),
            stages.rue(lists, truth, categories, familiar),
            stages.rup(lists, truth, popular),
        ]
        assert np.nanmean(values, axis=1).round(4).tolist() == published
