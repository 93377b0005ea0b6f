"""Turning our functions into the text of a student's file."""

import ast
import inspect
import textwrap
from collections.abc import Callable, Iterable
from typing import Any


def unwritten(name: str, parameters: Iterable[str], docstring: str) -> str:
    closing = '\n"""' if "\n" in docstring else '"""'
    body = f'"""{docstring}{closing}\nraise NotImplementedError\n'
    return f"def {name}({', '.join(parameters)}):\n{textwrap.indent(body, '    ')}"


def without_body(name: str, function: Callable[..., Any]) -> str:
    """The signature and the docstring, which are the task. The body is the answer key."""
    return unwritten(name, inspect.signature(function).parameters, inspect.getdoc(function) or "")


def with_body(name: str, function: Callable[..., Any]) -> str:
    """The whole function, less its type annotations, whose names the student's file lacks."""
    source = textwrap.dedent(inspect.getsource(function.__code__))
    node = ast.parse(source).body[0]
    assert isinstance(node, ast.FunctionDef)
    for argument in (*node.args.args, *node.args.kwonlyargs):
        argument.annotation = None
    body = "".join(source.splitlines(keepends=True)[node.body[0].lineno - 1 :])
    return f"def {name}({ast.unparse(node.args)}):\n{body}"


def module_text(helpers: Iterable[Callable[..., Any]], *functions: str) -> str:
    """Helpers from the library are imported, and an instructor's own are copied in."""
    imports, copies = "import numpy as np\n", []
    for helper in helpers:
        if helper.__module__.startswith("minimtvc."):
            imports += f"\nfrom {helper.__module__} import {helper.__name__}\n"
        else:
            copies.append(with_body(helper.__name__, helper))
    return "\n\n".join([imports, *copies, *functions])
