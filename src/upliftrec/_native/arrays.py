"""Names for the kinds of array that the numerical layers pass around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Bools = NDArray[np.bool_]
Array = NDArray[Any]

# Kernels cast scalars to NumPy's types, so that each is compiled for one signature.
Int = int | np.integer[Any]
Real = float | np.floating[Any]
