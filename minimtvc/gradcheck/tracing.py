"""Watching and changing a student's functions while they run, by recompiling their source."""

import ast
import builtins
import gc
import linecache
import sys
import sysconfig
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

HOOK = "_minimtvc_hook"
HOLE = "_minimtvc_hole"
PACKAGE = Path(__file__).parents[1]
INSTALLED = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]


@dataclass(frozen=True, eq=False)
class Function:
    live: FunctionType
    node: ast.FunctionDef  # with the line numbers of its file or cell
    file: str
    lines: list[str]  # of that file or cell

    def compiled(self, text: str) -> CodeType:
        """The code of another `def` for this function, which may use the same closure."""
        free = self.live.__code__.co_freevars
        head, _, body = text.partition("\n")
        uses = f"\n    if 0: {', '.join(free)}" if free else ""
        inner = f"{head}{uses}\n{body}".replace("\n", "\n ")
        outer = compile(f"def _({', '.join(free)}):\n {inner}", "<traced>", "exec").co_consts[0]
        return next(
            constant
            for constant in outer.co_consts
            if isinstance(constant, CodeType) and constant.co_name == self.node.name
        )


def calls_during(call: Callable[[], object]) -> Counter[CodeType]:
    """How often each Python function is entered. It sees through any alias or wrapper."""
    codes: Counter[CodeType] = Counter()

    def record(frame: FrameType, event: str, _: object) -> None:
        if event == "call":
            codes[frame.f_code] += 1

    previous = sys.getprofile()
    sys.setprofile(record)
    try:
        call()
    finally:
        sys.setprofile(previous if callable(previous) else None)  # cProfile's cannot be put back
    return codes


def functions_run_by(call: Callable[[], object]) -> list[Function]:
    """The user's functions that the call goes through. If there are none, the library's layers."""
    codes = calls_during(call)

    def within(code: CodeType, *folders: Path) -> bool:
        return any(map(Path(code.co_filename).is_relative_to, folders))

    theirs = [code for code in codes if not within(code, PACKAGE, *INSTALLED) and _has_source(code)]
    theirs = theirs or [
        code for code in codes if within(code, PACKAGE / "layers", PACKAGE / "models")
    ]
    nested = {inner for code in theirs for inner in code.co_consts if isinstance(inner, CodeType)}
    outermost = [code for code in theirs if code not in nested]
    holders = gc.get_referrers(*outermost) if outermost else []
    live = [
        f for code in outermost for f in holders if type(f) is FunctionType and f.__code__ is code
    ]
    return [found for function in live if (found := _parsed(function))]


def _has_source(code: CodeType) -> bool:
    linecache.checkcache(code.co_filename)
    return not code.co_filename.startswith("<frozen") and bool(linecache.getlines(code.co_filename))


def _parsed(live: FunctionType) -> Function | None:
    code, lines = live.__code__, linecache.getlines(live.__code__.co_filename)
    node: Any
    for node in ast.walk(ast.parse("".join(lines))):
        is_named = isinstance(node, ast.FunctionDef) and node.name == code.co_name
        if (
            is_named
            and min(start.lineno for start in (node, *node.decorator_list)) == code.co_firstlineno
        ):
            node.decorator_list = []
            node.body = node.body[ast.get_docstring(node) is not None :] or node.body
            return Function(live, node, code.co_filename, lines)
    return None


@contextmanager
def running(codes: Mapping[Function, CodeType], hook: Any = None) -> Iterator[None]:
    """Within this, the functions have other code, and that code can call the hook."""
    before = {function: function.live.__code__ for function in codes}
    vars(builtins)[HOOK] = hook
    try:
        for function, code in codes.items():
            function.live.__code__ = code
        yield
    finally:
        for function, code in before.items():
            function.live.__code__ = code
        vars(builtins).pop(HOOK, None)


def places(root: ast.AST) -> Iterator[tuple[Any, Callable[[Any], None]]]:
    """Every node below the root, with a function that puts another node in its place."""
    for parent in list(ast.walk(root)):
        for field, value in ast.iter_fields(parent):
            if isinstance(value, ast.AST):
                yield value, lambda new, p=parent, f=field: setattr(p, f, new)  # type: ignore[misc]
            elif isinstance(value, list):
                for k, item in enumerate(value):
                    if isinstance(item, ast.AST):
                        yield item, lambda new, holder=value, k=k: holder.__setitem__(k, new)  # type: ignore[misc]


def text_with(root: ast.AST, changes: Mapping[Any, Any]) -> str:
    """The root's source, with some nodes replaced by others. The root stays as it is."""
    found = [(node, put) for node, put in places(root) if node in changes]
    for node, put in found:
        put(changes[node])
    try:
        return ast.unparse(changes.get(root, root))
    finally:
        for node, put in found:
            put(node)


def _hooked(number: int, node: ast.expr, *more: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(HOOK), [ast.Constant(number), *more, node], [])


class Tap(NamedTuple):
    """A place in the forward pass at which a value is made, or is used."""

    text: str
    line: int
    is_whole: bool  # all later uses of the value come through here


