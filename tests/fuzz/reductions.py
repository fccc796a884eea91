"""Recipes for reductions, and for the norms and softmaxes that are made of them."""

from tests.fuzz.builder import F32, I32, I64, ONE, require
from tests.fuzz.elementwise import either_order, positive, scalar
from tests.fuzz.movement import pick_tensor, replaced


def reduce_over(g, op, x, axes, keep=True):
    shape = [ONE if a in axes else size for a, size in enumerate(x.shape) if keep or a not in axes]
    spelled = [g.axis(axis, x.rank) for axis in axes]
    operands, attributes = [x], {"keepdims": int(keep)}
    if len(axes) < x.rank or g.chance(0.5):
        if op == "ReduceSum" or g.opset >= 18:
            operands.append(g.constant(spelled))
        else:
            attributes["axes"] = spelled
    return g.node(op, operands, shape, exact=op in ("ReduceMax", "ReduceMin"), **attributes)


def reduce_with(g, ops, dtypes):
    x, _ = pick_tensor(g, dtypes)
    axes = [x.rank - 1] if g.chance(0.4) else g.sample(range(x.rank), g.randint(1, x.rank))
    result = reduce_over(g, g.choice(ops), x, axes, keep=g.chance(0.6))
    return g.node("Sub", [x, result]) if result.rank == x.rank and g.chance(0.4) else result


def add_up(g):
    return reduce_with(g, ("ReduceSum", "ReduceMean", "ReduceMean", "ReduceL1"), (F32,))


def reduce_finite(g):
    if g.chance(0.25):
        return reduce_with(g, ("ReduceSum", "ReduceMax", "ReduceMin"), (I32, I64))
    ops = ("ReduceMax", "ReduceMax", "ReduceMin", "ReduceL2", "ReduceLogSumExp", "ReduceSumSquare")
    return reduce_with(g, ops, (F32,))


def cumulative_sum(g):
    x, axis = pick_tensor(g, (F32, I64))
    flags = {"exclusive": g.chance(0.3), "reverse": g.chance(0.3)}
    return g.node("CumSum", [x, g.constant(g.axis(axis, x.rank))], x.shape, **flags)


def rank_elements(g):
    x, axis = pick_tensor(g, (F32, I32))
    require(x.exact)
    if g.chance(0.3):
        k = g.randint(1, min(x.shape[axis]))
        results = [(dtype, replaced(x.shape, axis, k), True) for dtype in (x.dtype, I64)]
        return g.nodes_of("TopK", [x, g.constant([k])], results, axis=axis, largest=g.chance(0.5))
    keep = g.chance(0.5)
    shape = replaced(x.shape, axis, *[ONE] * keep)
    flags = {"keepdims": keep, "select_last_index": g.chance(0.3)}
    return g.node(g.choice(("ArgMax", "ArgMin")), [x], shape, I64, axis=axis, **flags)


def softmax(g):
    x, axis = pick_tensor(g, (F32,))
    axis = g.choice((axis, x.rank - 1))
    if g.chance(0.7):
        return g.node(
            g.choice(("Softmax", "Softmax", "LogSoftmax")), [x], axis=g.axis(axis, x.rank)
        )
    powers = g.node("Exp", [g.node("Sub", [x, reduce_over(g, "ReduceMax", x, [axis])])])
    return g.node("Div", [powers, reduce_over(g, "ReduceSum", powers, [axis])])


def layer_norm(g):
    require(g.opset >= 17)
    x, axis = pick_tensor(g, (F32,))
    axis = axis if g.chance(0.2) else x.rank - 1
    operands = [x, *(g.weights(x.shape[axis:]) for _ in range(g.choice((1, 2, 2))))]
    return g.node("LayerNormalization", operands, axis=g.axis(axis, x.rank), epsilon=1e-2)


def spelled_norm(g):
    """A layer norm or an RMS norm as exporters write them, on any axis."""
    x, axis = pick_tensor(g, (F32,))
    axes = [axis if g.chance(0.25) else x.rank - 1]
    if g.chance(0.6):
        x = g.node("Sub", [x, reduce_over(g, "ReduceMean", x, axes)])
    squares = g.node("Pow", [x, scalar(g, 2)]) if g.chance(0.6) else g.node("Mul", [x, x])
    variance = g.node("Add", [reduce_over(g, "ReduceMean", squares, axes), scalar(g, 1e-2)])
    deviation = g.node("Sqrt", [variance])
    if g.chance(0.6):
        x = g.node("Div", [x, deviation])
    else:
        x = g.node("Mul", [x, g.node("Reciprocal", [deviation])])
    for op in ("Mul", "Add"):
        if g.chance(0.7):
            x = g.node(op, either_order(g, x, g.weights(x.shape[-1:])))
    return x


def normalize_batch(g, x):
    scale, bias, mean, variance = (g.weights(x.shape[1:2], constant=0.97) for _ in range(4))
    return g.node("BatchNormalization", [x, scale, bias, mean, positive(g, variance)], x.shape)


def channel_norm(g):
    x = g.pick(ranks=(3, 4))
    if g.chance(0.5):
        return normalize_batch(g, x)
    operands = [x, g.weights(x.shape[1:2]), g.weights(x.shape[1:2])]
    return g.node("InstanceNormalization", operands, x.shape, epsilon=1e-2)


RECIPES = {add_up: 5, cumulative_sum: 1}
FINITE_RECIPES = {
    reduce_finite: 3,
    rank_elements: 1,
    softmax: 3,
    layer_norm: 3,
    spelled_norm: 2,
    channel_norm: 1,
}
