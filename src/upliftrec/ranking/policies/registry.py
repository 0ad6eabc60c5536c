"""The re-ranking policies, by name."""

from collections.abc import Mapping
from typing import Any

from upliftrec.ranking.policies.protocol import Policy
from upliftrec.settings import build

POLICIES = {
    "mmr": "upliftrec.ranking.policies.mmr:MMR",
    "pmf": "upliftrec.ranking.policies.pmf:PMF",
    "dpp": "upliftrec.ranking.policies.dpp:DPP",
    "calibration": "upliftrec.ranking.policies.calibration:Calibration",
    "linucb": "upliftrec.ranking.policies.linucb:LinUCB",
    "hcb": "upliftrec.ranking.policies.hcb:HCB",
}


def make_policy(spec: str | Policy, settings: Mapping[str, Any] | None = None) -> Policy:
    """The policy for a name, a `mypackage:Mine` or a ready object.

    >>> make_policy("mmr", {"relevance": 0.5})
    MMR(rescale=True, relevance=0.5)
    """
    return build(spec, settings or {}, POLICIES, "policy", "select")
