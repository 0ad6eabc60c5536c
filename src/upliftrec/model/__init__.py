"""`UpliftRec`: ids in, ids out."""

from upliftrec.model.estimator import UpliftRec, load

__all__ = ["UpliftRec", "load"]
