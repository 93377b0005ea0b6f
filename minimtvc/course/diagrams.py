"""Diagrams that code draws, so that they show in every notebook front end."""

import ast
import inspect
import itertools
import textwrap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle, FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path

Point = tuple[float, float]

INK, BLUE, ORANGE = "#444c56", "#1f6fb4", "#c85a00"
FILLS = {"input": "#eeeeee", "computed": "#dcebf8", "gradient": "#ffe8d1"}
SIGNS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.USub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.MatMult: "@",
    ast.Pow: "**",
}
# Lengths are in inches.
HEIGHT, GAP, LETTER = 0.46, 0.42, 0.095


@dataclass(eq=False)
class Node:
    """A named value. One of the kind "bend" is only a place that a long arrow passes."""

    name: str
    kind: str
    operations: str = ""
    sources: list["Node"] = field(default_factory=list)
    column: int = 0
    line: int = 0  # of the worksheet. One line can compute several values.
    y: float = 0.0

    @property
    def width(self) -> float:
        return 0.2 + LETTER * max(2, len(self.name), 0.85 * len(self.operations))


def graph(
    worksheet: Callable[..., Any],
    values: Mapping[str, float] | None = None,
    gradients: Mapping[str, float] | None = None,
) -> None:
    """Show the forward lines of a worksheet as a computational graph, from left to right.

    A box with a thick edge is used on more than one line. `values` are written above their
    boxes, and `gradients` below. The picture shows at once, so it comes before any verdicts.
    """
    nodes = nodes_of(worksheet)
    columns = arrange(nodes, room=0.75 if values or gradients else 0.16)
    edges = np.cumsum([0, *(max(node.width for node in column) + GAP for column in columns)])
    middles = (edges[:-1] + edges[1:]) / 2
    heights = [node.y for column in columns for node in column]
    axes = _canvas((0, edges[-1]), (min(heights) - 0.55, max(heights) + 0.55))

    def side(node: Node, sign: int) -> Point:
        room = edges[node.column + 1] - edges[node.column] - GAP
        width = room if node.kind == "bend" else node.width
        return middles[node.column] + sign * width / 2, node.y

    def left_of_box(node: Node, source: Node) -> Point:
        rank = sorted(node.sources, key=lambda each: each.y).index(source)
        return side(node, -1)[0], node.y + HEIGHT * ((rank + 1) / (len(node.sources) + 1) - 0.5)

    uses = {(way[-1], node.line) for node in nodes if node.line for way in _ways(node)}
    for node in nodes:
        for way in _ways(node):
            points = [side(each, sign) for each in reversed(way) for sign in (-1, 1)][1:]
            points.append(left_of_box(node, way[0]))
            is_back = node.kind == "gradient"
            _arrow(axes, _curve(points[::-1] if is_back else points), ORANGE if is_back else INK)
        x = middles[node.column]
        _box(axes, (x, node.y), node, is_thick=sum(used is node for used, _ in uses) > 1)
        for numbers, shift, colour in ((values, 0.35, BLUE), (gradients, -0.37, ORANGE)):
            if numbers and node.name in numbers:
                _text(axes, (x, node.y + shift), f"{numbers[node.name]:.3g}", color=colour)
    plt.show()


