"""The report: whether to turn a model on, what it would change, and how far to trust it."""

from upliftrec.reporting.report import Report, report

__all__ = ["Report", "report"]
