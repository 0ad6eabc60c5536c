"""Hold part of a log out, and score lists against it: ids and tables in, tables out."""

from upliftrec.evaluation.holdout import split
from upliftrec.evaluation.scoring import evaluate

__all__ = ["evaluate", "split"]
