"""Recipes for operators that only move elements."""

import numpy as np

from tests.fuzz.builder import (
    ANY_TYPE,
    F32,
    I32,
    I64,
    MOST_RANK,
    NUMBERS,
    ONE,
    Size,
    broadcast,
    element_type,
    product,
    require,
)

INT64_MAX = 2**63 - 1


def pick_tensor(g, dtypes=ANY_TYPE):
    x = g.pick(dtypes, range(1, MOST_RANK))
    return x, g.randrange(x.rank)


def replaced(shape, axis, *sizes):
    return [*shape[:axis], *sizes, *shape[axis + 1 :]]


def permute(g, x, perm):
    return g.node("Transpose", [x], [x.shape[axis] for axis in perm], exact=True, perm=perm)


def transpose(g):
    x, _ = pick_tensor(g)
    return permute(g, x, g.sample(range(x.rank), x.rank))


def reshape_to(g, x, shape):
    """The target may use 0 and -1, and must use -1 for a size that no value has yet."""
    known = {size for value in g.values.values() for size in value.shape}
    entries = [Size(size) for size in shape]
    unknown = [i for i, size in enumerate(entries) if size.fixed is None and size not in known]
    require(entries and len(unknown) <= 1)
    for axis, size in enumerate(entries[: x.rank]):
        if size == x.shape[axis] and g.chance(0.25):
            entries[axis] = 0
    if unknown or g.chance(0.4):
        entries[unknown[0] if unknown else g.randrange(len(entries))] = -1
    return g.node("Reshape", [x, g.shape_tensor(entries)], shape, exact=True)


