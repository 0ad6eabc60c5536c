"""Read the log of an A/B test."""

from upliftrec.experiments.analysis import Experiment, experiment

__all__ = ["Experiment", "experiment"]
