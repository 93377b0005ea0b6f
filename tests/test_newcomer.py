"""The package as a newcomer meets it: its help, its imports, and an unfriendly machine."""

import ast
import graphlib
import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import minimtvc
from minimtvc.cli import app

PACKAGE = Path(minimtvc.__file__).parent
# A part may import only from the levels after its own.
LEVELS = [
    {"cli"},
    {"experiments"},
    {"part_options"},
    {"course"},
    {"runs"},
    {"kernels"},
    {"evaluation", "training", "decoding", "corpora", "gradcheck"},
    {"models", "video", "debugger"},
    {"trees"},
    {"data"},
    {"layers"},
    {"divergence"},
    {"backend", "files", "interrupts", "seeds"},
    {"errors", "tokens"},
]


def imported_parts(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for path in (f"{prefix}{alias.name}".split(".") for alias in node.names):
                if path[0] == "minimtvc" and len(path) > 1:
                    yield path[1]


def test_imports_run_one_way():
    level = {part: number for number, parts in enumerate(LEVELS) for part in parts}
    uphill = [
        f"{file} imports {other}"
        for file in PACKAGE.rglob("*.py")
        if not (part := file.relative_to(PACKAGE).parts[0].removesuffix(".py")).startswith("__")
        for other in imported_parts(file)
        if other != part and level[other] <= level[part]
    ]
    assert uphill == []


def test_no_import_runs_in_a_circle():
    """Also one inside a function, or by name. The package's own lazy names are the exception."""
    modules = {
        ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): file
        for file in PACKAGE.rglob("*.py")
    }

    def imported(file):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                yield from (name if name in modules else node.module for name in names)
            elif isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.Call) and "import_module" in ast.unparse(node.func):
                assert "minimtvc" not in ast.unparse(node), file

    needs = {name: set(imported(file)) for name, file in modules.items() if name != "minimtvc"}
    assert "minimtvc.layers.parameter" in needs["minimtvc.layers.lstm"]
    graphlib.TopologicalSorter(needs).prepare()  # raises CycleError


def test_the_textbook_needs_only_numpy_and_names_no_device():
    parts = ("layers", "models", "decoding", "training")
    program = f"import sys, {', '.join(f'minimtvc.{part}' for part in parts)}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    tools = {"minimtvc.kernels", "minimtvc.data", "pydantic", "h5py", "threadpoolctl", "tqdm"}
    assert "minimtvc.training" in loaded and not tools & set(loaded.split())
    text = "".join(f.read_text("utf-8") for part in parts for f in (PACKAGE / part).glob("*.py"))
    assert not re.findall(r"GPU|twin|kernel|device|xp is|\bopen\(|Path|import_module", text)


def commands(group, path=()):
    for name, command in getattr(group, "commands", {}).items():
        yield (*path, name)
        yield from commands(command, (*path, name))


@pytest.mark.parametrize("path", list(commands(typer.main.get_command(app))), ids=" ".join)
def test_every_commands_help_has_an_example(cli, path):
    status, out, _ = cli(*path, "--help")
    assert status == 0 and f"Example: minimtvc {' '.join(path)}" in " ".join(out.split())


def test_help_and_version_load_no_heavy_library():
    """Which is what keeps them fast."""
    for flag, said in (("--help", "Commands"), ("--version", minimtvc.__version__)):
        command = [sys.executable, "-X", "importtime", "-m", "minimtvc", flag]
        done = subprocess.run(command, capture_output=True, text=True)
        loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert said in done.stdout and "typer" in loaded
        assert not loaded & {"numpy", "matplotlib", "h5py"}


def test_every_public_name_loads():
    assert all(callable(getattr(minimtvc, name)) for name in minimtvc.__all__)


WITHOUT_FORK = """
import multiprocessing, os, sys
multiprocessing.set_start_method("spawn")
del os.fork
from minimtvc.cli import main
main()
"""


@pytest.mark.slow
def test_the_c_locale_no_fork_no_java_and_a_path_with_spaces_and_accents(world, tmp_path):
    home = tmp_path / "Mes cours d'été"
    world.save(home / "données")
    (home / "prémisses.txt").write_text("a red carré\n", encoding="utf-8")
    environment = os.environ | {"LC_ALL": "C", "PATH": "", "PYTHONWARNDEFAULTENCODING": "1"}
    environment |= {"PYTHONIOENCODING": "cp1252"}  # a Windows pipe's

    def command(line):
        program = [sys.executable, "-c", WITHOUT_FORK, *line.split()]
        done = subprocess.run(program, cwd=home, env=environment, capture_output=True)
        err = done.stderr.decode("cp1252", "replace")
        assert done.returncode == 0, err
        assert not [x for x in err.splitlines() if "EncodingWarning" in x and str(PACKAGE) in x]
        return done.stdout.decode()

    data = " ".join(f"--{t} données/{t}" for t in ("captioning", "prediction", "entailment"))
    command(f"train shapes --out é {data} --steps 2")
    command("train é/config.toml --out é --steps 3 --resume")
    assert command("entail é --premises prémisses.txt").startswith("a red carré\t")
    assert command("report é --out é.html").strip() == "é.html"
    tiny = "--scale small --seeds 1 --row ensemble --set training.steps=1 --set model.hidden_size=4"
    assert "ensemble of 1" in command(f"reproduce table4 --out tablé {data} {tiny}")
    command("exercise start linear")
    assert list(home.rglob("linear.py"))


def test_the_python_page_lists_every_name_that_is_kept():
    page = (PACKAGE.parent / "docs" / "python.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(minimtvc\.[\w.]+)` \| (.*) \|$", page, re.MULTILINE)
    assert len(rows) == 9
    for package, names in rows:
        assert re.findall(r"`(\w+)`", names) == importlib.import_module(package).__all__
