"""The slips that people make in a line, each as the small edit that would undo it.

Nothing here knows the answer. search.py tries the edits, and reports only one that works.
"""

import ast
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from minimtvc.debugger.tracing import HOLE, Site, targets_of, text_with

SLIPS = {
    "missing_factor": "A factor is missing",
    "extra_factor": "A factor does not belong",
    "wrong_slope": "A slope is wrong",
    "missing_term": "A term is missing",
    "extra_term": "A term does not belong",
    "wrong_value": "The wrong value is used",
    "swapped": "Two things are swapped",
    "wrong_index": "An index is wrong",
    "wrong_loop": "The loop takes the wrong steps",
    "wrong_axis": "A sum or a product runs over the wrong axis",
    "wrong_order": "The steps are in the wrong order",
    "transposed": "Something is transposed",
    "wrong_operation": "An operation is wrong",
    "overwritten": "It overwrites where it should add",
    "aliased": "Two names stand for one array",
    "cached": "The forward pass keeps the wrong value",
    "accumulated": "It adds where it should overwrite",
}


class Edit(NamedTuple):
    text: str  # takes the place of the site's expression or, if `whole`, of its statement
    slip: str  # a key of SLIPS
    detail: str
    cost: float  # lower for a commoner slip and a smaller edit
    line: int
    whole: bool = False


class Value(NamedTuple):
    """A name, or a part of one such as `h[t]`, that could be used in the line."""

    text: str
    shape: tuple[int, ...]
    is_gradient: bool  # it changes with d_output


class Scope(NamedTuple):
    values: Sequence[Value]
    names: Sequence[str]  # of all the variables
    integers: Sequence[str]
    iterables: Sequence[str]
    containers: Sequence[str]  # tuples, dicts and objects
    indices: Sequence[str]  # arrays of integers
    calls: Sequence[str]  # patterns such as "flip({}, lengths)", from elsewhere in the file
    slices: Sequence[str]
    describe: Callable[[ast.expr], Value | None]  # None for what is not an array of numbers


# (new text of the node, slip, detail, cost)
Change = tuple[str, str, str, float]
ATOMS = ast.Name | ast.Subscript | ast.Attribute
SLOPES = {
    "{0} * (1 - {0})": "the slope of a sigmoid whose output is {0}",
    "(1 - {0} ** 2)": "the slope of a tanh whose output is {0}",
    "(1 - np.tanh({0}) ** 2)": "the slope of a tanh whose input is {0}",
}
FACTORS = {pattern: pattern for pattern in ("{0}", "(1 - {0})", "(1 / {0})", "(1 / (1 - {0}))")}
NUDGES = ("* 2", "* 3", "* 0.5", "* 10", "/ 10", "+ 1", "- 1")  # of a mistyped number


def edits(site: Site, scope: Scope) -> Iterator[Edit]:
    yield from _statement_edits(site, scope)
    root, is_loop = site.node, isinstance(site.statement, ast.For)
    for node, changes in _node_changes(root, scope):
        frame = text_with(root, {node: ast.Name(HOLE)})
        for text, slip, detail, cost in changes:
            if is_loop:
                slip, detail = "wrong_loop", "Check where it starts and ends, and its direction."
            text = text if isinstance(node, ast.Slice) else f"({text})"
            yield Edit(frame.replace(HOLE, text), slip, detail, cost, node.lineno)
    for several, slip, detail, cost, line in _joint_changes(root, scope):
        yield Edit(text_with(root, several), slip, detail, cost, line)


