"""Recipes for matrix products, attention, convolutions and pools."""

from tests.fuzz.builder import BOOL, F32, MOST_RANK, ONE, Size, broadcast, product, require
from tests.fuzz.elementwise import activate, either_order, scalar
from tests.fuzz.movement import count_up, pad_by, permute, reshape_to
from tests.fuzz.reductions import normalize_batch


def multiply(g, a, b):
    rows, columns = a.shape[-2:-1], b.shape[-1:] if b.rank > 1 else ()
    return g.node("MatMul", [a, b], [*broadcast(a.shape[:-2], b.shape[:-2]), *rows, *columns])


def weights_over(g, depth, shape, constant=0.85):
    """Scaled so that a sum of `depth` products keeps its operand's magnitude."""
    return g.weights(shape, scale=max(depth) ** -0.5, constant=constant)


def project(g, x, width):
    depth = x.shape[-1]
    if g.chance(0.2):
        weights = permute(g, weights_over(g, depth, [width, depth]), [1, 0])
    else:
        weights = weights_over(g, depth, [depth, width])
    y = multiply(g, x, weights)
    return g.node("Add", either_order(g, y, g.weights([width]))) if g.chance(0.7) else y


def linear(g):
    x = g.pick(ranks=range(1, MOST_RANK))
    widths = [
        g.choice((g.size(0.05), g.size(0), x.shape[-1])) for _ in range(g.choice((1, 1, 1, 2, 3)))
    ]
    results = [project(g, x, width) for width in widths]
    return [activate(g, y) if g.chance(0.3) else y for y in results]


def matmul(g):
    x = g.pick(ranks=range(2, MOST_RANK))
    batch = [g.stretch(size) for size in x.shape[g.randint(0, x.rank - 2) : -2]]
    if g.chance(0.15):
        return multiply(g, x, permute(g, x, [*range(x.rank - 2), x.rank - 1, x.rank - 2]))
    if g.chance(0.3):
        depth = x.shape[-2]
        shape = g.choice(([depth], [*batch, g.size(), depth], [*batch, g.size(), depth]))
        return multiply(g, weights_over(g, depth, shape, constant=0.5), x)
    depth = x.shape[-1]
    shape = g.choice(([depth], [*batch, depth, g.size()], [*batch, depth, g.size()]))
    return multiply(g, x, weights_over(g, depth, shape, constant=0.4))


def gemm(g):
    x, flip_a, flip_b, columns = g.pick(ranks=(2,)), g.chance(0.3), g.chance(0.5), g.size(0.1)
    rows, depth = x.shape[::-1] if flip_a else x.shape
    operands = [x, weights_over(g, depth, [columns, depth] if flip_b else [depth, columns])]
    if g.chance(0.7):
        operands.append(g.weights(g.choice(([columns], [columns], [], [rows, 1], [rows, columns]))))
    scales = {name: g.choice((1.0, 1.0, 0.5, -2.0)) for name in ("alpha", "beta")}
    return g.node("Gemm", operands, [rows, columns], transA=flip_a, transB=flip_b, **scales)


def einsum(g):
    x = g.pick(ranks=(2, 3, 4))
    sizes = dict(zip("abcd", x.shape, strict=False)) | {"z": g.size()}
    left = "abcd"[: x.rank]
    shared = g.sample(left, g.randint(1, x.rank - 1))
    right = g.sample([*shared, "z"], len(shared) + 1)
    summed = shared[: g.randint(1, len(shared))]
    kept = [letter for letter in (*left, "z") if letter not in summed]
    g.shuffle(kept)
    other = weights_over(g, product(map(sizes.get, summed)), [*map(sizes.get, right)], 0.5)
    equation = f"{left},{''.join(right)}->{''.join(kept)}"
    return g.node("Einsum", [x, other], [*map(sizes.get, kept)], equation=equation)


def split_heads(g, x, heads, width, perm):
    projected = project(g, x, Size(heads * width))
    return permute(g, reshape_to(g, projected, [*x.shape[:2], heads, width]), perm)


