"""Every exercise, in the order of the course, and finding one by its name or its file."""

import difflib
from dataclasses import replace
from pathlib import Path

from minimtvc.course.exercises import bugs, homework, own_cells, own_layers, rules
from minimtvc.course.exercises import practice_algorithms as algorithms
from minimtvc.course.exercises import practice_layers as steps
from minimtvc.course.exercises import practice_sequences as sequences
from minimtvc.course.exercises.answers import run_module
from minimtvc.course.exercises.exercise import Exercise, describe_failure
from minimtvc.data.tables import FilePath
from minimtvc.errors import InputError

_ALL: tuple[Exercise, ...] = (
    *rules.EXERCISES,
    algorithms.SMOOTHING,
    algorithms.PERPLEXITY,
    steps.LINEAR,
    steps.CROSS_ENTROPY,
    steps.EMBEDDING,
    algorithms.UNROLL,
    steps.RNN_STEP,
    sequences.RNN_THROUGH_TIME,
    algorithms.NUMERICAL_GRADIENT,
    algorithms.CLIPPING,
    steps.LSTM_STEP,
    sequences.LSTM_THROUGH_TIME,
    sequences.BILSTM,
    steps.DROPOUT,
    steps.ATTENTION,
    sequences.ATTENTIVE_DECODER,
    algorithms.BEAM_SEARCH,
    algorithms.ROUGE_L,
    sequences.PREDICTION,
    steps.SHARED_PARAMETER,
    algorithms.ADAM,
    *homework.EXERCISES,
    *own_layers.EXERCISES,
    *own_cells.EXERCISES,
    *bugs.EXERCISES,
)
EXERCISES = {exercise.name: exercise for exercise in _ALL}


def find(name: Exercise | FilePath) -> Exercise:
    """One of ours by name, or an instructor's by the path of the file that defines it."""
    if isinstance(name, Exercise):
        return name
    path, spelled = Path(name), str(name).strip().lower().replace("_", "-")
    if spelled in EXERCISES:
        return EXERCISES[spelled]
    if path.suffix != ".py" or not path.is_file():
        guesses = [known for known in EXERCISES if known.startswith(spelled)]
        guesses = guesses or difflib.get_close_matches(spelled.removesuffix(".py"), EXERCISES, n=1)
        hint = f"Did you mean {guesses[0]}?" if guesses else "See: minimtvc exercise list"
        raise InputError(f"There is no exercise or exercise file {str(name)!r}. {hint}")
    try:
        exercise = run_module(path).get("EXERCISE")
    except Exception as error:
        raise InputError(f"{path} does not run. {describe_failure(error)}") from None
    if not isinstance(exercise, Exercise):
        raise InputError(
            f"{path} defines no EXERCISE. To check an answer, give the exercise's name first."
        )
    return replace(exercise, file=path.name)


def find_for_answer(name: str, file: Path | None = None) -> tuple[Exercise, Path]:
    """An exercise and the student's file for it, given a name or only that file."""
    path = Path(name)
    ours = EXERCISES.get(path.stem.replace("_", "-"))
    if file is None and ours and path.is_file():
        return ours, path
    exercise = find(name)
    return exercise, file or Path(f"{exercise.identifier}.py")