def _statement_edits(site: Site, scope: Scope) -> Iterator[Edit]:
    statement, value, line = site.statement, ast.unparse(site.node), site.statement.lineno
    for target in targets_of(statement):
        name = ast.unparse(target)
        if isinstance(statement, ast.AugAssign):
            yield Edit(
                f"{name} = {value}",
                "accumulated",
                f"Nothing of the old {name} belongs in the new one.",
                1,
                line,
                True,
            )
            for sign in "+-*/":
                yield Edit(
                    f"{name} {sign}= {value}", "wrong_operation", "Check its sign.", 1, line, True
                )
        elif isinstance(statement, ast.Assign) and isinstance(target, ATOMS):
            detail = f"It has = where += belongs, so the earlier value of {name} is lost."
            whole = ast.unparse(statement.value)
            yield Edit(f"{name} += {whole}", "overwritten", detail, 0.9, line, True)
            yield Edit(f"{name} = {name} + ({whole})", "overwritten", detail, 0.8, line, True)
            if site.loop_variables and isinstance(target, ast.Name):
                detail += f" Start {name} at zero before the loop."
                begun = f"{name} = locals().get({name!r}, 0) + ({whole})"
                yield Edit(begun, "overwritten", detail, 1, line, True)
        if isinstance(target, ast.Subscript):
            array = ast.unparse(target.value)
            index = text_with(target, {target.value: ast.Name("np.s_")})
            detail = "An index that occurs twice is counted only once."
            yield Edit(
                f"np.add.at({array}, {index}, {value})",
                "overwritten",
                detail,
                1.2,
                line,
                True,
            )
            for node, changes in _index_changes(target.slice, scope):
                for text, slip, _, cost in changes:
                    new = text_with(statement, {node: ast.Name(text)})
                    yield Edit(new, slip, f"The value does not belong at {name}.", cost, line, True)
        for part, other in itertools.product(getattr(target, "elts", ()), scope.names):
            if ast.unparse(part) == "_":
                new, detail = text_with(statement, {part: ast.Name(other)}), "It is thrown away."
                yield Edit(new, "missing_term", detail, 0.9, line, True)
        for a, b in itertools.combinations(getattr(target, "elts", ()), 2):
            detail = f"They are {ast.unparse(a)} and {ast.unparse(b)}."
            yield Edit(text_with(statement, {a: b, b: a}), "swapped", detail, 1.2, line, True)
    if len(targets := targets_of(statement)) > 1:
        apart = "\n".join(f"{ast.unparse(target)} = {value}" for target in targets)
        yield Edit(apart, "aliased", "Each name needs an array of its own.", 0.8, line, True)
    if isinstance(site.node, ATOMS):
        detail = f"It is {value} itself and no copy, so a change to one changes the other."
        new = text_with(statement, {site.node: ast.Name(f"{value}.copy()")})
        yield Edit(new, "aliased", detail, 1.3, line, True)
    call = getattr(statement, "value", None)
    places = [target.slice for target in targets_of(statement) if isinstance(target, ast.Subscript)]
    places += getattr(call, "args", [])[1:-1] if isinstance(statement, ast.Expr) else []
    for place in places:  # where the value goes, as in x[place] = y or np.add.at(x, place, y)
        for node, changes in _node_changes(place, scope):
            for text, slip, detail, cost in changes:
                new = text_with(statement, {node: ast.Name(f"({text})")})
                yield Edit(new, slip, detail, cost + 0.2, line, True)
    for group in ast.walk(statement):  # a tuple's entries are separate sites
        entries = group.elts if isinstance(group, ast.Tuple) else []
        for a, b in itertools.combinations(entries * (entries[:1] == [site.node]), 2):
            yield Edit(
                text_with(statement, {a: b, b: a}),
                "swapped",
                "They are two of its entries.",
                1,
                line,
                True,
            )
    if (
        isinstance(statement, ast.Expr)
        and isinstance(call, ast.Call)
        and isinstance(call.func, ast.Attribute)
    ):
        for other in (f"append({value})", f"insert(0, {value})"):
            yield Edit(f"{ast.unparse(call.func.value)}.{other}", "wrong_order", "", 1, line, True)