def repeat_heads(g, x, times):
    """Grouped-query attention's way to give several query heads one key or value head."""
    batch, heads, *rest = x.shape
    x = g.node("Unsqueeze", [x, g.constant([2])], [batch, heads, 1, *rest])
    shape = [batch, heads, times, *rest]
    x = g.node("Expand", [x, g.shape_tensor(shape)], shape)
    return reshape_to(g, x, [batch, heads * times, *rest])


def causal_mask(g, queries, keys):
    rows = g.node("Unsqueeze", [count_up(g, queries), g.constant([1])], [queries, 1])
    return g.node("LessOrEqual", [count_up(g, keys), rows], dtype=BOOL)


def masked_weights(g, scores):
    batch, heads, queries, keys = scores.shape
    shape = g.choice(
        ([batch, 1, 1, keys], [queries, keys], [batch, 1, queries, keys], [heads, 1, keys])
    )
    kind, hidden = g.choice(("none", "bias", "add", "add", "where")), None
    if kind == "bias":
        scores = g.node("Add", either_order(g, scores, g.weights(shape, constant=0.3)))
    elif kind != "none":
        visible = causal_mask(g, queries, keys) if g.chance(0.4) else g.input(BOOL, shape)
        hidden = g.choice((float("-inf"), -3.4028234e38, -1e30))
        kept = scores if kind == "where" else scalar(g, 0)
        chosen = g.hide(g.node("Where", [visible, kept, scalar(g, hidden)], dtype=F32))
        scores = chosen if kind == "where" else g.hide(g.node("Add", [scores, chosen]))
    weights = g.node("Softmax", [scores], axis=g.axis(3, 4))
    if hidden != float("-inf"):
        return weights
    undefined = g.node("IsNaN", [g.hide(weights)], dtype=BOOL)
    return g.node("Where", [undefined, scalar(g, 0), weights], dtype=F32)


def attention(g):
    x = g.pick(ranks=(3,))
    memory = x if g.chance(0.7) else g.input(F32, [x.shape[0], g.size(0.6), g.size(0)])
    heads, group = g.choice((1, 2, 3)), g.choice((1, 1, 1, 2))
    width = g.choice((1, 4, 5, 8, 16, 20, 32, 64))
    value_width = g.choice((width, width, 3, 24))
    q = split_heads(g, x, heads * group, width, [0, 2, 1, 3])
    v = split_heads(g, memory, heads, value_width, [0, 2, 1, 3])
    if group > 1:
        k = repeat_heads(g, split_heads(g, memory, heads, width, [0, 2, 1, 3]), group)
        k, v = permute(g, k, [0, 1, 3, 2]), repeat_heads(g, v, group)
    else:
        k = split_heads(g, memory, heads, width, [0, 2, 3, 1])
    if g.chance(0.4):
        scores = multiply(g, *(g.node("Mul", [side, scalar(g, width**-0.25)]) for side in (q, k)))
    else:
        scores = g.node("Div", [multiply(g, q, k), scalar(g, width**0.5)])
    mixed = multiply(g, masked_weights(g, scores), v)
    if g.chance(0.2):
        return mixed
    merged = [*x.shape[:2], heads * group * value_width]
    return reshape_to(g, permute(g, mixed, [0, 2, 1, 3]), merged)


def pick_image(g):
    if g.chance(0.7) and any(v.rank in (3, 4) and v.dtype == F32 for v in g.pool):
        return g.pick(ranks=(3, 4, 4, 5))
    extent = [
        g.choice((g.size(), g.size(0), Size(14))) for _ in range(g.choice((1, 2, 2, 2, 2, 3)))
    ]
    return g.input(F32, [g.choice((ONE, g.symbols[0])), g.size(0), *extent])


