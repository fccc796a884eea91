"""Operators in the forms of older opsets: written back, converted, and understood."""

import numpy as np
import onnx
import pytest

from tests.text_models import TextModel, count_operators, reference_runner

# The opset, the operand's type, the result's rank, and nodes from x to y.
FORMS = {
    "clip": (9, "float[2,3]", 2, "y = Clip<min = -0.5>(x)"),
    "clip_half": (10, "float[2,3]", 2, """
        h = Cast<to = 10>(x)
        c = Clip<max = 0.5>(h)
        y = Cast<to = 1>(c)"""),
    "dropout": (10, "float[2,3]", 2, "y, mask = Dropout<ratio = 0.25>(x)"),
    "pad": (10, "float[2,3]", 2, "y = Pad<pads = [0, 1, 2, 0], value = 1.5>(x)"),
    "reduce": (12, "float[2,3,4]", 1, """
        s = ReduceSum<axes = [-1]>(x)
        y = ReduceMax<axes = [1, 2], keepdims = 0>(s)"""),
    "slice": (9, "float[4,5]", 2, "y = Slice<starts = [1], ends = [-1], axes = [1]>(x)"),
    "split": (11, "float[2,6]", 2, """
        a, b = Split<axis = 1, split = [2, 4]>(x)
        c, y = Split<axis = 1>(b)"""),
    "squeeze": (11, "float[2,1,3]", 4, """
        s = Squeeze<axes = [1]>(x)
        y = Unsqueeze<axes = [0, -1]>(s)"""),
    "top_k": (9, "float[2,5]", 2, "y, places = TopK<k = 2>(x)"),
    "softmax_last": (11, "float[N,3,4]", 3, "r = Relu(x) y = Softmax<axis = 2>(r)"),
    "softmax_pooled": (9, "float[N,5,1,1]", 4, "r = Relu(x) y = Softmax(r)"),
    "softmax_rows": (9, "float[N,3,4]", 3, "y = LogSoftmax(x)"),
    "hardmax_rows": (11, "float[2,3,4]", 3, "y = Hardmax<axis = 1>(x)"),
    "upsample_7": (7, "float[1,1,2,3]", 4, "y = Upsample<scales = [1.0, 1.0, 2.0, 1.5]>(x)"),
    "upsample_9": (9, "float[1,1,2,3]", 4, """
        s = Constant<value = float[4] {1, 1, 2, 2}>()
        y = Upsample<mode = "linear">(x, s)"""),
    "resize_10": (10, "float[1,1,5,7]", 4, """
        s = Constant<value = float[4] {1, 1, 0.6, 0.6}>()
        y = Resize(x, s)"""),
    "resize_11": (11, "float[1,1,2,3]", 4, """
        e = Constant<value = float[0] {}>()
        s = Constant<value = int64[4] {1, 1, 3, 5}>()
        y = Resize(x, e, e, s)"""),
    "scatter": (9, "float[3]", 1, """
        i = Constant<value = int64[3] {2, 0, 1}>()
        y = Scatter(x, i, x)"""),
    "batch_norm": (7, "float[2,1,3]", 3, """
        c = Constant<value = float[1] {2}>()
        y = BatchNormalization<spatial = 1>(x, c, c, c, c)"""),
    "grid_sample": (16, "float[1,2,2,2]", 4, 'y = GridSample<mode = "bicubic">(x, x)'),
    "dft": (17, "float[1,4,3,1]", 4, "y = DFT(x)"),
    "roi_align": (10, "float[1,1,4,4]", 4, """
        r = Constant<value = float[1,4] {0, 0, 2, 3}>()
        b = Constant<value = int64[1] {0}>()
        y = RoiAlign(x, r, b)"""),
}  # fmt: skip


def model_of(opset, operand, rank, nodes):
    result = ",".join(f"d{axis}" for axis in range(rank))
    return TextModel(
        f'<ir_version: 7, opset_import: ["" : {opset}]>\n'
        f"form ({operand} x) => (float[{result}] y) {{ {nodes} }}"
    )