def _node_changes(root: ast.expr, scope: Scope) -> Iterator[tuple[ast.expr, list[Change]]]:
    products: list[Any] = [node for node in ast.walk(root) if _is_product(node)]
    inner_factors = {side for node in products for side in (node.left, node.right)}
    texts = [node for node in ast.walk(root) if isinstance(node, ast.JoinedStr)]
    within_text = {part for text in texts for part in ast.walk(text)}
    for node in (n for n in ast.walk(root) if isinstance(n, ast.expr) and n not in within_text):
        changes = list(_small_changes(node))
        if value := scope.describe(node):
            changes += _array_changes(node, value, scope)
            if node not in inner_factors and (value.is_gradient or node is root):
                changes += _factor_changes(node, value, scope, 0 if _is_product(node) else 0.5)
            if node not in inner_factors and not value.is_gradient:
                changes += [
                    (f"{g.text} * ({value.text})", "missing_factor", f"It equals {g.text}.", 1.7)
                    for g in scope.values
                    if g.is_gradient and g.shape == value.shape
                ]
            if node is root or (value.is_gradient and isinstance(node, ATOMS | ast.BinOp)):
                changes += _term_changes(value, scope, node is root, not isinstance(node, ast.Call))
        elif node is root:
            text = ast.unparse(node)
            changes += [
                (rewritten, "wrong_order", "", 1)
                for rewritten in (f"reversed({text})", f"({text})[::-1]", f"reversed(list({text}))")
            ]
        if isinstance(node, ast.Name) and node.id in scope.integers:
            changes += [
                (rewritten, "wrong_value", f"Look again at {node.id}.", 1)
                for other in scope.integers
                if other != node.id
                for rewritten in (other, f"{node.id} * {other}")
            ]
        elif isinstance(node, ast.Call) and ast.unparse(node.func) == "range":
            changes += [(rewritten, "wrong_value", "", 1.2) for rewritten in scope.iterables]
        elif isinstance(node, ast.Constant) and type(node.value) in (int, float):
            changes += [
                (rewritten, "wrong_value", f"Look again at the {node.value!r}.", 1.3)
                for rewritten in (
                    "0",
                    "1",
                    "2",
                    "-np.inf",
                    *(f"{node.value!r} {change}" for change in NUDGES),
                )
            ]
        elif isinstance(node, ast.Name) and node.id in scope.iterables:
            changes.append((f"{node.id}[::-1]", "wrong_order", f"Look again at {node.id}.", 0.9))
        if isinstance(node, ATOMS):  # such as one direction's cache for the other's
            text, shapes = ast.unparse(node), [f"{known.text}.shape" for known in scope.values]
            kinds = (scope.containers, scope.indices, scope.iterables, shapes)
            alike = (other for kind in kinds if text in kind for other in kind)
            changes += [(other, "wrong_value", f"Look again at {text}.", 1) for other in alike]
        yield node, changes
        if isinstance(node, ast.Subscript):
            yield from _index_changes(node.slice, scope)
        elif isinstance(node, ast.Call) and ast.unparse(node.func) == "range":
            for argument in node.args:
                yield from _index_changes(argument, scope)


def _small_changes(node: ast.expr) -> Iterator[Change]:
    """Those that need no knowledge of the values."""
    if isinstance(node, ast.BinOp):
        a, b = f"({ast.unparse(node.left)})", f"({ast.unparse(node.right)})"
        slip = "extra_term" if isinstance(node.op, ast.Add | ast.Sub) else "extra_factor"
        slip = "wrong_operation" if isinstance(node.op, ast.Pow) else slip
        for kept, dropped in ((a, node.right), (b, node.left)):
            yield kept, slip, f"Look again at {ast.unparse(dropped)}.", 1
        yield from (
            (rewritten, "wrong_operation", "Check its brackets.", 1.1)
            for rewritten in _regrouped(node)
        )
        for text in (*(f"{a} {sign} {b}" for sign in "+-*/@"), f"np.outer({a}, {b})"):
            yield text, "wrong_operation", f"Look again at {ast.unparse(node)}.", 1.2
    elif isinstance(node, ast.UnaryOp):
        yield ast.unparse(node.operand), "wrong_operation", "Check its sign.", 1
    elif isinstance(node, ast.Compare) and len(node.ops) == 1:
        for sign in ("<", "<=", ">", ">="):
            text = f"{ast.unparse(node.left)} {sign} {ast.unparse(node.comparators[0])}"
            yield text, "wrong_index", f"Look again at {ast.unparse(node)}.", 1
    elif isinstance(node, ast.IfExp):
        yield from (
            (ast.unparse(branch), "wrong_value", "", 1.2) for branch in (node.body, node.orelse)
        )
    elif isinstance(node, ast.Call):
        yield from _call_changes(node)


def _regrouped(node: ast.BinOp) -> Iterator[str]:
    """With its brackets moved: a * (b - c) for a * b - c, or (a + b) * m for a * m + b."""
    if isinstance(inner := node.left, ast.BinOp):
        yield ast.unparse(
            ast.BinOp(inner.left, inner.op, ast.BinOp(inner.right, node.op, node.right))
        )
    if isinstance(inner := node.right, ast.BinOp):
        yield ast.unparse(
            ast.BinOp(ast.BinOp(node.left, node.op, inner.left), inner.op, inner.right)
        )
    for one, other in ((node.left, node.right), (node.right, node.left)):
        if isinstance(one, ast.BinOp):
            b, sides = ast.unparse(other), (ast.unparse(one.left), ast.unparse(one.right))
            for a, m in (sides, sides[::-1]):
                if isinstance(node.op, ast.Add) and isinstance(one.op, ast.Mult):
                    yield f"(({a}) + ({b})) * ({m})"
                elif isinstance(node.op, ast.Mult) and isinstance(one.op, ast.Add):
                    yield f"({a}) * ({b}) + ({m})"


