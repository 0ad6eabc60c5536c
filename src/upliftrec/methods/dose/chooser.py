"""What users choose to rate. In a rating log the choice is itself a sign of interest."""

from dataclasses import replace

import numpy as np

from upliftrec.backends.als import ALS
from upliftrec.backends.factors import Factors
from upliftrec.backends.protocol import Training


def fit_chooser(data: Training, half_life: float | None) -> Factors:
    chosen = replace(data.log, outcome=np.ones(len(data.log), np.float32))
    return ALS().fit(replace(data, log=chosen))
