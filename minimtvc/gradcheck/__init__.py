"""A gradient checker that gives a verdict, a place and a cause. See docs/gradcheck.md."""

from minimtvc.gradcheck.checker import check, check_layer
from minimtvc.gradcheck.report import CAUSES, Report

__all__ = ["CAUSES", "Report", "check", "check_layer"]