def lstm_gates() -> None:
    """One step of the LSTM, with the cell state as a straight road along the top."""
    axes = _canvas((0, 8.6), (0, 4.3))
    road, middle, gates, bus = 3.5, 2.55, 1.6, 0.6
    shape = "round,pad=0,rounding_size=0.2"
    axes.add_patch(FancyBboxPatch((1.15, 0.15), 6.4, 4, shape, fc="#f6f8fa", ec="#c4ccd4"))

    def wire(*points: Point, colour: str = INK, width: float = 1.4) -> None:
        _arrow(axes, Path(points), colour, width)

    def operation(x: float, y: float, sign: str) -> None:
        axes.add_patch(Circle((x, y), 0.17, fc="white", ec=INK, zorder=2))
        _text(axes, (x, y), sign, 14)

    for x, letter, name, function, top in (
        (2.0, "f", "forget\ngate", "sigmoid", road - 0.17),
        (3.3, "i", "input\ngate", "sigmoid", None),
        (4.6, "g", "candidate", "tanh", middle - 0.17),
        (5.9, "o", "output\ngate", "sigmoid", None),
    ):
        _box(axes, (x, gates), Node(letter, "computed", function))
        _text(axes, (x + 0.07, gates - 0.3), name, 11, ha="left", va="top")
        wire((x, bus), (x, gates - HEIGHT / 2))
        if top:
            wire((x, gates + HEIGHT / 2), (x, top))
    wire((3.3, gates + HEIGHT / 2), (3.3, middle), (4.43, middle))
    wire((4.6, middle + 0.17), (4.6, road - 0.17))
    wire((6.28, gates), (6.83, gates))
    wire((7.0, road), (7.0, middle + HEIGHT / 2))
    wire((7.0, middle - HEIGHT / 2), (7.0, gates + 0.17))
    wire((7.17, gates), (7.95, gates))
    _box(axes, (7.0, middle), Node("tanh", "input"))
    axes.plot([0.75, 5.9], [bus, bus], color=INK, lw=1.4)
    for start, end in ((0.75, 1.83), (2.17, 4.43), (4.77, 7.95)):
        wire((start, road), (end, road), colour=BLUE, width=3.5)
    for x, y in ((2.0, road), (4.6, middle), (7.0, gates)):
        operation(x, y, r"$\times$")
    operation(4.6, road, "$+$")
    for at, text in {
        (0.4, road): "$c_{t-1}$",
        (8.2, road): "$c_t$",
        (8.2, gates): "$h_t$",
        (0.4, bus + 0.15): "$h_{t-1}$",
        (0.4, bus - 0.15): "$x_t$",
    }.items():
        _text(axes, at, text, 15)
    for at, text in {(2.0, road + 0.37): "keep", (4.6, road + 0.37): "write"}.items():
        _text(axes, at, text, 12, color=BLUE)
    _text(axes, (7.0, gates - 0.37), "show", 12, color=BLUE)
    _text(axes, (3.95, bus - 0.23), "$z = W_x x_t + W_h h_{t-1} + b$, cut into four blocks", 12)
    plt.show()


def wirings() -> None:
    """The four ways to wire a recurrent cell. A column is a step: i has an input, o an output."""
    ways = {
        "many-to-one": ["i", "i", "io"],
        "many-to-many": ["io", "io", "io"],
        "one-to-many": ["i", "o", "o", "o"],
        "sequence-to-sequence": ["i", "i", "i", "o", "o", "o"],
    }
    axes, pitch, x = _canvas((0, 11.6), (0, 2.5)), 0.62, 0.35
    for name, steps in ways.items():
        _text(axes, (x + pitch * (len(steps) - 1) / 2, 2.3), name, 13)
        for t, step in enumerate(steps):
            _box(axes, (x, 1.05), Node("h", "computed"))
            if t:
                _arrow(axes, Path([(x - pitch + 0.195, 1.05), (x - 0.195, 1.05)]))
            for letter, text, y, start in (("i", "x", 0.3, 0.53), ("o", "y", 1.8, 1.28)):
                if letter in step:
                    _box(axes, (x, y), Node(text, "input"))
                    _arrow(axes, Path([(x, start), (x, start + 0.29)]))
            x += pitch
        x += 0.52
    plt.show()


