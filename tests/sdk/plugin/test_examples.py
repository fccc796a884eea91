"""The example plugins, in a real daemon."""

import json
import shutil

import onnx
import pytest
import smelt as runtime

from tests.programs import ROOT, Daemon
from tests.text_models import TextModel, count_operators


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    plugins = shutil.copytree(ROOT / "build/examples/plugins", folder / "plugins")
    with Daemon(folder, "--plugin-dir", plugins, "--workers", 1) as daemon:
        yield daemon


@pytest.fixture
def run_job(extended, tmp_path):
    """Returns the result's path and the report, or the error's text if the job is to fail."""

    def run(command, model, *flags, status=0):
        source, output = tmp_path / "in.onnx", tmp_path / "out"
        onnx.save(model.proto, source)
        done = extended.smelt(command, source, "-o", output, "--json", *flags, status=status)
        return done.stderr if status else (output, json.loads(done.stdout))

    return run


def test_a_pass_in_plain_c(run_job):
    model = TextModel("""
        g (float[N] x, double[N] z) => (float[N] y, double[N] w)
        <float one = {1}, double uno = {1}> {
          y = Div(one, x)
          w = Div(uno, z)
        }""")
    output, report = run_job("optimize", model, "--verify")
    assert count_operators(onnx.load(output).graph) == {"Reciprocal": 1, "Div": 1}
    (own,) = (each for each in report["passes"] if each["name"] == "example-reciprocal")
    assert list(own["declined"]) == ["the divisor is not float32"]


def test_a_defined_operator_folds_and_compiles(run_job):
    model = TextModel("""
        <ir_version: 8, opset_import: ["" : 17, "example.vendor" : 1]>
        g (float[N,2] x) => (float[N,2] y) <float[2] low = {0, 4}, float[2] high = {4, 0}> {
          mixed = example.vendor.Blend<weight = 0.25>(low, high)
          y = example.vendor.Blend(x, mixed)
        }""")
    output, _ = run_job("optimize", model)
    assert count_operators(onnx.load(output).graph) == {"Blend": 1}
    output.unlink()

    bundle, _ = run_job("compile", model)
    by_hand = TextModel("""
        g (float[N,2] x) => (float[N,2] y) <float[2] mixed = {1, 3}> { y = Mean(x, mixed) }""")
    by_hand.assert_matched_by(runtime.load(bundle).run)


def test_a_fusion_pattern_takes_its_repeats_and_its_branch(run_job):
    model = TextModel("""
# weights: w
g (float[N,4] x, float[4,8] w, float[N,8] b, float[N,8] z) => (float[N,8] y) {
  [product] p = MatMul(x, w)
  [shift] s = Add(p, b)
  [floor] f = Max(s, z)
  [gate] t = Tanh(z)
  [gated] y = Mul(f, t)
}""")
    bundle, report = run_job("compile", model)
    (own,) = (each for each in report["passes"] if each["name"] == "example-gate")
    assert int(own["rewrites"]) == 1
    (step,) = report["bundle"]["steps"]
    assert set(step["nodes"]) == {"product", "shift", "floor", "gate", "gated"}
    model.assert_matched_by(runtime.load(bundle).run)


def test_a_small_backend_runs_what_it_supports_and_names_the_rest(run_job):
    text = """
# weights: a b
g (float[N,4] x, float[4,8] a, float[8,3] b) => (float[N,3] y) {
  p = MatMul(x, a)
  h = Relu(p)
  y = MatMul(h, b)
}"""
    bundle, _ = run_job("compile", TextModel(text), "--target", "layers")
    TextModel(text).assert_matched_by(runtime.load(bundle).run)
    error = run_job("compile", TextModel(text.replace("Relu", "Tan")), "--target=layers", status=1)
    assert "Tan" in error
    assert "only MatMul and Relu have kernels" in error


def test_a_small_backend_runs_a_transformer_through_a_fallback(run_job):
    model = TextModel("""
# dims: B=1,3,0 S=7,2,4
# weights: wq wk wv up down gain shift
g (float[B,S,8] x, float[8,8] wq, float[8,8] wk, float[8,8] wv, float[8,20] up, float[20,8] down,
   float[8] gain, float[8] shift) => (float[B,S,8] y, float[B,S,8] v) {
  n = LayerNormalization(x, gain, shift)
  [query] q = MatMul(n, wq)
  [key] k = MatMul(n, wk)
  [value] v = MatMul(n, wv)
  kt = Transpose<perm = [0,2,1]>(k)
  scores = MatMul(q, kt)
  p = Softmax(scores)
  mixed = MatMul(p, v)
  r = Add(x, mixed)
  [widen] w = MatMul(r, up)
  [relu] h = Relu(w)
  [narrow] f = MatMul(h, down)
  y = Add(r, f)
}""")
    flags = ["--target=layers", "--fallback=cpu", "--option=cpu.in-place=false", "--verify"]
    bundle, report = run_job("compile", model, *flags)
    parts = [step["nodes"] for step in report["bundle"]["steps"] if step["kind"] == "part"]
    assert sorted(parts) == [["key"], ["query"], ["value"], ["widen", "relu", "narrow"]]
    assert json.loads((bundle / "part-0/manifest.json").read_text())["target"] == "layers"
    model.assert_matched_by(runtime.load(bundle, threads=2).run)

    (bundle / "part-3/module.so").unlink()
    with pytest.raises(runtime.BundleError, match=r"part-3/module\.so"):
        runtime.load(bundle)


@pytest.mark.parametrize(
    ("fallback", "message"), [("cpuu", '"cpu"'), ("layers", "must be another backend")]
)
def test_a_wrong_fallback_is_refused(run_job, fallback, message):
    model = TextModel("g (float[N,4] x) => (float[N,4] y) { y = Relu(x) }")
    assert message in run_job("compile", model, "--target=layers", "--fallback", fallback, status=1)


def test_a_node_on_constants_stays_with_the_fallback(run_job):
    model = TextModel("""
# weights: a b
g (float[N,90] x, float[90,2] a, float[2,90] b) => (float[N,90] y) {
  w = MatMul(a, b)
  y = MatMul(x, w)
}""")
    bundle, _ = run_job("compile", model, "--target=layers", "--fallback=cpu", "-O0")
    model.assert_matched_by(runtime.load(bundle).run)
