"""The re-ranking policies, by name."""

from collections.abc import Mapping
from typing import Any

from upliftrec.core.plugins import build
from upliftrec.policies.protocol import Policy

POLICIES = {
    "mmr": "upliftrec.policies.mmr:MMR",
    "pmf": "upliftrec.policies.pmf:PMF",
    "dpp": "upliftrec.policies.dpp:DPP",
    "calibration": "upliftrec.policies.calibration:Calibration",
    "linucb": "upliftrec.policies.linucb:LinUCB",
    "hcb": "upliftrec.policies.hcb:HCB",
}


def make_policy(spec: str | Policy, settings: Mapping[str, Any] | None = None) -> Policy:
    """The policy for a name, a `mypackage:Mine` or a ready object.

    >>> make_policy("mmr", {"relevance": 0.5})
    MMR(rescale=True, relevance=0.5)
    """
    return build(spec, settings or {}, POLICIES, "policy", "select")
