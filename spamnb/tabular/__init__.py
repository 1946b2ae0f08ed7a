"""Naive Bayes for tables that mix categories, numbers and texts."""

from spamnb.tabular.mixed import MixedNB

__all__ = ["MixedNB"]
