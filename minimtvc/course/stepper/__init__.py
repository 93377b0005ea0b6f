"""The unrolling stepper: a real run, one step at a time, forward and then backward."""

from minimtvc.course.stepper.slider import Stepper

__all__ = ["Stepper"]
