"""Watching and changing a student's functions while they run, by recompiling their source."""

import ast
import builtins
import functools
import gc
import inspect
import linecache
import re
import sys
import sysconfig
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

HOOK = "_minimtvc_hook"
HOLE = "_minimtvc_hole"
TICK = "_minimtvc_tick"
PACKAGE = Path(__file__).parents[1]
INSTALLED = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]


@dataclass(frozen=True, eq=False)
class Function:
    live: FunctionType
    node: ast.FunctionDef  # with the line numbers of its file or cell
    file: str
    lines: list[str]  # of that file or cell

    @property
    def outside(self) -> list[Any]:
        """The globals and the variables of enclosing functions that it names."""
        found = inspect.getclosurevars(self.live)
        return [*found.globals.values(), *found.nonlocals.values()]

    @functools.lru_cache(maxsize=8)  # noqa: B019 (a search runs one text many times)
    def compiled(self, text: str) -> CodeType:
        """The code of another `def` for this function, which may use the same closure."""
        free = self.live.__code__.co_freevars
        head, _, body = text.partition("\n")
        uses = f"\n    if 0: {', '.join(free)}" if free else ""
        inner = f"{head}{uses}\n{body}".replace("\n", "\n ")
        if self.node.name not in free:  # or one that calls itself would gain a free variable
            inner = f"global {self.node.name}\n {inner}"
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
        if is_named and [*node.decorator_list, node][0].lineno == code.co_firstlineno:
            node.decorator_list = []
            node.body = node.body[ast.get_docstring(node) is not None :] or node.body
            owner = ["", *code.co_qualname.split(".")][-2].lstrip("_")
            for part in list(ast.walk(node)):
                if isinstance(part, ast.For | ast.While):  # an edit may make a loop endless
                    part.body.insert(0, ast.parse(f"{TICK}()").body[0])
                elif isinstance(part, ast.Attribute) and re.fullmatch("__.*(?<!__)", part.attr):
                    part.attr = f"_{owner}{part.attr}"  # as Python names it within a class
            return Function(live, node, code.co_filename, lines)
    return None


@contextmanager
def running(
    codes: Mapping[Function, CodeType], hook: Any = None, turns: int = 10**9
) -> Iterator[None]:
    """Within this, the functions have other code, and that code can call the hook.

    turns: of all their loops together, after which they raise an error.
    """
    before = {function: function.live.__code__ for function in codes}
    vars(builtins).update({HOOK: hook, TICK: iter(range(turns)).__next__})
    try:
        for function, code in codes.items():
            function.live.__code__ = code
        yield
    finally:
        for function, code in before.items():
            function.live.__code__ = code
        del vars(builtins)[HOOK], vars(builtins)[TICK]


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


class Tap(NamedTuple):
    """A place in the forward pass at which a value is made, or is used."""

    text: str
    line: int
    function: Function
    is_whole: bool  # all later uses of the value come through here


def with_forward_taps(functions: list[Function]) -> tuple[dict[Function, CodeType], list[Tap]]:
    """Pass every value through `hook(tap number, value)`."""
    taps: list[Tap] = []
    tapping: Function

    def tapped(node: ast.expr, text: str, line: int, is_whole: bool) -> ast.Call:
        taps.append(Tap(text, line, tapping, is_whole))
        return ast.Call(ast.Name(HOOK), [ast.Constant(len(taps) - 1), node], [])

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
    for tapping in functions:
        fresh = _parsed(tapping.live)
        assert fresh is not None
        codes[tapping] = tapping.compiled(ast.unparse(Tapper(tapping).visit(fresh.node)))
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
        return (
            isinstance(self.node, _USES)
            and not isinstance(self.statement, ast.AugAssign | ast.For)
            and not self.is_in_place
        )

    @functools.cached_property
    def changed(self) -> ast.expr | None:
        """Changed in place: `d_x` for `d_x += y`, `d_x[ids] -= 1` and `np.add.at(d_x, ...)`."""
        statement, call = self.statement, getattr(self.statement, "value", None)
        if isinstance(statement, ast.Expr) and ast.unparse(call).startswith("np.add.at("):  # type: ignore[arg-type]
            return call.args[0]  # type: ignore[union-attr, no-any-return]
        target = next(iter(targets_of(statement)), None)
        is_number = isinstance(self.node, ast.Constant)
        if isinstance(target, ast.Subscript) and is_number and isinstance(target.value, ast.Name):
            return target.value
        return target if isinstance(statement, ast.AugAssign) else None

    @property
    def is_in_place(self) -> bool:
        return self.changed is not None