@pytest.fixture
def convert(smelt, tmp_path):
    def run(model, *flags):
        onnx.save(model.proto, tmp_path / "in.onnx")
        smelt("optimize", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", *flags)
        result = onnx.load(tmp_path / "out.onnx")
        onnx.checker.check_model(result, full_check=True)
        model.assert_matched_by(reference_runner(result))
        return result

    return run


@pytest.mark.parametrize("form", FORMS)
def test_an_old_form_is_written_back(form, convert):
    model = model_of(*FORMS[form])
    result = convert(model, "-O0")
    assert result.opset_import == model.proto.opset_import
    if not form.endswith("_rows"):
        assert count_operators(result.graph) == count_operators(model.proto.graph)


@pytest.mark.parametrize("form", FORMS)
def test_an_old_form_converts_to_a_new_opset(form, convert):
    result = convert(model_of(*FORMS[form]), "-O0", "--opset", 21)
    assert (result.opset_import[0].version, result.ir_version) == (21, 10)


def test_an_old_softmax_knows_shapes_from_weights_that_are_no_inputs(smelt, tmp_path):
    nodes = "w = Constant<value = float[2,1,1,1] {1, 2}>() c = Conv(x, w) y = Softmax(c)"
    model = model_of(9, "float[1,1,1,1]", 4, nodes).proto
    model.ir_version = 3
    model.graph.initializer.append(model.graph.node.pop(0).attribute[0].t)
    model.graph.initializer[0].name = "w"
    onnx.save(model, tmp_path / "in.onnx")
    smelt("optimize", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx")
    assert count_operators(onnx.load(tmp_path / "out.onnx").graph) == {"Conv": 1, "Softmax": 1}


def test_a_new_form_converts_to_an_old_opset(convert):
    nodes = """
        last = Constant<value_ints = [-1]>()
        a, b, c = Split<axis = -1, num_outputs = 3>(x)
        m = ReduceMean(c, last)
        p = Softmax(a)
        y = Add(p, m)"""
    assert convert(model_of(18, "float[2,8]", 2, nodes), "--opset", 9).opset_import[0].version == 9


@pytest.mark.parametrize("flags", [["-O0"], []])
def test_operators_that_an_old_opset_lacks_are_spelled_out(flags, convert):
    nodes = """
        scale = Constant<value = float[4] {1, 2, 3, 4}>()
        normal = LayerNormalization(x, scale, scale)
        g = Gelu(normal)
        rows = Shape<end = 1>(x)
        count = CastLike(rows, g)
        y = Mul(g, count)"""
    result = convert(model_of(20, "float[N,4]", 2, nodes), "--opset", 13, *flags)
    assert result.opset_import[0].version == 13


def test_spelled_out_normalization_survives_a_large_mean(convert):
    nodes = "ones = Constant<value = float[4] {1, 1, 1, 1}>() y = LayerNormalization(x, ones)"
    run = reference_runner(convert(model_of(17, "float[1,4]", 2, nodes), "--opset", 13))
    (y,) = run({"x": np.float32([[9999, 10001, 9999, 10001]])})
    np.testing.assert_allclose(y, [[-1, 1, -1, 1]], rtol=1e-4)


def test_broadcasting_by_attribute_passes_through_and_converts(smelt, tmp_path):
    nodes = "c = Constant<value = float[4] {1, 2, 3, 4}>() y = Add<broadcast = 1, axis = 2>(x, c)"
    onnx.save(model_of(6, "float[2,3,4]", 3, nodes).proto, tmp_path / "in.onnx")
    output = tmp_path / "out.onnx"
    smelt("optimize", tmp_path / "in.onnx", "-o", output)
    (add,) = onnx.load(output).graph.node
    assert {attribute.name for attribute in add.attribute} == {"axis", "broadcast"}

    smelt("optimize", tmp_path / "in.onnx", "-o", output, "--opset", 13)
    nodes = "c = Constant<value = float[4] {1, 2, 3, 4}>() y = Add(x, c)"
    model_of(13, "float[2,3,4]", 3, nodes).assert_matched_by(reference_runner(onnx.load(output)))


def test_conversion_lists_all_that_the_opset_lacks(smelt, tmp_path):
    nodes = "t = Trilu(x) y = GridSample(t, t)"
    onnx.save(model_of(18, "float[1,2,2,2]", 4, nodes).proto, tmp_path / "in.onnx")
    flags = ("-o", tmp_path / "out.onnx", "--opset", 11)
    message = smelt("optimize", tmp_path / "in.onnx", *flags, status=1).stderr
    assert all(word in message for word in ("opset 11", "Trilu", "GridSample"))
