"""`compile` gets composite operators even from a model whose opset lacks them."""

import json

import onnx
import smelt as runtime

from tests.text_models import TextModel

OLD_MODEL = """
# weights: gain
<ir_version: 7, opset_import: ["" : 12]>
g (float[N,8] x, float[8] gain) => (float[N,8] y)
<float eps = {0.001}, float root = {1.4142135}, float one = {1}, float half = {0.5}> {
  square = Mul(x, x)
  mean = ReduceMean<axes = [-1]>(square)
  guarded = Add(mean, eps)
  size = Sqrt(guarded)
  unit = Div(x, size)
  h = Mul(unit, gain)
  narrow = Div(h, root)
  curve = Erf(narrow)
  raised = Add(curve, one)
  gated = Mul(h, raised)
  y = Mul(gated, half)
}"""


def test_compile_recognizes_operators_that_the_opset_lacks(smelt, tmp_path):
    model, source, bundle = TextModel(OLD_MODEL), tmp_path / "old.onnx", tmp_path / "bundle"
    onnx.save(model.proto, source)
    report = json.loads(smelt("compile", source, "-o", bundle, "--json").stdout)
    assert report["after"]["nodes_by_type"].keys() == {"RMSNormalization", "Gelu"}
    model.assert_matched_by(runtime.load(bundle).run)