def nodes_of(worksheet: Callable[..., Any]) -> list[Node]:
    """The values of the forward pass, each after its sources, and the gradients that arrive."""
    definition: Any = ast.parse(textwrap.dedent(inspect.getsource(worksheet))).body[0]
    arguments = inspect.signature(worksheet).parameters
    outer = worksheet.__globals__
    nodes: list[Node] = []
    latest: dict[str, Node] = {}
    for line in definition.body:
        if not isinstance(line, ast.Assign | ast.AugAssign) or isinstance(line.value, ast.Dict):
            continue  # a dict is a cache, and no step of the computation
        targets = line.targets if isinstance(line, ast.Assign) else [line.target]
        written = [name for target in targets for name in _written(target)]
        if any(name.startswith("d_") for name in written):
            break
        parts = list(ast.walk(line.value))
        called = [part.func for part in parts if isinstance(part, ast.Call)]
        read = [part.id for part in parts if isinstance(part, ast.Name) and part not in called]
        is_update = isinstance(line, ast.AugAssign) or isinstance(targets[0], ast.Subscript)
        read = list(dict.fromkeys(written * is_update + read))
        for name in read:
            is_input = name in arguments or isinstance(outer.get(name), float | np.ndarray)
            if is_input and name not in latest:
                latest[name] = Node(name, "input")
                nodes.append(latest[name])
        sources = [latest[name] for name in read if name in latest]
        operations = " ".join(dict.fromkeys(_operations(line))) or "copy"
        for name in written:
            if not name.startswith(("_", "cache")):
                latest[name] = Node(name, "computed", operations, list(sources), line=line.lineno)
                nodes.append(latest[name])
    arriving = [name for name in arguments if name.startswith("d_") and name[2:] in latest]
    return nodes + [Node(name, "gradient", sources=[latest[name[2:]]]) for name in arriving]


def arrange(nodes: list[Node], room: float) -> list[list[Node]]:
    """Give each node a column and a height, and each long arrow a bend in every column."""
    for node in nodes:
        node.column = max((source.column + 1 for source in node.sources), default=0)
    for node in reversed(nodes):  # as near as it can be to where it is first used
        users = [user.column for user in nodes if node in user.sources]
        is_alone = [other.line for other in nodes].count(node.line) == 1
        if users and (not node.sources or (is_alone and len(node.sources) <= len(users))):
            node.column = min(users) - 1
    columns: list[list[Node]] = [[] for _ in range(1 + max(node.column for node in nodes))]
    bends: dict[tuple[Node, int], Node] = {}  # shared by all the arrows from one value
    for node in nodes:
        columns[node.column].append(node)
        for k, source in enumerate(node.sources):
            for column in range(source.column + 1, node.column):
                if (source, column) not in bends:
                    bends[source, column] = Node("", "bend", "", [node.sources[k]], column)
                    columns[column].append(bends[source, column])
                node.sources[k] = bends[source, column]
    links = [(source, node) for column in columns for node in column for source in node.sources]
    _untangle(columns, links)
    _straighten(columns, links, room)
    return columns


def _untangle(columns: list[list[Node]], links: list[tuple[Node, Node]]) -> None:
    """Order each column so that few arrows cross: the best of many sweeps from random orders."""
    generator = np.random.default_rng(0)
    before = {node: node.sources for column in columns for node in column}
    after = {node: [b for a, b in links if a is node] for node in before}
    rivals = [(p, q) for p, q in itertools.combinations(links, 2) if p[0].column == q[0].column]
    rank = {node: float(k) for column in columns for k, node in enumerate(column)}
    tried = []
    for _ in range(60):
        for sweep, neighbours in ((columns, before), (columns[::-1], after)) * 2:
            for column in sweep:
                pulls = {node: [rank[n] for n in neighbours[node] or [node]] for node in column}
                means = {node: sum(pull) / len(pull) for node, pull in pulls.items()}
                rank |= {node: k for k, node in enumerate(sorted(column, key=means.__getitem__))}
            crossings = sum(
                (rank[a] - rank[c]) * (rank[b] - rank[d]) < 0 for (a, b), (c, d) in rivals
            )
            tried.append((crossings, dict(rank)))
        rank = {node: generator.uniform(0, len(columns[node.column])) for node in rank}
    _, best = min(tried, key=lambda each: each[0])
    for column in columns:
        column.sort(key=best.__getitem__)


