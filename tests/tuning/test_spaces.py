import pytest

from upliftrec.backends.registry import BACKENDS, make_backend
from upliftrec.paper import AdrfSettings, MtefSettings
from upliftrec.ranking.policies.registry import POLICIES, make_policy
from upliftrec.tuning.search import Range
from upliftrec.tuning.spaces import backend_space, method_space, policy_space


def points(space):
    for name, values in space.items():
        for value in (values.low, values.high) if isinstance(values, Range) else values:
            yield {name: value}


@pytest.mark.parametrize("name", sorted(set(BACKENDS) - {"random", "popularity"}))
def test_backends_accept_their_spaces(name):
    assert [make_backend(name, point) for point in points(backend_space(name))]


@pytest.mark.parametrize("name", POLICIES)
def test_policies_accept_their_spaces(name):
    assert [make_policy(name, point) for point in points(policy_space(name))]


@pytest.mark.parametrize(("name", "settings"), [("mtef", MtefSettings), ("adrf", AdrfSettings)])
@pytest.mark.parametrize(("samples", "n"), [(1, 1), (220, 10), (10**6, 1000)])
def test_methods_accept_their_spaces(name, settings, samples, n):
    assert [settings(**point) for point in points(method_space(name, samples, n))]
