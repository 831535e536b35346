"""Simulate, fit and score, many times over."""

from sparseggm.studies.run import study, summarize_study

__all__ = ["study", "summarize_study"]
