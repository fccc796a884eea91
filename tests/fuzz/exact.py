"""Computes a model in f64, to tell whose rounding a difference is."""

import copy

import numpy as np
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator

from tests.fuzz.case import ancestors


def widen_tensor(tensor):
    if tensor.data_type == TensorProto.FLOAT:
        array = numpy_helper.to_array(tensor).astype(np.float64)
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def widen(graph):
    for tensor in graph.initializer:
        widen_tensor(tensor)
    for attribute in (each for node in graph.node for each in node.attribute):
        widen_tensor(attribute.t)
        widen(attribute.g)
        if attribute.name == "to" and attribute.i == TensorProto.FLOAT:
            attribute.i = TensorProto.DOUBLE


def exact_output(model, feeds, number):
    """None if ONNX's reference code cannot compute it."""
    name = model.graph.output[number].name
    nodes, _ = ancestors(model.graph, [name])
    wide = copy.deepcopy(model)
    del wide.graph.node[:]
    wide.graph.node.extend(nodes)
    widen(wide.graph)
    feeds = {n: a.astype(np.float64) if a.dtype == np.float32 else a for n, a in feeds.items()}
    try:
        with np.errstate(all="ignore"):
            return ReferenceEvaluator(wide).run([name], feeds)[0]
    except Exception:  # its exceptions have no base of their own
        return None