def with_forward_taps(functions: list[Function]) -> tuple[dict[Function, CodeType], list[Tap]]:
    """Pass every value through `hook(tap number, value)`."""
    taps: list[Tap] = []

    def tapped(node: ast.expr, text: str, line: int, is_whole: bool) -> ast.Call:
        taps.append(Tap(text, line, is_whole))
        return _hooked(len(taps) - 1, node)

    def rebound(names: list[str], line: int) -> list[ast.stmt]:
        return [
            ast.Assign([ast.Name(name)], tapped(ast.Name(name), name, line, True), lineno=0)
            for name in names
        ]

    class Tapper(ast.NodeTransformer):
        def __init__(self, function: Function) -> None:
            self.globals = {*function.live.__globals__, *vars(builtins)} - _bound(function.node)

        def visit(self, node: Any) -> Any:
            if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del) or isinstance(
                node, _OPAQUE
            ):
                return node
            if isinstance(node, ast.Name) and node.id in self.globals:
                return node
            is_value = isinstance(node, _USES | ast.BinOp | ast.UnaryOp | ast.Call)
            text = ast.unparse(node) if is_value else ""
            if isinstance(node, ast.Call):  # the function is not a value, but x in x.sum() is
                called, node.func = node.func, ast.Constant(None)
                self.generic_visit(node)
                node.func = self.generic_visit(called)  # type: ignore[assignment]
            else:
                self.generic_visit(node)
            if is_value:
                return tapped(node, text, node.lineno, not isinstance(node, _USES))
            if isinstance(node, ast.Assign | ast.AugAssign):
                return [node, *rebound(_stored(targets_of(node)), node.lineno)]
            if isinstance(node, ast.For):
                node.body[:0] = rebound(_stored([node.target]), node.lineno)
            if isinstance(node, ast.FunctionDef):
                names = [argument.arg for argument in (*node.args.args, *node.args.kwonlyargs)]
                node.body[:0] = rebound(names, node.lineno)
            return node

    codes = {}
    for function in functions:
        fresh = _parsed(function.live)
        assert fresh is not None
        codes[function] = function.compiled(ast.unparse(Tapper(function).visit(fresh.node)))
    return codes, taps


_USES = ast.Name | ast.Subscript | ast.Attribute
_OPAQUE = ast.arguments | ast.JoinedStr | ast.pattern | ast.ClassDef | ast.Slice


def targets_of(statement: ast.AST) -> list[ast.expr]:
    if isinstance(statement, ast.Assign):
        return statement.targets
    return [statement.target] if isinstance(statement, ast.AugAssign | ast.For) else []


def _stored(targets: list[ast.expr]) -> list[str]:
    names = (node for target in targets for node in ast.walk(target) if isinstance(node, ast.Name))
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]


def _bound(function: ast.FunctionDef) -> set[str]:
    arguments = {node.arg for node in ast.walk(function) if isinstance(node, ast.arg)}
    return arguments | set(_stored([function]))  # type: ignore[list-item]


@dataclass(frozen=True, eq=False)
class Site:
    """One value that a statement computes. A tuple or a dict of values is several sites."""

    function: Function
    statement: ast.stmt
    node: ast.expr
    name: str  # where the value goes
    loop_variables: tuple[str, ...]

    @property
    def is_copy(self) -> bool:
        """It only gives a value another name."""
        is_assigned = isinstance(self.statement, ast.Assign) and self.name.isidentifier()
        return is_assigned and isinstance(self.node, _USES)


def with_sites(functions: list[Function]) -> tuple[dict[Function, CodeType], list[Site]]:
    """Pass each statement's values through `hook(site number, local variables, value)`."""
    sites: list[Site] = []
    codes = {}
    for function in functions:
        found = list(_sites(function, function.node, ()))
        variables = ast.Call(ast.Name("locals"), [], [])
        hooks = {s.node: _hooked(len(sites) + k, s.node, variables) for k, s in enumerate(found)}
        codes[function] = function.compiled(text_with(function.node, hooks))
        sites += found
    return codes, sites


def _sites(function: Function, block: ast.AST, loops: tuple[str, ...]) -> Iterator[Site]:
    for statement in ast.iter_child_nodes(block):
        if isinstance(statement, ast.Assign | ast.AugAssign | ast.Return | ast.Expr):
            target = next(iter(targets_of(statement)), None)
            for node, name in _values(statement, statement.value, target):
                yield Site(function, statement, node, name, loops)
        elif isinstance(statement, ast.For):
            yield Site(function, statement, statement.iter, "the loop", loops)
            yield from _sites(function, statement, (*loops, *_stored([statement.target])))
        elif isinstance(statement, ast.stmt):
            yield from _sites(function, statement, loops)


def _values(statement: ast.stmt, node: Any, target: Any) -> Iterator[tuple[ast.expr, str]]:
    if isinstance(node, ast.Dict):
        for key, value in zip(node.keys, node.values, strict=True):
            yield value, f"the entry {ast.unparse(key)}" if key else "the result"
    elif isinstance(node, ast.Tuple) and not any(isinstance(e, ast.Starred) for e in node.elts):
        paired = len(getattr(target, "elts", ())) == len(node.elts)
        for k, value in enumerate(node.elts):
            yield from _values(statement, value, target.elts[k] if paired else target)
    elif isinstance(statement, ast.Expr) and isinstance(node, ast.Call):
        if node.args and not isinstance(node.args[-1], ast.Starred):  # as in d_xs.append(value)
            yield node.args[-1], f"the value given to {ast.unparse(node.func)}"
    elif node is not None:
        yield node, ast.unparse(target) if target else "the result"