def _call_changes(node: ast.Call) -> Iterator[Change]:
    name = ast.unparse(node.func)
    if node.args:
        yield ast.unparse(node.args[0]), "wrong_operation", f"{name} does not belong here.", 1
    for keyword in node.keywords:
        without = ast.Call(node.func, node.args, [k for k in node.keywords if k is not keyword])
        yield ast.unparse(without), "wrong_operation", f"Look again at {keyword.arg}.", 1.2
    for old, new in (("mean", "sum"), ("sum", "mean"), ("ones", "zeros"), ("empty", "zeros")):
        if old in name.rpartition(".")[2]:
            other = ast.Name(new.join(name.rsplit(old, 1)))
            yield text_with(node, {node.func: other}), "wrong_operation", f"Is {old} right here?", 1
    if name.endswith(("sum", "mean", "max", "concatenate", "stack", "split")):
        for argument in (
            *node.args,
            *(keyword.value for keyword in node.keywords if keyword.arg == "axis"),
        ):
            if ast.unparse(argument).lstrip("-").isdecimal():
                for axis in (0, 1, 2, -1):
                    yield text_with(node, {argument: ast.Constant(axis)}), "wrong_axis", "", 1
        for keep in (True, False):
            rest = [keyword for keyword in node.keywords if keyword.arg != "keepdims"]
            kept = ast.Call(
                node.func, node.args, [*rest, ast.keyword("keepdims", ast.Constant(keep))]
            )
            yield ast.unparse(kept), "wrong_axis", "Should the summed axis be kept?", 1
        if not node.keywords:
            for keywords in ("axis=0", "axis=-1, keepdims=True", "axis=0, keepdims=True"):
                opened = ast.unparse(node)[:-1] + ", " * bool(node.args)
                yield f"{opened}{keywords})", "wrong_axis", "", 1.2
    if name.endswith("einsum") and isinstance(first := node.args[0], ast.Constant):
        for spelling in _respellings(str(first.value)):
            yield (
                text_with(node, {first: ast.Constant(spelling)}),
                "wrong_axis",
                "Check the letters of the einsum.",
                1,
            )


def _respellings(subscripts: str) -> Iterator[str]:
    """With two letters exchanged in one operand, or one letter changed."""
    letters = {k: letter for k, letter in enumerate(subscripts) if letter.isalpha()}
    pairs = [(i, j) for i, j in itertools.combinations(letters, 2) if subscripts[i:j].isalpha()]
    changes = [{i: letters[j], j: letters[i]} for i, j in pairs]
    changes += [{k: letter} for k in letters for letter in sorted(set(letters.values()))]
    for change in changes:
        yield "".join(change.get(k, letter) for k, letter in enumerate(subscripts))


def _index_changes(index: ast.expr, scope: Scope) -> Iterator[tuple[ast.expr, list[Change]]]:
    for node in getattr(index, "elts", [index]):
        text = ast.unparse(node)
        detail = f"Look again at the index {text}."
        if isinstance(node, ast.Slice):
            other_side = ast.unparse(ast.Slice(node.upper, node.lower))
            slices = [
                other_side,
                ":",
                ":-1",
                "1:",
                "::-1",
                *scope.slices,
                *(
                    f"np.arange({n})"
                    for known in scope.values
                    for n in known.shape[:1]
                    if text == ":"
                ),
                *scope.indices,
            ]
            yield node, [(rewritten, "wrong_index", detail, 1) for rewritten in slices]
            for bound in filter(None, (node.lower, node.upper)):
                yield from _index_changes(bound, scope)
        else:
            near = [f"{text} + 1", f"{text} - 1", "0", "-1", "1", f"-1 - ({text})", *scope.integers]
            near += [f"{k} * {text}" for k in (2, *scope.integers) if k != text]
            yield (
                node,
                [
                    (rewritten, "wrong_index", detail, 1 if k < 2 else 1.3)
                    for k, rewritten in enumerate(near)
                ],
            )


