"""The accuracy of the inline math, and the faults that a kernel must report."""

import math

import numpy as np
import pytest
from smelt import load

SPECIAL = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 1e-45, 3.4e38, -3.4e38], np.float32)


@pytest.fixture
def compiled(smelt, tmp_path):
    def build(graph):
        (tmp_path / "model.onnxtxt").write_text(f'<ir_version: 9, opset_import: ["": 20]> {graph}')
        smelt("compile", tmp_path / "model.onnxtxt", "-o", tmp_path / "bundle")
        return load(tmp_path / "bundle").run

    return build


def floats_of_every_size():
    bits = np.random.default_rng(0).integers(0, 2**32, 100_000, dtype=np.uint32)
    return np.concatenate(
        [bits.view(np.float32), np.linspace(-110, 110, 200_001, dtype=np.float32), SPECIAL]
    )


def exactly(function, x):
    with np.errstate(all="ignore"):
        return function(x.astype(np.float64))


@pytest.mark.parametrize(
    ("op", "reference"),
    [("Exp", np.exp), ("Log", np.log), ("Tanh", np.tanh), ("Erf", np.vectorize(math.erf))],
)
def test_relative_error_is_bounded(compiled, op, reference):
    x = floats_of_every_size()
    (y,) = compiled(f"f (float[N] x) => (float[N] y) {{ y = {op}(x) }}")({"x": x})
    expected = exactly(reference, x)
    expected[expected > np.finfo(np.float32).max] = np.inf
    np.testing.assert_allclose(y, expected, rtol=3e-7, atol=3e-45)


@pytest.mark.parametrize(
    ("op", "reference"),
    [
        *((op, getattr(np, op.lower())) for op in ("Sin", "Cos", "Tan", "Sinh", "Cosh")),
        *(
            (f"A{op}", getattr(np, f"arc{op}"))
            for op in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
        ),
        ("Elu", lambda x: np.where(x < 0, np.expm1(x), x)),
        ("Softplus", lambda x: np.logaddexp(x, 0)),
    ],
)
def test_relative_error_of_the_rarer_functions_is_bounded(compiled, op, reference):
    x = np.concatenate([floats_of_every_size(), np.linspace(-2, 2, 100_001, dtype=np.float32)])
    (y,) = compiled(f"f (float[N] x) => (float[N] y) {{ y = {op}(x) }}")({"x": x})
    expected = exactly(reference, x)
    expected[np.abs(expected) > np.finfo(np.float32).max] *= np.inf
    np.testing.assert_allclose(y, expected, rtol=5e-7, atol=3e-45)


def test_tanh_in_f64_keeps_its_digits(compiled):
    bits = np.random.default_rng(0).integers(0, 2**64, 100_000, dtype=np.uint64)
    x = np.concatenate([bits.view(np.float64), np.linspace(-25, 25, 200_001), SPECIAL])
    (y,) = compiled("f (double[N] x) => (double[N] y) { y = Tanh(x) }")({"x": x})
    expected = exactly(lambda x: np.tanh(x.astype(np.longdouble)), x)
    np.testing.assert_allclose(y, expected.astype(np.float64), rtol=5e-16, atol=0)
    np.testing.assert_array_equal(np.signbit(y[x == 0]), np.signbit(x[x == 0]))


def test_a_pooled_maximum_passes_on_nan_from_any_place(compiled):
    run = compiled("""f (float[9,1,3,21] x) => (float[9,1,1,19] y) {
      y = MaxPool<kernel_shape = [3,3]>(x) }""")
    x = np.ones((9, 1, 3, 21), np.float32)
    x[range(9), 0, np.arange(9) // 3, np.arange(9) * 2] = np.nan
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))
    np.testing.assert_array_equal(run({"x": x})[0], windows.max((-2, -1)))


@pytest.mark.parametrize(
    ("row", "scale", "zero"),
    [
        ([-255, -1], 1, 255),
        ([510, 2], 2, 0),
        ([-0.0, 0], 1, 0),
        ([-55, 200], 1, 55),
        ([np.nan, -1], np.nan, None),
        ([-np.nan, 1], np.nan, None),
    ],
)
def test_a_dynamic_range_holds_zero_and_keeps_nan(compiled, row, scale, zero):
    run = compiled("""f (float[N,S] x) => (uint8[N,S] y, float scale, uint8 zero) {
      y, scale, zero = DynamicQuantizeLinear(x) }""")
    x = np.full((3, 37), row[1], np.float32)
    x[1, 35] = row[0]
    _, actual_scale, actual_zero = run({"x": x})
    np.testing.assert_equal(actual_scale, scale)
    assert zero is None or actual_zero == zero


