"""Marking a class. See docs/grading.md. This is no security sandbox."""

from minimtvc.course.grading.grader import grade

__all__ = ["grade"]
