"""Worlds whose true click model is known, so that any lists can be scored exactly."""

from upliftrec.presets import PRESETS
from upliftrec.simulation.deployment import Reranker, deploy
from upliftrec.simulation.feedback import Recommender, feedback_loop
from upliftrec.simulation.files import write_world
from upliftrec.simulation.settings import WorldSettings
from upliftrec.simulation.world import World, simulate

__all__ = [
    "PRESETS",
    "Recommender",
    "Reranker",
    "World",
    "WorldSettings",
    "deploy",
    "feedback_loop",
    "simulate",
    "write_world",
]
