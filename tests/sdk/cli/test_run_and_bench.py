"""`smelt run` and `smelt bench`, on the bundle of tests/sdk/runtime/scale_module.c."""

import json
import re

import numpy as np
import pytest

from tests.programs import ROOT, run_smelt

BUNDLE = ROOT / "build/tests/scale.smelt"
X = np.arange(6, dtype=np.float32).reshape(3, 2)


def run(folder, x, status=0):
    np.save(folder / "index.npy", [1, 2, 3])
    if isinstance(x, bytes):
        (folder / "x=é.npy").write_bytes(x)
    else:
        np.save(folder / "x=é.npy", x)
    inputs = ["--input", "x=x=é.npy", "--input", "index=index.npy"]
    return run_smelt("run", BUNDLE, *inputs, "-o", "out", cwd=folder, status=status)


@pytest.mark.parametrize("x", [X, np.asfortranarray(X), X.astype(">f4"), X[:, :0]])
def test_run_writes_each_output(tmp_path, x):
    run(tmp_path, x)
    expected = (x * [[1], [2], [3]] + 0.5).astype(np.float32)
    np.testing.assert_array_equal(np.load(tmp_path / "out/y.npy"), expected, strict=True)
    np.testing.assert_array_equal(np.load(tmp_path / "out/rows.npy"), np.int64(3), strict=True)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (X.astype(np.float64), 'input "x" must be float32[rows, ?], but is float64[3, 2]'),
        (X[:2], 'input "index" must be int64[rows] with rows = 2 as in "x", but is int64[3]'),
        (np.array(["text"]), "its type, <U4, is not supported"),
        (b"1, 2, 3\n", "it is not a .npy file"),
        (b"\x93NUMPY\x01\x00\x76\x00{'descr", "its header is damaged"),
    ],
)
def test_run_refuses_bad_input_and_writes_nothing(tmp_path, x, message):
    assert message in run(tmp_path, x, status=1).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["index.npy", "x=é.npy"]


def test_bench_binds_sizes():
    text = run_smelt("bench", BUNDLE, "--dim", "rows=7", "--threads", 3, "--seconds", 0).stdout
    assert "x: float32[7, 1]\nindex: int64[7]\ncpu, 3 threads, 5 runs\nmedian" in text
    error = run_smelt("bench", BUNDLE, "--dim", "batch=7", status=1).stderr
    assert 'no dimension "batch"; it has rows' in error


def test_bench_as_json():
    flags = ("--shape", "x=500,1000", "--threads", 1, "--seconds", 0, "--json")
    plain = json.loads(run_smelt("bench", BUNDLE, *flags).stdout)
    seconds = plain.pop("seconds")
    assert 0 < seconds["fastest"] <= seconds["median"] <= seconds["p90"]
    shapes = {"x": [500, 1000], "index": [500]}
    assert plain == {"target": "cpu", "threads": 1, "shapes": shapes, "runs": 5}

    profiled = json.loads(run_smelt("bench", BUNDLE, *flags, "--profile").stdout)
    step = next(step for step in profiled["steps"] if step["name"] == "scale_1")
    assert (step["kind"], step["nodes"], step["flops"]) == ("elementwise", ["mul", "add"], 10**6)
    assert profiled["peak_flops_per_second"] > 0


def test_bench_profiles_each_step():
    text = run_smelt("bench", BUNDLE, "--shape", "x=500,1000", "--profile", "--seconds", 0).stdout
    assert re.search(r"^scale_1 .*% .*% .* mul, add$", text, re.MULTILINE)
    assert re.search(r"^elementwise .* 1$", text, re.MULTILINE)
    assert "0.001 GFLOP; the f32 FMA peak" in text
