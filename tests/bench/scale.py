"""A section on models that are large in nodes or in bytes. It makes them itself."""

import itertools
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import smelt
from onnx import TensorProto, helper, numpy_helper

from tests.bench.race import runner
from tests.bench.rewritten import count_nodes
from tests.bench.section import Section
from tests.bench.workbench import RESULTS, checked_error

HEAVY_WIDTH = 8192


def model_of(nodes, weights, width):
    first, last = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", width])
        for name in (nodes[0].input[0], nodes[-1].output[0])
    )
    graph = helper.make_graph(nodes, "scale", [first], [last], weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def write_deep(count, folder):
    """Blocks of ten nodes that need folding, merging and removing."""
    random, nodes, weights, numbers = np.random.default_rng(0), [], [], itertools.count()

    def op(kind, *inputs):
        nodes.append(helper.make_node(kind, inputs, [f"v{next(numbers)}"]))
        return nodes[-1].output[0]

    def weight(*shape):
        weights.append(
            numpy_helper.from_array(random.standard_normal(shape, np.float32), f"w{next(numbers)}")
        )
        return weights[-1].name

    x = "x"
    while len(nodes) < count:
        layer = op("Mul", op("Add", op("MatMul", x, weight(4, 4)), weight(4)), weight())
        same = op("Reshape", op("Transpose", op("Transpose", layer)), op("Shape", x))
        x = op("Add", op("Tanh", same), op("Tanh", same))
    onnx.save(model_of(nodes, weights, 4), folder / "model.onnx")
    return folder / "model.onnx"


def write_heavy(folder, layers=9, width=HEAVY_WIDTH):
    """2.4 GB of external weights, behind symbolic links as in a model hub's cache."""
    random, nodes, weights = np.random.default_rng(0), [], []
    for name in ("blobs", "snapshot"):
        (folder / name).mkdir()
    with (folder / "blobs" / "data").open("wb") as data:
        for layer in range(layers):
            place = {"location": "weights", "offset": data.tell(), "length": 4 * width**2}
            data.write((random.random((width, width), np.float32) - 0.5) * (12 / width) ** 0.5)
            tensor = TensorProto(
                name=f"w{layer}",
                dims=[width] * 2,
                data_type=TensorProto.FLOAT,
                data_location=TensorProto.EXTERNAL,
            )
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            weights.append(tensor)
            nodes.append(helper.make_node("MatMul", [f"x{layer}", tensor.name], [f"p{layer}"]))
            nodes.append(helper.make_node("Identity", [f"p{layer}"], [f"x{layer + 1}"]))
    (folder / "blobs" / "model").write_bytes(model_of(nodes, weights, width).SerializeToString())
    (folder / "snapshot" / "weights").symlink_to("../blobs/data")
    (folder / "snapshot" / "model.onnx").symlink_to("../blobs/model")
    return folder / "snapshot" / "model.onnx"


@dataclass(frozen=True)
class Made:
    name: str
    path: Path | None = None

    def __str__(self):
        return self.name

    def ensure(self):
        pass


class Scale(Section):
    """`smelt optimize` from file to file, on made-up models. The heavy one is also compiled, and
    both its results must be right."""

    @staticmethod
    def subjects(_):
        return [Made("deep"), Made("heavy")]

    def columns(self):
        return ["nodes before", "nodes after", "seconds", "peak MB", "time over the smaller's"]

    def measure(self, subject):
        with tempfile.TemporaryDirectory(dir=RESULTS) as folder:
            (self.measure_deep if subject.name == "deep" else self.measure_heavy)(Path(folder))

    def add_row(self, model, folder, repeats, smaller=None):
        self.bench.daemon.smelt("optimize", model.path, "-o", folder / "out.onnx")
        seconds, peak = min(self.bench.cold_cost("optimize", model) for _ in range(repeats))
        counts = map(count_nodes, (model.path, folder / "out.onnx"))
        growth = f"{seconds / smaller:.1f}x" if smaller else ""
        self.table.row(model, *counts, f"{seconds:.2f}", f"{peak / 1e6:.0f}", growth)
        return seconds

    def measure_deep(self, folder):
        seconds = None
        for count in (10_000, 100_000):
            seconds = self.add_row(
                Made("deep, best of 3", write_deep(count, folder)), folder, 3, seconds
            )

    def measure_heavy(self, folder):
        model = Made("heavy", write_heavy(folder))
        self.add_row(model, folder, 1)
        self.bench.daemon.smelt("compile", model.path, "-o", folder / "bundle")
        x = expected = np.random.default_rng(1).standard_normal((2, HEAVY_WIDTH), np.float32)
        for matrix in np.memmap(folder / "blobs" / "data", np.float32, "r").reshape(
            -1, HEAVY_WIDTH, HEAVY_WIDTH
        ):
            expected = np.asarray(expected @ matrix)
        with runner("onnxruntime", folder / "out.onnx", 0) as optimized:
            checked_error(optimized.call("feed", {"x0": x}), expected, "optimized")
        checked_error(smelt.load(folder / "bundle").run({"x0": x})[0], expected, "compiled")
