"""Searching settings with Optuna."""

from btdqn.studies.tuning.study import tune

__all__ = ["tune"]
