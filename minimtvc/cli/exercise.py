from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from minimtvc.errors import InputError

app = Typer(
    no_args_is_help=True,
    help="List, start, check and grade exercises.\n\nExample: minimtvc exercise start lstm-step",
)

Name = Annotated[str, Argument(help="An exercise's name, or an instructor's exercise file.")]


@app.command("list")
def list_all() -> None:
    """List the exercises, in the order of the course.

    Example: minimtvc exercise list
    """
    from minimtvc.course.exercises.catalogue import EXERCISES

    for exercise in EXERCISES.values():
        print(f"{exercise.name:<26}{exercise.kind:<14}{exercise.title}")


@app.command()
def start(
    name: Name,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write the file.")] = Path(),
    student: Annotated[
        str | None, Option(help="Chooses the bug to find. Default: your login name.")
    ] = None,
) -> None:
    """Write an exercise's file, without overwriting one.

    Example: minimtvc exercise start lstm-step
    """
    from minimtvc.course import exercises

    print(exercises.start(name, out, student=student))


@app.command()
def check(
    name: Name,
    file: Annotated[Path | None, Argument(help="A .py file or notebook. Default: NAME.py")] = None,
    hints: Annotated[int, Option(min=0, help="How many hints to show.")] = 0,
    seed: Annotated[int | None, Option(min=0, help="Repeat the same inputs.")] = None,
) -> None:
    """Judge your answer on fresh random inputs.

    Example: minimtvc exercise check lstm-step --hints 1
    """
    from minimtvc.course import exercises
    from minimtvc.course.exercises.catalogue import find_for_answer

    exercise, file = find_for_answer(name, file)
    result = exercises.check(exercise, file, hints=hints, seed=seed)
    print(repr(result).replace("add hints=", "add --hints "))
    raise Exit(0 if result.ok else 1)


@app.command()
def grade(
    folder: Annotated[Path, Argument(help="Holds a folder, .py file or notebook a student.")],
    assigned: Annotated[
        list[str] | None,
        Option("--exercise", metavar="NAME[=POINTS]", help="Repeatable. Default: all handed in."),
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write the marks.")] = Path("grades"),
    single: Annotated[bool, Option("--single", help="FOLDER is one student's.")] = False,
    time_limit: Annotated[float, Option(help="Seconds an answer.")] = 60,
    seed: Annotated[int, Option(help="Draws the inputs, the same for all.")] = 0,
    jobs: Annotated[int | None, Option(help="Answers at once. Default: one a core.")] = None,
) -> None:
    """Mark a class. This runs students' code, and is no security sandbox.

    Example: minimtvc exercise grade submissions --exercise gru=20 --exercise bug-lstm=5
    """
    from minimtvc.course import grading

    exercises = dict(map(_name_and_points, assigned or []))
    marks = grading.grade(
        folder, out, exercises=exercises, single=single, time_limit=time_limit, seed=seed, jobs=jobs
    )
    print(f"Marked {len(marks)}: {out / 'grades.csv'}")


def _name_and_points(text: str) -> tuple[str, float]:
    from minimtvc.course.grading.grader import DEFAULT_POINTS

    name, equals, points = text.rpartition("=")
    try:
        return (name.strip(), float(points)) if equals else (text, DEFAULT_POINTS)
    except ValueError:
        raise InputError(f"--exercise {text}: the points must be a number, such as 2.5.") from None