def _array_changes(node: ast.expr, value: Value, scope: Scope) -> Iterator[Change]:
    text, again = f"({value.text})", f"Look again at {value.text}."
    for other in (known for known in scope.values if known.shape == value.shape):
        is_alike = other.is_gradient == value.is_gradient
        if isinstance(node, ATOMS):
            yield other.text, "wrong_value", again, 1.1 if is_alike else 1.5
        elif is_alike:
            yield other.text, "wrong_value", again, 1.8
        for step in scope.integers:  # h[t - 1] is the last step when t is 0
            if is_alike and value.text.endswith(f"[{step} - 1]"):
                detail = f"{value.text} is wrong at step 0."
                yield f"{text} if {step} > 0 else {other.text}", "wrong_index", detail, 1.2
    if len(value.shape) > 1:
        detail = f"Look again at {value.text}."
        yield f"{text}.swapaxes(-1, -2)", "transposed", detail, 1
        yield f"{text}[::-1]", "wrong_order", detail, 1.5
        for axis in range(len(value.shape) - 2):
            yield f"{text}.swapaxes({axis}, {axis + 1})", "transposed", detail, 1.2
    if isinstance(node, ast.Subscript):
        for axis in (0, 1):
            yield (
                f"{ast.unparse(node.value)}.sum({axis})",
                "missing_term",
                f"{value.text} is one term of a sum.",
                1.5,
            )
    yield f"{text}[..., None]", "wrong_axis", f"{value.text} needs an axis to be copied along.", 1.2
    yield f"-{text}", "wrong_operation", "Check its sign.", 1.9
    yield f"0 * {text}", "extra_term", f"Look again at {value.text}.", 1.6
    if not value.is_gradient:
        for pattern in ("np.tanh({})", "1 - {}", "{} ** 2"):
            yield pattern.format(text), "wrong_value", f"Look again at {value.text}.", 1.2
    for index in scope.indices:
        yield (
            f"{text}[{index}]",
            "wrong_order",
            f"The rows of {value.text} are not in their places.",
            1.4,
        )
    for pattern in scope.calls:
        detail = f"{value.text} must go through {pattern.partition('(')[0]}."
        yield pattern.format(text), "wrong_operation", detail, 1.4
        if isinstance(node, ast.Call) and node.args:
            for call in (pattern, "np.tanh({})"):
                yield (
                    call.format(ast.unparse(node.args[0])),
                    "wrong_operation",
                    f"Is {ast.unparse(node.func)} right here?",
                    1.2,
                )
        if isinstance(node, ast.Subscript):
            yield (
                pattern.format(ast.unparse(node.value)),
                "wrong_operation",
                f"Look again at {value.text}.",
                1.4,
            )


def _factor_changes(node: ast.expr, product: Value, scope: Scope, extra: float) -> Iterator[Change]:
    factors = _factors(node)
    text = " * ".join(f"({ast.unparse(factor)})" for factor in factors)
    cached = [value for value in scope.values if not value.is_gradient]
    fitting = [value for value in cached if _fits(value.shape, product.shape)]
    for value in cached:
        for pattern, meaning in (FACTORS | SLOPES).items() if value in fitting else ():
            detail = f"It equals {meaning.format(value.text)}."
            yield f"{text} * {pattern.format(value.text)}", "missing_factor", detail, 1.5 + extra
        if value.shape and _fits(
            (*value.shape, 1), product.shape
        ):  # a mask or a row's weight, which needs an axis to broadcast along
            yield (
                f"{text} * {value.text}[..., None]",
                "missing_factor",
                f"It equals {value.text}.",
                1.7 + extra,
            )
    for count in sorted(
        {n for value in scope.values for n in (*value.shape, math.prod(value.shape))} - {0, 1}
    ):
        for pattern in ("{}", "(1 / {})", "{} ** 0.5", "{} ** -0.5"):
            detail = f"It is a constant, which depends on a size of {count}."
            yield f"{text} * {pattern.format(count)}", "missing_factor", detail, 1.8 + extra
    for constant in ("2", "0.5"):
        yield f"{text} * {constant}", "missing_factor", "It is a constant.", 1.8 + extra

    # Take out all the factors that are made of one value, as a slope is, and put in a slope.
    made_of = {factor: _atoms(factor, scope) for factor in factors}
    for used in dict.fromkeys(atoms for atoms in made_of.values() if len(atoms) == 1):
        (name,) = used
        rest = "".join(
            f"({ast.unparse(factor)}) * " for factor in factors if made_of[factor] != used
        )
        if sum(made_of[factor] == used for factor in factors) > 1:
            yield f"{rest}1", "extra_factor", f"Look again at the factors made of {name}.", 1.2
        for value, pattern in itertools.product(fitting, SLOPES):
            same = value.text == name
            detail = (
                f"Which function made {name}?"
                if same
                else f"It is taken of {name}, which is the wrong variable."
            )
            yield rest + pattern.format(value.text), "wrong_slope", detail, 0.9 if same else 1.05


