"""ONNX's node tests, read from the installed onnx package."""

import functools
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto

FOLDER = Path(onnx.__file__).parent / "backend/test/data/node"
NAMES = sorted(path.name.removeprefix("test_") for path in FOLDER.iterdir())
PLAIN_TYPES = {
    TensorProto.DataType.Value(name)
    for name in (
        *("BOOL", "FLOAT16", "BFLOAT16", "FLOAT", "DOUBLE"),
        *(f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)),
    )
}


REFUSED = {
    line.split()[0]
    for line in Path(__file__).with_name("refused.txt").read_text().splitlines()
    if line and not line.startswith("#")
}


class NodeTest:
    def __init__(self, name):
        self.name = name
        self.folder = FOLDER / f"test_{name}"
        self.path = self.folder / "model.onnx"
        self.model = onnx.load(self.path)

    @property
    def is_plain(self):
        """Whether it has only the default domain, and tensors of the types Smelt computes with."""
        graph = self.model.graph
        return all(not node.domain for node in graph.node) and all(
            value.type.tensor_type.elem_type in PLAIN_TYPES
            for value in (*graph.input, *graph.output)
        )

    def _tensors(self, kind, count):
        paths = (self.folder / f"test_data_set_0/{kind}_{i}.pb" for i in range(count))
        return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]

    @functools.cached_property
    def feeds(self):
        names = [value.name for value in self.model.graph.input]
        return dict(zip(names, self._tensors("input", len(names)), strict=True))

    def freeze_operands(self):
        """Makes constants of all inputs but the first, as real models have them."""
        graph = self.model.graph
        for name in list(self.feeds)[1:]:
            graph.initializer.append(onnx.numpy_helper.from_array(self.feeds.pop(name), name))
        del graph.input[1:]
        self.model.ir_version = max(self.model.ir_version, 4)

    def _expected(self):
        if self.name.startswith("dft_inverse"):
            # The stored result has rounding noise of 2e-7 where the exact one is 0.
            (x,) = self._tensors("input", 1)
            exact = np.fft.ifft(x.astype(np.float64) @ [1, 1j], axis=1)
            return [np.stack([exact.real, exact.imag], -1).astype(x.dtype)]
        return self._tensors("output", len(self.model.graph.output))

    def check(self, outputs):
        """With the tolerances of ONNX's own runner."""
        for got, wanted in zip(outputs, self._expected(), strict=True):
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
            if self.name.startswith("bernoulli"):  # the stored result is one draw of many
                assert set(got.flat) <= {0, 1}
            elif wanted.dtype.kind in "biu":
                np.testing.assert_array_equal(got, wanted)
            else:
                rtol = 2**-6 if wanted.dtype.name == "bfloat16" else 1e-3
                np.testing.assert_allclose(got.astype("f8"), wanted.astype("f8"), rtol, atol=1e-7)