def window(g, x, dilate):
    """Attributes, and the sizes that they give."""
    rank = x.rank - 2
    if g.chance(0.6):
        size = g.choice((1, 1, 3, 3, 3, 5))
        kernel, dilations, pads = [size] * rank, [1] * rank, [size // 2] * 2 * rank
        strides = [g.choice((1, 1, 2))] * rank
    else:
        kernel, strides = ([g.randint(1, most) for _ in range(rank)] for most in (4, 3))
        dilations = [g.choice((1, 1, 2)) if dilate else 1 for _ in range(rank)]
        pads = [g.randrange(size) for size in kernel * 2]
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, dilations, strict=True)]
    sizes = [
        (x.shape[2 + i] + (pads[i] + pads[rank + i] - spans[i])) // strides[i] + 1
        for i in range(rank)
    ]
    attributes = {"kernel_shape": kernel, "strides": strides, "pads": pads}
    return attributes | ({"dilations": dilations} if dilate else {}), sizes


def pick_groups(g, channels):
    require(channels.fixed)
    divisors = [d for d in (2, 3, 4) if channels.fixed % d == 0]
    return g.choice((1, 1, 1, channels.fixed, *divisors[:1]))


def follow_convolution(g, y):
    if g.chance(0.3):
        y = normalize_batch(g, y)
    if g.chance(0.2):
        y = g.node(g.choice(("Mul", "Add")), [y, g.weights([y.shape[1], *[1] * (y.rank - 2)])])
    return activate(g, y) if g.chance(0.4) else y


def convolve(g, x):
    if g.chance(0.15):
        before, after = ([0, 0, *(g.randint(0, 2) for _ in x.shape[2:])] for _ in "ab")
        x = pad_by(g, x, before, after, fill=g.choice((None, 0, 1)))
    attributes, sizes = window(g, x, dilate=True)
    groups = pick_groups(g, x.shape[1])
    filters = (
        g.choice((g.size(0), x.shape[1])) if groups == 1 else Size(groups * g.choice((1, 1, 2, 5)))
    )
    shape = [filters, x.shape[1] // groups, *map(Size, attributes["kernel_shape"])]
    operands = [x, weights_over(g, product(shape[1:]), shape, constant=0.95)]
    operands += [g.weights([filters])] if g.chance(0.6) else []
    y = g.node("Conv", operands, [x.shape[0], filters, *sizes], group=groups, **attributes)
    return follow_convolution(g, y)


def convolutions(g):
    x = y = pick_image(g)
    for _ in range(g.choice((1, 1, 2, 3))):
        y = convolve(g, y)
    return g.node("Add", [y, x]) if y.shape == x.shape and g.chance(0.7) else y


def transposed_convolution(g):
    x = pick_image(g)
    groups, filters = pick_groups(g, x.shape[1]), g.choice((1, 2, 5, 8))
    kernel, strides = ([g.randint(1, most) for _ in x.shape[2:]] for most in (4, 2))
    pads = [g.randint(0, (size - 1) // 2) for size in kernel]
    windows = zip(x.shape[2:], kernel, strides, pads, strict=True)
    sizes = [(size - 1) * stride + (k - 2 * pad) for size, k, stride, pad in windows]
    operands = [x, weights_over(g, x.shape[1], [x.shape[1], filters, *kernel])]
    shape = [x.shape[0], groups * filters, *sizes]
    y = g.node("ConvTranspose", operands, shape, group=groups, strides=strides, pads=pads * 2)
    return follow_convolution(g, y)


def pool(g):
    x, kind = pick_image(g), g.choice(("Max", "Average"))
    if g.chance(0.3):
        return g.node(f"Global{kind}Pool", [x], [*x.shape[:2], *[1] * (x.rank - 2)])
    attributes, sizes = window(g, x, dilate=False)
    if kind == "Average":
        attributes["count_include_pad"] = g.randint(0, 1)
    return g.node(f"{kind}Pool", [x], [*x.shape[:2], *sizes], **attributes)


def upsample(g):
    x, factors = g.pick(ranks=(4,)), [1, 1, g.randint(1, 3), 2]
    shape = [size * factor for size, factor in zip(x.shape, factors, strict=True)]
    mode = g.choice(("nearest", "linear"))
    return g.node("Resize", [x, None, g.constant(factors, F32)], shape, mode=mode)


RECIPES = {}
FINITE_RECIPES = {
    linear: 8,
    matmul: 6,
    gemm: 3,
    einsum: 1,
    upsample: 1,
    attention: 5,
    convolutions: 9,
    transposed_convolution: 1,
    pool: 3,
}
