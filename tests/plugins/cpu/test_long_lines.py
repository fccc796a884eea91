"""Operators at lengths that the sweep does not reach."""

import numpy as np
import pytest
from smelt import load

from tests.graphs import model_of, saved
from tests.text_models import reference_runner

RANDOM = np.random.default_rng(0)
TYPES = {
    "float": "f4",
    "double": "f8",
    "float16": "f2",
    "int64": "i8",
    "int8": "i1",
    "uint32": "u4",
}


def lines_and_their_order(shape, name, largest):
    x = (RANDOM.integers(-99, 99, shape) * 601).astype(TYPES[name])
    if x.dtype.kind == "f":
        x[:, :5] = np.nan, -np.inf, -0.0, np.inf, -np.nan
    keys = np.nan_to_num(x.astype(np.float64), nan=1e300, posinf=1e299, neginf=-1e299)
    return x, np.argsort(-keys if largest else keys, kind="stable")


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("name", TYPES)
def test_top_k_is_a_stable_sort(smelt, tmp_path, monkeypatch, name, largest):
    text = f"""g ({name}[2,N] x, int64[1] k) => ({name}[2,?] y, int64[2,?] places) {{
        y, places = TopK<largest = {largest}>(x, k) }}"""
    smelt("compile", saved(model_of(text), tmp_path), "-o", tmp_path / "bundle")
    monkeypatch.setenv("SMELT_GUARD_PAGES", "1")
    x, order = lines_and_their_order((2, 3001), name, largest)
    for k in (1, 50, 400, 3001):
        y, places = load(tmp_path / "bundle").run({"x": x, "k": [k]})
        np.testing.assert_array_equal(places, order[:, :k])
        np.testing.assert_array_equal(y, np.take_along_axis(x, places, 1))


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("name", TYPES)
def test_top_k_of_short_lines_keeps_ties_in_order(smelt, tmp_path, monkeypatch, name, largest):
    text = f"""g ({name}[9,61] x) => ({name}[9,40] y, int64[9,40] places) <int64[1] k = {{40}}> {{
        y, places = TopK<largest = {largest}>(x, k) }}"""
    smelt("compile", saved(model_of(text), tmp_path), "-o", tmp_path / "bundle")
    monkeypatch.setenv("SMELT_GUARD_PAGES", "1")
    x, order = lines_and_their_order((9, 61), name, largest)
    y, places = load(tmp_path / "bundle").run({"x": x})
    np.testing.assert_array_equal(places, order[:, :40])
    np.testing.assert_array_equal(y, np.take_along_axis(x, places, 1))


@pytest.mark.parametrize("centred", [0, 1])
def test_suppression_matches_onnx_runtime(smelt, tmp_path, monkeypatch, centred):
    model = model_of(
        f"""g (float[2,N,4] boxes, float[2,3,N] scores, int64[1] most, float[1] least)
            => (int64[?,3] y) {{
          y = NonMaxSuppression<center_point_box = {centred}>(boxes, scores, most, overlap, least)
        }}""",
        overlap=np.float32([0.3]),
    )
    smelt("compile", saved(model, tmp_path), "-o", tmp_path / "bundle")
    monkeypatch.setenv("SMELT_GUARD_PAGES", "1")
    for most, least in ((2**62, -9), (40, 0), (40, 2.9), (40, 9), (0, 0)):
        feeds = {
            "boxes": RANDOM.uniform(1, [90, 90, 20, 20], (2, 1001, 4)).astype(np.float32),
            "scores": RANDOM.standard_normal((2, 3, 1001), np.float32),
            "most": np.array([most]),
            "least": np.float32([least]),
        }
        (actual,) = load(tmp_path / "bundle", threads=2).run(feeds)
        np.testing.assert_array_equal(actual, reference_runner(model)(feeds)[0])


@pytest.mark.parametrize(("op", "expected"), [("ReduceMax", np.max), ("ReduceMin", np.min)])
def test_a_nan_anywhere_in_a_line_is_its_extreme(smelt, tmp_path, op, expected):
    model = model_of(f"g (float[M,N] x) => (float[M,1] y) {{ y = {op}(x, last) }}", last=[1])
    smelt("compile", saved(model, tmp_path), "-o", tmp_path / "bundle")
    x = RANDOM.standard_normal((204, 203), np.float32)
    np.fill_diagonal(x, np.nan)
    (y,) = load(tmp_path / "bundle").run({"x": x})
    np.testing.assert_array_equal(y, expected(x, 1, keepdims=True))


@pytest.mark.parametrize("name", TYPES)
def test_an_input_of_any_strides(smelt, tmp_path, name):
    model = model_of(f"g ({name}[M,N] x) => ({name}[M,N] y) {{ y = Identity(x) }}")
    smelt("compile", saved(model, tmp_path), "-o", tmp_path / "bundle")
    x = RANDOM.integers(0, 99, (30, 40)).astype(TYPES[name])
    for view in (x.T, x[::-1, ::-3]):
        np.testing.assert_array_equal(
            load(tmp_path / "bundle").run({"x": view})[0], view, strict=True
        )


def test_a_loop_whose_trips_turn_gives_the_same_result(smelt, tmp_path):
    w, r = RANDOM.normal(0, 0.05, (2, 1, 4 * 200, 200)).astype(np.float32)
    text = "g (float[S,1,200] x) => (float[S,1,1,200] y) { y = LSTM<hidden_size = 200>(x, w, r) }"
    model, feeds = model_of(text, w=w, r=r), {"x": RANDOM.standard_normal((5, 1, 200), np.float32)}
    smelt("compile", saved(model, tmp_path), "-o", tmp_path / "bundle")
    (y,) = load(tmp_path / "bundle", threads=1).run(feeds)
    np.testing.assert_allclose(y, reference_runner(model)(feeds)[0], atol=1e-5)
