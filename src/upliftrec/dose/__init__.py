"""The default method: within-user dose curves, a response model, and exact list allocation."""

from upliftrec.dose.fitting import fit
from upliftrec.dose.settings import DoseSettings

__all__ = ["DoseSettings", "fit"]
