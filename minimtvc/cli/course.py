"""The demo, the lessons, the checker and the exercises."""

import subprocess
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

import minimtvc
from minimtvc.cli.options import Device, PartOptions, parts_of
from minimtvc.errors import InputError, command_line


def demo(
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Default: runs/demo, then runs/demo-2, ...")
    ] = None,
    steps: Annotated[int | None, Option(help="Updates of captioning.")] = None,
    cell: Annotated[
        str | None, Option(metavar="EXERCISE", help="Use your answer, such as lstm-step or gru.")
    ] = None,
    attention: Annotated[
        str | None, Option(metavar="EXERCISE", help="Use your answer, such as attention.")
    ] = None,
    loop: Annotated[
        str | None, Option(metavar="EXERCISE", help="Use your answer, such as lstm-through-time.")
    ] = None,
    parts: PartOptions = None,
    device: Device = "auto",
) -> None:
    """Train all three tasks on generated videos of shapes, in a minute or two.

    Example: minimtvc demo --out runs/shapes
    """
    names = {"cell": cell, "attention": attention, "loop": loop}
    answers = [f"{kind}={name}" for kind, name in names.items() if name]
    print(minimtvc.demo(out, steps=steps, device=device, **parts_of(answers + (parts or []))))


def lessons(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to put them.")],
    opened: Annotated[bool, Option("--open", help="Then open them in JupyterLab.")] = False,
) -> None:
    """Copy the course's notebooks. One that is there already is left as it is.

    Example: minimtvc lessons my-course --open
    """
    from minimtvc.course.lessons import copy_lessons, lab_command

    print(f"Copied {len(copy_lessons(folder))} files.")
    if opened:
        raise Exit(subprocess.run(lab_command(folder), check=False).returncode)
    print(f"Open them with: {command_line('minimtvc', 'lessons', folder, '--open')}")


def gradcheck(
    seed: Annotated[int, Option(min=0, help="Draws the weights and inputs.")] = 0,
    parts: PartOptions = None,
) -> None:
    """Check the backward pass of every layer and task graph. Run it after editing one.

    With --part it checks your layer, alone and inside every task graph.

    Example: minimtvc gradcheck --seed 1
    """
    from minimtvc.gradcheck import check_layer
    from minimtvc.gradcheck.catalogue import graph_examples, layer_examples, part_examples
    from minimtvc.runs.parts import CHECKED_KINDS, given_parts, makers

    given = given_parts(parts_of(parts))
    if others := [key for key in given if key not in CHECKED_KINDS]:
        raise InputError(f"--part {others[0]}: this checks only a {', '.join(CHECKED_KINDS)}.")
    theirs, examples = makers(given, CHECKED_KINDS), {} if given else layer_examples(seed)
    for kind, make in theirs.items():
        examples |= part_examples(kind, make, seed)
    print(f"{'':<26}{'verdict':<14}{'tensors':>7}  {'worst error':>11}  method")
    all_right = True
    for name, (layer, arguments) in (examples | graph_examples(seed, **theirs)).items():
        report = check_layer(layer, *arguments, method="central" if given else "complex", seed=seed)
        worst = max(report.findings.values(), key=lambda finding: finding.error or 0)
        figures = f"{len(report.findings):>7}  {worst.error or 0:>11.0e}  {worst.method}"
        print(f"{name:<26}{report.verdict:<14}{figures}", flush=True)
        if not report.ok:
            all_right = False
            print(report, end="\n\n")
    raise Exit(0 if all_right else 1)


app = Typer(
    no_args_is_help=True,
    help="List, start, check and grade exercises.\n\nExample: minimtvc exercise start lstm-step",
)

ClassSeed = Annotated[int, Option(help="The instructor's number for the homework called own-....")]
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
        str | None, Option(help="Your full name. It chooses your own homework, or the bug to find.")
    ] = None,
    class_seed: ClassSeed = 0,
) -> None:
    """Write an exercise's file, without overwriting one.

    Example: minimtvc exercise start lstm-step
    """
    from minimtvc.course import exercises

    print(exercises.start(name, out, student=student, class_seed=class_seed))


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
    folder: Annotated[Path, Argument(help="A folder or file for each student, or a course's zip.")],
    assigned: Annotated[
        list[str] | None,
        Option("--exercise", metavar="NAME[=POINTS]", help="Repeatable. Default: all handed in."),
    ] = None,
    weight: Annotated[
        list[str] | None,
        Option(
            metavar="NAME.INPUT=WEIGHT", help="Repeatable. A gradient's part in partial credit."
        ),
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write the marks.")] = Path("grades"),
    single: Annotated[bool, Option("--single", help="FOLDER is one student's.")] = False,
    student: Annotated[str | None, Option(help="With --single: whose it is.")] = None,
    depth: Annotated[
        int | None, Option(help="1 if each folder is a student's, and 2 if each is a section's.")
    ] = None,
    title: Annotated[str, Option(help="The assignment's name, for canvas.csv.")] = "minimtvc",
    class_seed: ClassSeed = 0,
    time_limit: Annotated[float, Option(help="Seconds for each answer.")] = 60,
    memory_limit: Annotated[float, Option(help="Gigabytes for each answer.")] = 0.6,
    seed: Annotated[int, Option(help="Draws the inputs, the same for all.")] = 0,
    jobs: Annotated[int | None, Option(help="Answers at once. Default: one for each core.")] = None,
) -> None:
    """Mark a class. This runs students' code, and is no security sandbox.

    Example: minimtvc exercise grade submissions --exercise gru=20 --exercise bug-lstm=5
    """
    from minimtvc.course import grading

    exercises = dict(map(_name_and_points, assigned or []))
    marks = grading.grade(
        folder,
        out,
        exercises=exercises,
        weights=dict(map(_name_and_points, weight or [])),
        single=single,
        student=student,
        depth=depth,
        title=title,
        class_seed=class_seed,
        memory_limit=memory_limit,
        time_limit=time_limit,
        seed=seed,
        jobs=jobs,
    )
    print(f"Marked {len(marks)}: {out / 'grades.csv'}")


def _name_and_points(text: str) -> tuple[str, float]:
    from minimtvc.course.grading.grader import DEFAULT_POINTS

    name, equals, points = text.rpartition("=")
    try:
        return (name.strip(), float(points)) if equals else (text, DEFAULT_POINTS)
    except ValueError:
        raise InputError(f"--exercise {text}: the points must be a number, such as 2.5.") from None
