"""The paper's two methods, `mtef` and `adrf` (Chen et al., SIGIR 2024, section 3)."""

from upliftrec.paper.fit import PaperStages, fit_adrf, fit_mtef
from upliftrec.paper.method import PaperMethod
from upliftrec.paper.settings import AdrfSettings, MtefSettings

__all__ = ["AdrfSettings", "MtefSettings", "PaperMethod", "PaperStages", "fit_adrf", "fit_mtef"]
