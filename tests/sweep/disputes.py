"""Where ONNX Runtime departs from the specification, and Smelt does not follow it.

Where it can, a dispute restates the model in a form that ONNX Runtime gets right, which then
judges Smelt's answer. The others only name the cause.
"""

import numpy as np

# Here onnx.reference is alone against ONNX Runtime and PyTorch, so it cannot break a tie.
REFERENCE_STANDS_ALONE = {"GridSample", "MaxUnpool", "LSTM", "GRU", "RNN", "Resize", "Upsample"}


def restate(d):
    """Changes the draw to another spelling of the same model. Returns why, or None."""
    given = d.attributes
    if d.op.endswith("Pool") and given.get("auto_pad", "").startswith("SAME"):
        _write_out_padding(d)
        return "ONNX Runtime's pools ignore dilations in auto_pad, and pad by less than nothing"
    if d.op == "Resize" and min(given.get("axes", [0])) < 0:
        given["axes"] = [axis % d.operands[0][0].ndim for axis in given["axes"]]
        return "ONNX Runtime ignores negative axes in keep_aspect_ratio_policy"
    if d.op == "TreeEnsemble" and given.get("post_transform") in (1, 2):
        given["post_transform"] = 3 - given["post_transform"]
        return "ONNX Runtime swaps the numbers of SOFTMAX and LOGISTIC"
    if d.op == "MatMulNBits" and {3, 4} <= set(d.operands) and d.operands[3][0].dtype == np.uint8:
        _unpack_zero_points(d)
        return "ONNX Runtime ignores packed zero points beside g_idx"
    if d.op == "MatMulNBits" and given.get("accuracy_level") == 4 and _fix_weights(d):
        return "ONNX Runtime rounds only beside constant codes, and then misreads fed scales"
    if d.op == "LabelEncoder" and d.opset < 4:
        d.opset = 4
        return "ONNX Runtime matches a NaN key only since opset 4"
    return None


def _write_out_padding(d):
    given, shape = d.attributes, d.operands[0][0].shape
    is_last = d.op.startswith("Nhwc") or given.get("channels_last")
    sizes = np.array(shape[1:-1] if is_last else shape[2:])
    strides, dilations = (np.array(given.get(name, 1)) for name in ("strides", "dilations"))
    spans = (np.array(given["kernel_shape"]) - 1) * dilations + 1
    total = np.maximum((-(-sizes // strides) - 1) * strides + spans - sizes, 0)
    before = total // 2 if given.pop("auto_pad") == "SAME_UPPER" else total - total // 2
    given["pads"] = [*before.tolist(), *(total - before).tolist()]
    given.pop("ceil_mode", None)


def _unpack_zero_points(d):
    bits, rows, scales = d.attributes.get("bits", 4), d.attributes["N"], d.operands[2][0]
    packed = d.operands[3][0].reshape(rows, -1, 1)
    zeros = (packed >> np.arange(0, 8, bits) & (1 << bits) - 1).reshape(rows, -1)
    d.operands[3] = zeros[:, : scales.size // rows].astype(scales.dtype).reshape(scales.shape), None


def _fix_weights(d):
    """Makes the codes, scales and zero points constants. Returns whether any was fed."""
    fed = [i for i in (1, 2, 3) if i in d.operands and d.operands[i][1] is not None]
    d.operands |= {i: (d.operands[i][0], None) for i in fed}
    return bool(fed)


def assumes_sizes(d, expected):
    """Whether a bundle may refuse these sizes as it runs, as docs/operators.md says."""
    is_symbolic = any(isinstance(size, str) for size in d.operands[0][1])
    has_no_window = d.op.endswith("Pool") and expected[0].size == 0
    has_no_axes = d.op == "Squeeze" and "axes" not in d.attributes and 1 not in d.operands
    return is_symbolic and (has_no_window or has_no_axes)


def explanation(d):
    given, first = d.attributes, d.operands[0][0]
    if d.op.endswith("Pool") and "pads" in given and "dilations" in given:
        kernel = given["kernel_shape"] * 2
        if any(pad >= size for pad, size in zip(given["pads"], kernel, strict=True)):
            return "ONNX Runtime ignores dilations in auto_pad, and refuses the right padding"
    if d.op == "Clip" and first.dtype == np.float16 and np.isinf(first).any():
        return (
            "ONNX Runtime clips halves as floats, whose last finite number is infinite in 16 bits"
        )
    if d.op == "ReduceLogSumExp" and first.dtype.kind != "f":
        return "ONNX Runtime rounds each exponential of integers"
    if "MatMul" in d.op and given.get("transA") and d.operands[1][0].ndim == 1:
        return "ONNX Runtime reads a transposed matrix in the wrong order beside a vector"
    if d.op in ("QLinearMatMul", "MatMulInteger") and first.shape[-1] == 0:
        return "ONNX Runtime leaves an empty sum unwritten"
    if d.op == "TreeEnsembleClassifier" and set(given["class_ids"]) == {0, 1}:
        labels = given["classlabels_int64s"]
        if len(labels) == 2 and labels != [0, 1]:
            return "ONNX Runtime names two classes 0 and 1, whatever their labels"
    if d.op == "TreeEnsembleRegressor" and any(name.startswith("base_values") for name in given):
        votes = set(
            zip(*(given[f"target_{k}"] for k in ("treeids", "nodeids", "ids")), strict=True)
        )
        if len(votes) < given["nodes_modes"].count("LEAF") * given["n_targets"]:
            return "ONNX Runtime drops the base value of a target that no leaf has voted for"
    return None
