"""Putting a faster function in the place of a textbook one, for as long as that is unedited."""

import ast
import functools
import hashlib
import inspect
import linecache
import logging
import pkgutil
import sys
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import Any, NamedTuple

Function = Callable[..., Any]

_PLAIN: dict[Function, Function] = {}  # by replacement


class StandIn(NamedTuple):
    """A name is such as "layers.lstm:lstm_gates", or "layers.linear:Linear.forward"."""

    name: str
    make: Callable[[Function], Function]  # from the plain function to the fast one
    applies: Callable[..., bool]  # given the first argument
    # The `digest` of the source whose work it does. None if it leaves the work to that source.
    written_for: str | None = None
    helpers: Sequence[str] = ()  # the other functions whose work it does

    def attach(self) -> None:
        (owner, attribute), *_ = places = [_place(name) for name in (self.name, *self.helpers)]
        plain = getattr(owner, attribute)
        fast = self.make(plain)

        @functools.cache
        def is_unedited(*_codes: object) -> bool:
            if self.written_for in (None, self.digest()):
                return True
            logging.getLogger(__name__).warning(
                "%s runs as written, because it or a function that it uses has been edited.",
                self.name.partition(":")[2],
            )
            return False

        @functools.wraps(plain)
        def either(*arguments: Any, **named: Any) -> Any:
            if arguments and self.applies(arguments[0]):
                # Asked at every call, since a helper can be replaced in a running notebook.
                codes = (getattr(plain_of(getattr(*place)), "__code__", None) for place in places)
                if is_unedited(*codes):
                    return fast(*arguments, **named)
            return plain(*arguments, **named)

        _PLAIN[either] = plain_of(plain)
        modules = [own for name, own in list(sys.modules.items()) if name.startswith("minimtvc.")]
        for holder in (owner, *modules):  # `from ... import` has made copies of the name
            if vars(holder).get(attribute) is plain:
                setattr(holder, attribute, either)

    def digest(self) -> str:
        """Of the functions' code as it is now. Comments and docstrings do not count."""
        sources = [
            source_of(plain_of(getattr(*_place(name)))) for name in (self.name, *self.helpers)
        ]
        return hashlib.sha256("\n".join(sources).encode()).hexdigest()[:10]


def _place(name: str) -> tuple[Any, str]:
    module, _, path = name.partition(":")
    kind, _, attribute = path.rpartition(".")
    return pkgutil.resolve_name(f"minimtvc.{module}:{kind}"), attribute


def plain_of(function: Function) -> Function:
    return _PLAIN.get(function, function)


def source_of(function: Function) -> str:
    """Empty unless the function's file still holds the very code that is running."""
    if not inspect.isfunction(function):
        return ""
    code = function.__code__
    linecache.checkcache(code.co_filename)
    return _sources("".join(linecache.getlines(code.co_filename))).get(code, "")


@functools.lru_cache(maxsize=32)
def _sources(text: str) -> dict[CodeType, str]:
    """Each function in a file's text, without its comments and its docstring."""
    try:
        tree, module = ast.parse(text), compile(text, "", "exec")
    except SyntaxError:
        return {}
    by_line = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            node.body = node.body[ast.get_docstring(node) is not None :]
            first_line = min(
                [node.lineno, *(decorator.lineno for decorator in node.decorator_list)]
            )
            by_line[first_line] = ast.unparse(node)
    return {code: by_line.get(code.co_firstlineno, "") for code in _codes_in(module)}


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield inner
            yield from _codes_in(inner)
