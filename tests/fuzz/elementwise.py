"""Recipes for elementwise operators. A jump, such as Floor's, only ever sees exact values."""

from tests.fuzz.builder import ANY_TYPE, BOOL, F32, I32, I64, NUMBERS, element_type, require


def scalar(g, number, dtype=F32):
    return g.constant(number, dtype)


def either_order(g, *operands):
    return g.sample(operands, len(operands))


def positive(g, x):
    return g.node("Add", [g.node("Abs", [x], exact=True), scalar(g, 1, x.dtype)])


def arithmetic(g):
    x = g.pick(NUMBERS)
    op = g.choice(("Add", "Add", "Sub", "Mul", "Mul", "Min", "Max"))
    operands = [x, g.partner(x)]
    if op in ("Min", "Max") and g.chance(0.2):
        operands.append(g.partner(x))
    return g.node(op, either_order(g, *operands), exact=op in ("Min", "Max"))


def divide(g):
    x = g.pick(NUMBERS)
    divisor = scalar(g, g.choice((1, 2, 3, -2, 8)), x.dtype)
    if g.chance(0.6):
        divisor = positive(g, g.partner(x))
    return g.node("Div" if x.dtype == F32 else g.choice(("Div", "Mod")), [x, divisor])


def sign_change(g):
    return g.node(g.choice(("Neg", "Abs", "Identity")), [g.pick(NUMBERS)], exact=True)


def smooth(g):
    x = g.pick()
    op = g.choice(("Tanh", "Sigmoid", "Erf", "Sin", "Cos", "Exp", "Log", "Sqrt", "Reciprocal"))
    if op in ("Log", "Sqrt", "Reciprocal"):
        x = positive(g, x)
    elif op in ("Exp", "Sin", "Cos") and x not in g.inputs:
        x = g.node("Tanh", [x])
    return g.node(op, [x])


def power(g):
    x, exponent = g.pick(), g.choice((0, 1, 2, 2, 3, 0.5, -1, -0.5, 1.5))
    return g.node("Pow", [x if exponent in (0, 1, 2, 3) else positive(g, x), scalar(g, exponent)])


# With the opset that has each.
ACTIVATIONS = {
    "Relu": 1,
    "LeakyRelu": 1,
    "Elu": 1,
    "Selu": 1,
    "Softplus": 1,
    "Softsign": 1,
    "HardSigmoid": 1,
    "HardSwish": 14,
    "Mish": 18,
    "Gelu": 20,
}


def activate(g, x):
    op = g.choice([op for op, since in ACTIVATIONS.items() if since <= g.opset] + ["Relu"] * 3)
    attributes = {"approximate": "tanh"} if op == "Gelu" and g.chance(0.5) else {}
    return g.node(op, [x], exact=op == "Relu", **attributes)


def activation(g):
    return activate(g, g.pick())


def clip(g):
    low, high = (scalar(g, g.choice(bounds)) for bounds in ((-1, 0, 0.5), (0.5, 1, 6)))
    bounds = g.choice(([low, high], [low], [None, high]))
    return g.node("Clip", [g.pick(), *bounds], exact=True)


def spelled_activation(g):
    """GELU or SiLU as exporters write them, or a lookalike with another constant."""
    x = g.pick()
    if g.chance(0.3):
        return g.node("Mul", either_order(g, x, g.node("Sigmoid", [x])))
    erf = g.node("Erf", [g.node("Div", [x, scalar(g, g.choice((2**0.5, 2**0.5, 1.3)))])])
    gate = g.node("Add", either_order(g, erf, scalar(g, 1)))
    a, b, c = either_order(g, x, gate, scalar(g, g.choice((0.5, 0.5, 0.6))))
    return g.node("Mul", [g.node("Mul", [a, b]), c])


def step(g):
    return g.node(g.choice(("Floor", "Ceil", "Round")), [g.pick(exact=True)], exact=True)


def compare(g):
    x = g.pick(NUMBERS, exact=True)
    if x.dtype == F32 and g.chance(0.2):
        return g.node(g.choice(("IsNaN", "IsInf")), [x], dtype=BOOL)
    op = g.choice(("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"))
    return g.node(op, either_order(g, x, g.partner(x, exact=True)), dtype=BOOL)


def logic(g):
    x = g.pick((BOOL,))
    op = g.choice(("And", "Or", "Xor", "Not"))
    return g.node(op, [x] if op == "Not" else either_order(g, x, g.partner(x)))


def where(g):
    x = g.pick(NUMBERS)
    branches = either_order(g, x, g.partner(x))
    return g.node("Where", [g.partner(x, BOOL), *branches], dtype=x.dtype, exact=True)


def cast(g):
    x, to = g.pick(ANY_TYPE), g.choice((F32, F32, *ANY_TYPE))
    if x.dtype.kind == "f" and to.kind != "f":  # out of range, the result is undefined
        require(x.exact and (to == BOOL or (to in (I32, I64) and not g.non_finite)))
    return g.node("Cast", [x], dtype=to, exact=True, to=element_type(to))


# Each with its weight. ONNX leaves open what those of FINITE_RECIPES make of NaN and infinity.
RECIPES = {
    arithmetic: 14,
    divide: 3,
    sign_change: 2,
    smooth: 4,
    step: 1,
    compare: 2,
    logic: 1,
    where: 3,
    cast: 3,
}
FINITE_RECIPES = {activation: 4, clip: 1, power: 1, spelled_activation: 2}
