import numpy as np
import pytest
from small_logs import membership, ragged

from upliftrec.stats import metrics

CATEGORIES = membership([[0], [0], [1], [2], [0, 3], [3]], 4)


def test_a_miss_or_no_list_is_zero_and_no_truth_is_undefined():
    lists = np.array([[5, -1, -1], [-1, -1, -1], [0, 1, 2]])
    for metric in (metrics.recall, metrics.ndcg):
        np.testing.assert_array_equal(metric(lists, ragged([[0], [0], []])), [0, 0, np.nan])


def test_a_perfect_list_has_ndcg_one_even_with_more_truth_than_places():
    assert metrics.ndcg(np.array([[3, 1]]), ragged([[0, 1, 2, 3]])) == pytest.approx([1])


def test_ndcg_discounts_by_rank():
    value = metrics.ndcg(np.array([[9, 8, 1]]), ragged([[1, 2]]))
    assert value == pytest.approx([0.5 / (1 + 1 / np.log2(3))])


def test_an_item_is_unexpected_if_any_of_its_categories_is():
    lists, truth = np.array([[0, 4], [0, 1]]), ragged([[0, 3, 4], [0]])
    value = metrics.rue(lists, truth, CATEGORIES, ragged([[0, 1], [0]]))
    np.testing.assert_array_equal(value, [0.5, np.nan])


def test_rup_counts_only_unpopular_items():
    popular = metrics.popular_items(ragged([[1, 2], [1, 2], [3]]), 10)
    assert np.flatnonzero(popular).tolist() == [1]
    assert metrics.rup(np.array([[1, 2]]), ragged([[1, 2, 3]]), popular).tolist() == [0.5]


def test_familiar_categories_are_the_most_clicked_with_ties_to_the_lower_code():
    familiar = metrics.familiar_categories(ragged([[2, 3, 4, 5], [], [3]]), CATEGORIES, top=2)
    assert [familiar[u].tolist() for u in range(3)] == [[1, 3], [], [2]]


def test_coverage_and_entropy_split_an_item_between_its_categories():
    lists = np.array([[4, 2, -1], [0, 1, -1], [-1, -1, -1]])
    assert metrics.category_coverage(lists, CATEGORIES).tolist() == [0.75, 0.25, 0]
    assert metrics.category_entropy(lists, CATEGORIES).tolist() == [1.5, 0, 0]
