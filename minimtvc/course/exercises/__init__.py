"""Exercises, judged by the gradient checker. See docs/exercises.md."""

from minimtvc.course.exercises.kinds import GradientExercise, ValueExercise
from minimtvc.course.exercises.student import as_part, check, names, start, starter

__all__ = ["GradientExercise", "ValueExercise", "as_part", "check", "names", "start", "starter"]