def with_sites(functions: list[Function]) -> tuple[dict[Function, CodeType], list[Site]]:
    sites = [site for function in functions for site in _sites(function, function.node, ())]
    numbers = {site: number for number, site in enumerate(sites)}
    texts = {
        f: hooked_text(f, {s: k for s, k in numbers.items() if s.function is f}) for f in functions
    }
    return {function: function.compiled(text) for function, text in texts.items()}, sites


@functools.lru_cache(maxsize=2)
def one_hooked_text(site: Site) -> str:
    return hooked_text(site.function, {site: 0})


def hooked_text(function: Function, numbers: Mapping[Site, int]) -> str:
    """Its source, in which each of these sites calls `hook(step, number, value)`.

    The steps are "begin" with the local variables, "value", and "changed" for work in place.
    """

    def call(step: str, *arguments: ast.expr) -> ast.Call:
        return ast.Call(ast.Name(HOOK), [ast.Constant(step), *arguments], [])

    changes: dict[ast.AST, ast.AST] = {}
    for site, number in numbers.items():
        begun = call("begin", ast.Constant(number), ast.Call(ast.Name("locals"), [], []))
        changes[site.node] = call("value", begun, site.node)
        if (target := site.changed) is not None:
            after: ast.stmt = ast.Expr(call("changed", ast.Constant(number), target))
            if isinstance(site.statement, ast.AugAssign):  # a number cannot be changed in place
                after = ast.Assign([target], after.value, lineno=0)  # type: ignore[attr-defined]
            changes[site.statement] = ast.If(ast.Constant(1), [site.statement, after], [])
    return text_with(function.node, changes)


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
            if isinstance(statement, ast.If):
                yield Site(function, statement, statement.test, "the condition", loops)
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
            for value in getattr(node.args[-1], "elts", node.args[-1:]):
                if isinstance(value, ast.Dict) or ast.unparse(value).startswith("dict("):
                    yield from _values(ast.Pass(), value, None)
                else:
                    yield value, f"the value given to {ast.unparse(node.func)}"
    elif isinstance(node, ast.Call) and ast.unparse(node.func) == "dict" and node.keywords:
        yield from ((entry.value, f"the entry {entry.arg!r}") for entry in node.keywords)
    elif node is not None:
        yield node, ast.unparse(target) if target else "the result"


@contextmanager
def without_small_constants(call: Callable[[], object]) -> Iterator[None]:
    """Within this, each number from 0 to 1e-5 that the call's functions name is 0."""

    def zeroed(values: Iterable[Any]) -> tuple[Any, ...]:
        return tuple(0.0 if type(x) is float and 0 < x <= 1e-5 else x for x in values)

    functions = functions_run_by(call)
    codes = {
        f: f.live.__code__.replace(co_consts=zeroed(f.live.__code__.co_consts)) for f in functions
    }
    with running(codes), ExitStack() as undoing:
        for live in (function.live for function in functions):
            named = {
                n: live.__globals__[n] for n in live.__code__.co_names if n in live.__globals__
            }
            undoing.callback(live.__globals__.update, named)
            undoing.callback(setattr, live, "__defaults__", live.__defaults__)
            live.__globals__.update(zip(named, zeroed(named.values()), strict=True))
            live.__defaults__ = live.__defaults__ and zeroed(live.__defaults__)
        yield