def test_a_remainder_is_exact(compiled):
    run = compiled("f (float[N,1] x, float[M] d) => (float[N,M] y) { y = Mod<fmod = 1>(x, d) }")
    x = floats_of_every_size()[::-150, None]
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(run({"x": x, "d": x[:, 0]})[0], np.fmod(x, x.T))


def test_a_power_is_the_nearest_float_or_next_to_it(compiled):
    run = compiled("f (float[N,1] x, float[M] p) => (float[N,M] y) { y = Pow(x, p) }")
    whole = np.arange(-9, 10, dtype=np.float32)
    x = np.concatenate([whole, floats_of_every_size()[::50], SPECIAL])[:, None]
    p = np.concatenate([whole, np.float32([0.3, -2.2, 2**24 + 2, 77.5]), SPECIAL])
    (y,) = run({"x": x, "p": p})
    with np.errstate(all="ignore"):
        expected = np.power(x.astype(np.float64), p).astype(np.float32)
    np.testing.assert_allclose(y, expected, rtol=1.2e-7, atol=2e-45)
    np.testing.assert_array_equal(y[:19, 9:17], expected[:19, 9:17])


@pytest.mark.parametrize(
    ("form", "share"),
    [
        ("none", lambda x: np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2),
        ("tanh", lambda x: (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2),
    ],
)
def test_gelu_error_is_bounded(compiled, form, share):
    x = floats_of_every_size()
    run = compiled(f'f (float[N] x) => (float[N] y) {{ y = Gelu<approximate = "{form}">(x) }}')
    (y,) = run({"x": x})
    expected = exactly(lambda x: x * share(x), x)
    finite = np.isfinite(x)
    assert np.all(np.abs(y[finite] - expected[finite]) <= 4e-7 * np.abs(x[finite]) + 2e-45)
    np.testing.assert_array_equal(y[~finite], expected[~finite])


def test_index_out_of_range_is_an_error_that_names_the_node(compiled):
    run = compiled("f (float[N,3] x, int64[M] i) => (float[M,3] y) { [pick] y = Gather(x, i) }")
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    for index in (2, -3, 2**62):
        with pytest.raises(Exception, match='index is out of range in Gather "pick"'):
            run({"x": x, "i": np.array([0, index])})
    np.testing.assert_array_equal(run({"x": x, "i": np.array([-1, -2])})[0], x[::-1])


def test_integer_division_never_traps(compiled):
    run = compiled("f (int32[N] a, int32[N] b) => (int32[N] y) { y = Div(a, b) }")
    a = np.array([7, -7, -(2**31)], np.int32)
    with pytest.raises(Exception, match="divided by zero in Div"):
        run({"a": a, "b": np.array([1, 0, 1], np.int32)})
    (y,) = run({"a": a, "b": np.array([-1, 2, -1], np.int32)})
    assert y.tolist() == [-7, -3, -(2**31)]


def test_sigmoid_error_is_bounded(compiled):
    x = floats_of_every_size()
    (y,) = compiled("f (float[N] x) => (float[N] y) { y = Sigmoid(x) }")({"x": x})
    expected = exactly(lambda x: 1 / (1 + np.exp(-x)), x)
    np.testing.assert_allclose(y, expected, rtol=0, atol=2e-7)
    np.testing.assert_allclose(y, expected, rtol=1e-5, atol=1.2e-38)


@pytest.mark.parametrize(
    ("shape", "axes"), [((130, 65, 4), "0,1,2"), ((300_000, 9), "0"), ((3_000_001,), "0")]
)
def test_a_long_sum_keeps_its_digits(compiled, shape, axes):
    sizes, count = ",".join(map(str, shape)), axes.count(",") + 1
    text = f"""g (float[{sizes}] x) => (float[{",".join("?" * len(shape))}] y)
      <int64[{count}] axes = {{{axes}}}> {{ y = ReduceSum(x, axes) }}"""
    (y,) = compiled(text)({"x": np.full(shape, 0.9875, np.float32)})
    np.testing.assert_allclose(y, 0.9875 * np.prod(shape[:count]), rtol=2e-5)


def test_a_norm_far_from_zero_is_exact(compiled):
    run = compiled("""g (float[3,9880] x, float[9880] gain) => (float[3,9880] y) {
      y = LayerNormalization<epsilon = 0.0>(x, gain) }""")
    x = np.random.default_rng(0).normal(-342, 0.006, (3, 9880)).astype(np.float32)
    centred = x - x.mean(1, np.float64, keepdims=True)
    (y,) = run({"x": x, "gain": np.ones(9880, np.float32)})
    np.testing.assert_allclose(y, centred / centred.std(1, keepdims=True), atol=1e-5)
