# What a type checker reads in place of __init__.py, which imports each name only on first use.
from upliftrec.backends.protocol import Backend
from upliftrec.backends.tables import Embeddings, Scores
from upliftrec.data.log import Log
from upliftrec.data.sources import table
from upliftrec.errors import GuardError, InputError
from upliftrec.estimator import UpliftRec, load
from upliftrec.evaluation import evaluate, split
from upliftrec.evaluation.experiments import experiment
from upliftrec.ranking.policies.protocol import Policy
from upliftrec.reporting.report import report
from upliftrec.reproduction.run import reproduce
from upliftrec.simulation import simulate
from upliftrec.tuning.tuner import tune

__version__: str
FIRST_PROCESS: int
__all__ = [
    "Backend",
    "Embeddings",
    "GuardError",
    "InputError",
    "Log",
    "Policy",
    "Scores",
    "UpliftRec",
    "evaluate",
    "experiment",
    "load",
    "report",
    "reproduce",
    "simulate",
    "split",
    "table",
    "tune",
]
