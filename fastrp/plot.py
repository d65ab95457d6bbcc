"""Draws a `Report`. Importing this module needs matplotlib."""

from __future__ import annotations

from typing import Any

from fastrp.report import Report
from fastrp.report._figure import Figure, draw

__all__ = ["plot_report"]


def plot_report(report: Report, axes: Any = None) -> Figure:
    """Draw a report, as `Report.plot` does. Bands reach two standard errors from the mean."""
    return draw(report, axes)
