"""Recipes for If and Loop, whose bodies use outer values, and for sizes that depend on data."""

from onnx import helper

from tests.fuzz.builder import BOOL, F32, I64, MOST_RANK, Size, Value, require
from tests.fuzz.contractions import project
from tests.fuzz.elementwise import either_order
from tests.fuzz.movement import permute


def same_shape_steps(g, x):
    """A few operators that keep the shape of `x`."""
    for _ in range(g.randint(1, 3)):
        kind = g.choice(("binary", "binary", "tanh", "project", "flip"))
        if kind == "binary":
            y = g.node(g.choice(("Add", "Mul", "Sub")), either_order(g, x, g.partner(x)))
        elif kind == "project" and x.rank > 0 and not g.non_finite:
            y = project(g, x, x.shape[-1])
        elif kind == "flip" and x.rank > 1:
            reverse = list(range(x.rank))[::-1]
            y = permute(g, g.node("Neg", [permute(g, x, reverse)]), reverse)
        else:
            y = g.node("Tanh", [x])
        require(y.shape == x.shape)
        x = y
    return x


def body(g, inputs, build):
    """The nodes that `build` adds, as a graph whose outputs are what it returns."""
    start, outer = len(g.nodes), set(g.values)
    outputs = build()
    nodes, g.nodes[start:] = g.nodes[start:], []
    visible = outer | {value.name for value in g.inputs}
    g.values = {name: value for name, value in g.values.items() if name in visible}
    inputs, outputs = ([v.info(as_input=False) for v in side] for side in (inputs, outputs))
    return helper.make_graph(nodes, "body", inputs, outputs)


def branch(g):
    x = g.pick()
    kind = g.choice(("input", "constant", "size") if x.rank > 0 else ("input",))
    if kind == "size":
        condition = g.node("Less", [g.measure(g.choice(x.shape)), g.constant(4)], dtype=BOOL)
    else:
        condition = g.weights([], BOOL, constant=kind == "constant")
    then, otherwise = (body(g, [], lambda: [same_shape_steps(g, x)]) for _ in range(2))
    return g.node("If", [condition], x.shape, F32, then_branch=then, else_branch=otherwise)


def loop(g):
    x, trips = g.pick(ranks=range(MOST_RANK - 1)), g.choice((g.symbols[0], Size(2)))
    step, going, carried = (
        Value(f"{name}{g.names}", dtype, shape, False)
        for name, dtype, shape in (("i", I64, ()), ("g", BOOL, ()), ("s", F32, x.shape))
    )

    def iterate():
        y = same_shape_steps(g, carried)
        seen = g.node("Add", [y, g.node("Cast", [step], dtype=F32, to=1)])
        return [g.node("Identity", [going]), y, seen]

    graph = body(g, [step, going, carried], iterate)
    count = g.node("Squeeze", [g.measure(trips), g.constant([0])], [])
    results = [(F32, x.shape, False), (F32, [trips, *x.shape], False)]
    return g.nodes_of("Loop", [count, g.constant(True, BOOL), x], results, body=graph)


def select_rows(g):
    """Keeps the rows that a mask picks, however many, works on them, and adds them up."""
    x = g.pick(ranks=(2, 3))
    mask, outer = g.input(BOOL, x.shape[:1]), set(g.values)
    if g.chance(0.5):
        rows = g.node("Compress", [x, mask], x.shape, axis=0)
    else:
        found = g.node("NonZero", [mask], [1, x.shape[0]], I64)
        places = g.node("Squeeze", [found, g.constant([0])], x.shape[:1])
        rows = g.node("Gather", [x, places], x.shape)
    rows = g.node("Tanh", [rows]) if g.non_finite else project(g, rows, g.size(0))
    # Their first size is not the one that the builder has for them.
    outer |= {value.name for value in g.inputs}
    g.values = {name: value for name, value in g.values.items() if name in outer}
    return g.node("ReduceSum", [rows, g.constant([0])], rows.shape[1:], keepdims=0)


RECIPES = {branch: 2, loop: 1.5, select_rows: 1}
FINITE_RECIPES = {}
