"""Judges one answer, in a process of its own: EXERCISE ANSWER_FILE SEED RESULT_FILE."""

import json
import os
import sys
from pathlib import Path

import numpy as np

from minimtvc.course.exercises.answers import load_answer
from minimtvc.course.exercises.catalogue import find
from minimtvc.course.exercises.judging import judge
from minimtvc.seeds import derive_seed

if __name__ == "__main__":
    name, answer_file, seed, result_file = sys.argv[1:]
    exercise = find(name)
    generator = np.random.default_rng(derive_seed(seed, exercise.name))
    sys.argv[:] = [answer_file]
    result = judge(
        exercise, lambda: load_answer(Path(answer_file), exercise.answer_names), generator
    )
    flags = result.flags if result.loaded else ["does not load"]
    Path(result_file).write_bytes(json.dumps([result.score, repr(result), flags]).encode())
    os._exit(0)  # without waiting for any thread that the answer has left running
