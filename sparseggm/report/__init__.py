"""One self-contained page about a fitted model."""

from sparseggm.report.page import render_report, write_report

__all__ = ["render_report", "write_report"]
