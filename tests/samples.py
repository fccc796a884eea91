"""Small models for the tests of the service, each with one node that optimizing removes."""

import numpy as np
import onnx
from onnx import numpy_helper


def text_model(constant=1):
    return f"""<ir_version: 10, opset_import: ["" : 18]>
sample (float[batch, 4] x) => (float[batch, 4] y) <float c = {{{constant}.5}}> {{
  same = Identity(x)
  y = Add(same, c)
}}
"""


def weights(megabytes, seed=0):
    return np.random.default_rng(seed).standard_normal((4, megabytes << 16), np.float32)


def weighty_model(megabytes=1, seed=0):
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 18]>
sample (float[batch, 4] x) => (float[batch, {megabytes << 16}] y) {{
  same = Identity(x)
  y = MatMul(same, w)
}}""")
    model.graph.initializer.append(numpy_helper.from_array(weights(megabytes, seed), "w"))
    return model


def save_weighty(path, megabytes=1, seed=0, location=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    model = weighty_model(megabytes, seed)
    onnx.save(model, path, save_as_external_data=bool(location), location=location)
    return path


def save_text(path, constant=1):
    path.write_text(text_model(constant))
    return path


def only_constant(model, op_type):
    """The constant of an optimized sample, given as a path or as bytes."""
    model = onnx.load_from_string(model) if isinstance(model, bytes) else onnx.load(model)
    assert [node.op_type for node in model.graph.node] == [op_type]
    (constant,) = model.graph.initializer
    return numpy_helper.to_array(constant)


def assert_optimized_text(model, constant=1):
    assert only_constant(model, "Add") == constant + 0.5


def assert_optimized_weighty(model, megabytes=1, seed=0):
    assert np.array_equal(only_constant(model, "MatMul"), weights(megabytes, seed))
