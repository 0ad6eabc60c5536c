"""Backends that learn from clicks as they are: MF, FM and LightGCN."""

from typing import ClassVar

from upliftrec.backends.trained.base import Trained
from upliftrec.backends.trained.settings import FMSettings, LightGCNSettings, MFSettings


class MF(MFSettings, Trained):
    """Logistic matrix factorisation of clicks against sampled negatives."""

    model: ClassVar[str] = "mf:MFModel"


class FM(FMSettings, Trained):
    """A factorisation machine over ids, categories and features, with batch normalisation."""

    model: ClassVar[str] = "fm:FMModel"


class LightGCN(LightGCNSettings, Trained):
    """Vectors smoothed over the graph of clicks, trained to rank clicks above other items."""

    model: ClassVar[str] = "lightgcn:LightGCNModel"
