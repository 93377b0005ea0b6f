"""Exercises, judged by the gradient checker. See docs/exercises.md."""

from minimtvc.course.exercises.desk import as_part, check, names, start, starter
from minimtvc.course.exercises.gradient_exercise import GradientExercise
from minimtvc.course.exercises.value_exercise import ValueExercise

__all__ = ["GradientExercise", "ValueExercise", "as_part", "check", "names", "start", "starter"]