def reshape(g):
    x, _ = pick_tensor(g)
    shape = list(x.shape)
    for _ in range(g.randint(1, 3)):
        axis = g.randrange(len(shape))
        factors = [f for f in (2, 3, 4, 5, 8, 16) if all(size % f == 0 for size in shape[axis])]
        if factors and g.chance(0.5):
            factor = Size(g.choice(factors))
            shape[axis : axis + 1] = g.sample([factor, shape[axis] // factor], 2)
        elif g.chance(0.75):
            shape[axis : axis + 2] = [product(shape[axis : axis + 2])]
        elif g.chance(0.5):
            shape.insert(axis, ONE)
        else:
            g.shuffle(shape)
    return reshape_to(g, x, shape)


def flatten(g):
    x, axis = pick_tensor(g)
    shape = [product(x.shape[:axis]), product(x.shape[axis:])]
    return g.node("Flatten", [x], shape, exact=True, axis=g.axis(axis, x.rank))


def unsqueeze(g):
    x = g.pick(ANY_TYPE)
    rank = x.rank + g.choice((1, 1, 2))
    axes, sizes = g.sample(range(rank), rank - x.rank), iter(x.shape)
    shape = [ONE if axis in axes else next(sizes) for axis in range(rank)]
    return g.node("Unsqueeze", [x, g.constant([g.axis(a, rank) for a in axes])], shape, exact=True)


def squeeze(g):
    x, _ = pick_tensor(g)
    axes = [axis for axis, size in enumerate(x.shape) if size == ONE and g.chance(0.8)]
    require(axes)
    shape = [size for axis, size in enumerate(x.shape) if axis not in axes]
    return g.node("Squeeze", [x, g.constant([g.axis(a, x.rank) for a in axes])], shape, exact=True)


def sliced_size(size, start, end, step):
    if step < 0 and start < -size:  # ONNX clamps to the first element, and Python to before it
        start = 0
    return len(range(size)[start:end:step])


def slice_(g):
    x, _ = pick_tensor(g)
    shape, axes = list(x.shape), g.sample(range(x.rank), min(x.rank, g.choice((1, 1, 2))))
    starts, ends, steps = [], [], []
    for axis in axes:
        most, step = max(shape[axis]), g.choice((1, 1, 1, 1, 2, 3, -1, -2))
        start = g.choice((0, 0, 1, most // 2, -2) if step > 0 else (-1, -1, most, most // 2))
        end = g.choice((INT64_MAX, most, -1, most // 2 + 1) if step > 0 else (-INT64_MAX, 0))
        end = g.size(symbolic=1) if step > 0 and g.chance(0.15) else Size(end)
        shape[axis] = Size(
            sliced_size(size, start, stop, step)
            for size, stop in zip(shape[axis], end, strict=True)
        )
        starts.append(start)
        ends.append(end)
        steps.append(step)
    operands = [
        g.constant(starts),
        g.shape_tensor(ends),
        g.constant([g.axis(a, x.rank) for a in axes]),
    ]
    if set(steps) != {1} or g.chance(0.5):
        operands.append(g.constant(steps))
    return g.node("Slice", [x, *operands], shape, exact=True)


def concat(g):
    x, axis = pick_tensor(g)
    rest = replaced(x.shape, axis, None)
    fits = [v for v in g.pool if v.dtype == x.dtype and v.rank == x.rank]
    fits = [value for value in fits if replaced(value.shape, axis, None) == rest]
    parts = [x]
    for _ in range(g.choice((0, 1, 1, 1, 2, 3))):
        if g.chance(0.6):
            parts.append(g.choice(fits))
        else:
            parts.append(g.weights(replaced(x.shape, axis, g.size()), x.dtype, constant=0.5))
    g.shuffle(parts)
    total = sum((part.shape[axis] for part in parts), Size(0))
    shape = replaced(x.shape, axis, total)
    return g.node("Concat", parts, shape, exact=True, axis=g.axis(axis, x.rank))


def split(g):
    x, axis = pick_tensor(g)
    whole, count = x.shape[axis], g.choice((2, 2, 3))
    operands, attributes = [x], {"axis": g.axis(axis, x.rank)}
    if all(size % count == 0 for size in whole) and g.chance(0.6):
        sizes = [whole // count] * count
        attributes |= {"num_outputs": count} if g.opset >= 18 else {}
    else:
        require(whole.fixed and whole.fixed >= count)
        sizes = np.diff(
            [0, *sorted(g.sample(range(1, whole.fixed), count - 1)), whole.fixed]
        ).tolist()
        operands.append(g.constant(sizes))
    results = [(x.dtype, replaced(x.shape, axis, size), x.exact) for size in sizes]
    return g.nodes_of("Split", operands, results, **attributes)


def expand(g):
    x = g.pick(ANY_TYPE)
    target = [g.size() if size == ONE else g.choice((ONE, size)) for size in x.shape]
    if g.chance(0.4) or not target:
        target.insert(0, g.size())
    return g.node("Expand", [x, g.shape_tensor(target)], broadcast(x.shape, target), exact=True)


def tile(g):
    x, _ = pick_tensor(g)
    repeats = [g.choice((1, 1, 2, 3)) for _ in x.shape]
    shape = [size * repeat for size, repeat in zip(x.shape, repeats, strict=True)]
    return g.node("Tile", [x, g.constant(repeats)], shape, exact=True)


def pad_by(g, x, before, after, mode="constant", fill=None):
    shape = [size + (a + b) for size, a, b in zip(x.shape, before, after, strict=True)]
    operands = [x, g.constant([*before, *after])]
    operands += [] if fill is None else [g.constant(fill, x.dtype)]
    return g.node("Pad", operands, shape, exact=True, mode=mode)


def pad(g):
    x, _ = pick_tensor(g, NUMBERS)
    mode = g.choice(("constant", "constant", "constant", "edge", "reflect"))
    amounts = (0, 0, 0, 1, 2, -1 if mode == "constant" else 1)
    before, after = (
        [g.choice(amounts) if min(size) > 2 or g.chance(0.3) else 0 for size in x.shape]
        for _ in "ab"
    )
    for size, a, b in zip(x.shape, before, after, strict=True):
        require(min(size) > (max(a, b) if mode == "reflect" else -min(a, 0) - min(b, 0)))
    return pad_by(g, x, before, after, mode, g.choice((None, 0, 2)) if mode == "constant" else None)


def indices(g, bound, shape, dtype):
    def draw(sizes):
        return g.numpy.integers(-min(bound), min(bound), sizes)

    sizes = [size.fixed for size in shape]
    if None in sizes or g.chance(0.4):
        return g.input(dtype, shape, draw)
    require(max(product(shape)) < 1000)
    return g.constant(draw(sizes), dtype)


def gather(g):
    x, axis = pick_tensor(g)
    shape = [g.size() for _ in range(g.choice((0, 0, 1, 1, 2)))]
    index = indices(g, x.shape[axis], shape, g.choice((I64, I64, I32)))
    result = replaced(x.shape, axis, *shape)
    return g.node("Gather", [x, index], result, exact=True, axis=g.axis(axis, x.rank))


def gather_elements(g):
    x, axis = pick_tensor(g)
    index = indices(g, x.shape[axis], replaced(x.shape, axis, g.size()), I64)
    return g.node("GatherElements", [x, index], index.shape, exact=True, axis=g.axis(axis, x.rank))


def overwrite(g):
    """Scatters to places that are all different, since the order of writes is not defined."""
    x, axis = pick_tensor(g, NUMBERS)
    by_rows = g.chance(0.5)
    axis = 0 if by_rows else axis
    count = g.randint(1, min(x.shape[axis]))
    updates = g.weights(replaced(x.shape, axis, count), x.dtype, constant=0.3)
    places = np.array(g.sample(range(min(x.shape[axis])), count))
    if by_rows:
        return g.node("ScatterND", [x, g.constant(places[:, None]), updates], x.shape, exact=True)
    column = places.reshape(count, *[1] * (x.rank - axis - 1))
    index = g.input(I64, updates.shape, lambda sizes: np.broadcast_to(column, sizes).copy())
    return g.node("ScatterElements", [x, index, updates], x.shape, exact=True, axis=axis)


def depth_to_space(g):
    x = g.pick(ranks=(4,))
    batch, channels, height, width = x.shape
    require(channels.fixed and channels.fixed % 4 == 0)
    shape = [batch, channels // 4, height * 2, width * 2]
    return g.node(
        "DepthToSpace", [x], shape, exact=True, blocksize=2, mode=g.choice(("DCR", "CRD"))
    )


def empty_detour(g):
    """Slices nothing, computes on it, and joins it to the whole."""
    x, axis = pick_tensor(g, NUMBERS)
    bounds = [g.measure(x.shape[axis]), g.constant([INT64_MAX]), g.constant([axis])]
    nothing = g.node("Slice", [x, *bounds], x.shape)
    negated = g.node("Neg", [nothing])
    # The builder has no empty shapes, so these two must stay out of sight.
    del g.values[nothing.name], g.values[negated.name]
    return g.node("Concat", g.sample([x, negated], 2), x.shape, axis=axis)


def triangle(g):
    require(g.opset >= 14)
    x = g.pick((F32, I64), range(2, MOST_RANK))
    operands = [x, g.constant(g.randint(-2, 2))]
    return g.node("Trilu", operands, x.shape, exact=True, upper=g.randint(0, 1))


def count_up(g, size):
    limit = g.node("Squeeze", [g.measure(size), g.constant([0])], [])
    return g.node("Range", [g.constant(0), limit, g.constant(1)], [size])


def from_shape(g):
    """Adds positions, a size or a filled tensor, all of which come from a shape alone."""
    x, axis = pick_tensor(g, NUMBERS)
    made = g.choice(
        (
            lambda: count_up(g, x.shape[-1]),
            lambda: g.measure(x.shape[axis]),
            lambda: g.node(
                "ConstantOfShape", [g.shape_tensor(x.shape[axis:])], x.shape[axis:], F32
            ),
        )
    )()
    return g.node("Add", [x, g.node("Cast", [made], dtype=x.dtype, to=element_type(x.dtype))])


RECIPES = {
    transpose: 8,
    reshape: 9,
    flatten: 1,
    unsqueeze: 2,
    squeeze: 3,
    slice_: 8,
    concat: 5,
    split: 4,
    expand: 2,
    tile: 1,
    pad: 2,
    gather: 3,
    gather_elements: 1,
    overwrite: 1,
    depth_to_space: 1,
    empty_detour: 0.5,
    triangle: 1,
    from_shape: 2,
}
FINITE_RECIPES = {}