def _straighten(columns: list[list[Node]], links: list[tuple[Node, Node]], room: float) -> None:
    """Pull each node level with its neighbours, as far as the others in its column allow."""
    pulls: dict[Node, list[tuple[Node, int]]] = {node: [] for column in columns for node in column}
    for a, b in links:
        weight = 1 if a.kind == "input" else 6
        pulls[a].append((b, weight))
        pulls[b].append((a, weight))
    for column in (columns + columns[::-1]) * 40:
        sizes = np.array([0.16 if node.kind == "bend" else HEIGHT + room for node in column])
        depths = np.cumsum(sizes) - sizes / 2
        groups: list[list[tuple[float, int]]] = []  # of nodes that touch, and so move as one
        tops: list[tuple[float, int]] = []
        for node, depth in zip(column, depths, strict=True):
            group = [(other.y + depth, weight) for other, weight in pulls[node] or [(node, 1)]]
            count = 1
            while tops and _mean(group) > tops[-1][0]:
                group, count = groups.pop() + group, tops.pop()[1] + count
            groups.append(group)
            tops.append((_mean(group), count))
        each_top = [top for top, count in tops for _ in range(count)]
        for node, top, depth in zip(column, each_top, depths, strict=True):
            node.y = top - depth


def _mean(weighted: list[tuple[float, int]]) -> float:
    return sum(y * weight for y, weight in weighted) / sum(weight for _, weight in weighted)


def _ways(node: Node) -> Iterator[list[Node]]:
    """For each arrow into a node: its bends from right to left, and last the value it is from."""
    for source in node.sources:
        way = [source]
        while way[-1].kind == "bend":
            way.append(way[-1].sources[0])
        yield way


def _written(target: Any) -> list[str]:
    if isinstance(target, ast.Tuple | ast.List):
        return [name for part in target.elts for name in _written(part)]
    return [ast.unparse(target).partition("[")[0]]


def _operations(node: Any) -> Iterator[str]:
    """The operations of a line, in the order in which they are done."""
    for child in [node.value] if isinstance(node, ast.Subscript) else ast.iter_child_nodes(node):
        if not isinstance(child, ast.keyword):
            yield from _operations(child)
    if isinstance(node, ast.Call):
        yield ast.unparse(node.func).rpartition(".")[2]
    elif isinstance(node, ast.Subscript):
        yield "[ ]"
    elif isinstance(node, ast.BinOp | ast.AugAssign) and type(node.op) in SIGNS:
        yield SIGNS[type(node.op)]
    elif isinstance(node, ast.UnaryOp) and not isinstance(node.operand, ast.Constant):
        yield SIGNS.get(type(node.op), "not")


def _canvas(across: Point, up: Point) -> Axes:
    """Axes on which one unit is one inch."""
    figure = plt.figure(figsize=(across[1] - across[0], up[1] - up[0]), facecolor="white")
    axes = figure.add_axes((0, 0, 1, 1), xlim=across, ylim=up)
    axes.set_axis_off()
    return axes


def _text(axes: Axes, at: Point, text: str, size: float = 11, **style: Any) -> None:
    style = {"ha": "center", "va": "center", "size": size, **style}
    axes.text(*at, text, **style)


def _box(axes: Axes, at: Point, node: Node, is_thick: bool = False) -> None:
    x, y = at
    corner, shape = (x - node.width / 2, y - HEIGHT / 2), "round,pad=0,rounding_size=0.08"
    edge = ORANGE if node.kind == "gradient" else INK
    style: dict[str, Any] = {"fc": FILLS[node.kind], "ec": edge, "lw": 2.6 if is_thick else 0.8}
    axes.add_patch(FancyBboxPatch(corner, node.width, HEIGHT, shape, zorder=2, **style))
    _text(axes, (x, y + 0.09 * bool(node.operations)), node.name, family="monospace")
    _text(axes, (x, y - 0.11), node.operations, 9.5, family="monospace", color=BLUE)


def _curve(points: list[Point]) -> Path:
    """A smooth line that is level at each of the points."""
    vertices = points[:1]
    for (x, y), (next_x, next_y) in itertools.pairwise(points):
        lead = (next_x - x) * 0.4
        vertices += [(x + lead, y), (next_x - 1.5 * lead, next_y), (next_x, next_y)]
    return Path(vertices, [Path.MOVETO] + [Path.CURVE4] * (len(vertices) - 1))


def _arrow(axes: Axes, path: Path, colour: str = INK, width: float = 1.0) -> None:
    style: dict[str, Any] = {"arrowstyle": "-|>", "mutation_scale": 8 + 2 * width}
    axes.add_patch(FancyArrowPatch(path=path, color=colour, lw=width, **style))