def _term_changes(value: Value, scope: Scope, is_root: bool, is_formula: bool) -> Iterator[Change]:
    detail = "A value has several uses in the forward pass, and one use's gradient is left out."
    text = f"({value.text})"
    gradients = [value for value in scope.values if value.is_gradient]
    cached = [value for value in scope.values if not value.is_gradient]
    for other in scope.values:
        if other.is_gradient == value.is_gradient and _fits(other.shape, value.shape):
            for sign in "+-":
                yield (
                    f"{text} {sign} {other.text}",
                    "missing_term",
                    detail * other.is_gradient,
                    1.2 + 0.4 * (sign == "-"),
                )
    if not is_root:
        return
    for g, index in itertools.product(gradients, scope.indices):
        yield f"{text} + {g.text}[{index}]", "missing_term", detail, 1.8
    for g, x in itertools.product(gradients, cached):
        if g.shape[:1] != value.shape[:1]:
            continue
        terms = [f"{g.text} * {x.text}", f"{g.text} @ {x.text}", f"{g.text} * (1 - {x.text})"]
        terms.append(f"{g.text} @ {x.text}.T")
        terms += (
            [f"{g.text} * {x.text}[{k}]" for k in range(x.shape[0]) if x.shape[0] < 4]
            if x.shape
            else []
        )
        yield from ((f"{text} + {term}", "missing_term", detail, 2.5) for term in terms)
        if g.shape == x.shape and is_formula:
            through = f"{x.text} * ({g.text} - ({g.text} * {x.text}).sum(-1, keepdims=True))"
            yield (
                through,
                "missing_term",
                f"Every entry of {x.text} depends on all of softmax's inputs.",
                1.4,
            )


def _joint_changes(
    root: ast.expr, scope: Scope
) -> Iterator[tuple[dict[Any, Any], str, str, float, int]]:
    """Those that change several nodes at once."""
    for node in ast.walk(root):
        parts = getattr(node, "elts", None) or (node.args if isinstance(node, ast.Call) else [])
        if isinstance(node, ast.BinOp) and not isinstance(node.op, ast.Add | ast.Mult):
            parts = [node.left, node.right]
        for a, b in itertools.combinations(parts, 2):
            yield (
                {a: b, b: a},
                "swapped",
                f"They are {ast.unparse(a)} and {ast.unparse(b)}.",
                1,
                a.lineno,
            )
        for order in itertools.permutations(parts) if 2 < len(parts) <= 4 else ():
            yield (
                dict(zip(parts, order, strict=True)),
                "swapped",
                "Check the order.",
                1.3,
                parts[0].lineno,
            )
    uses: dict[Value, list[ast.expr]] = {}
    for node in ast.walk(root):
        if isinstance(node, ATOMS) and (value := scope.describe(node)):
            uses.setdefault(value, []).append(node)
    for value, nodes in uses.items():
        for other in scope.values:
            if other.shape == value.shape and other != value and (len(nodes) > 1 or other in uses):
                changes = dict.fromkeys(nodes, ast.Name(other.text))
                yield changes, "wrong_value", f"Look again at {value.text}.", 1.1, nodes[0].lineno
                if other in uses:
                    both = changes | dict.fromkeys(uses[other], ast.Name(value.text))
                    yield (
                        both,
                        "swapped",
                        f"They are {value.text} and {other.text}.",
                        1.1,
                        nodes[0].lineno,
                    )


def _fits(shape: tuple[int, ...], whole: tuple[int, ...]) -> bool:
    """Does it broadcast to that shape?"""
    pairs = zip(shape[::-1], whole[::-1], strict=False)
    return len(shape) <= len(whole) and all(n in (1, m) for n, m in pairs)


def _is_product(node: ast.AST) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)


def _factors(node: Any) -> list[ast.expr]:
    return [*_factors(node.left), *_factors(node.right)] if _is_product(node) else [node]


def _atoms(node: ast.AST, scope: Scope) -> frozenset[str]:
    """The arrays that an expression is made of. One made of a gradient counts as several."""
    if isinstance(node, ATOMS) and (value := scope.describe(node)):
        return frozenset([value.text, ""] if value.is_gradient else [value.text])
    return frozenset().union(*(_atoms(child, scope) for child in ast.iter_child_nodes(node)))
