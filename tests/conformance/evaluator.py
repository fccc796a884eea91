"""Drives reference_evaluator.cc, one process for many models."""

import json
import subprocess

import numpy as np
import onnx

from tests.programs import ROOT


class RefusedError(Exception):
    """Smelt says that it does not support the model."""


class InvalidError(Exception):
    """Smelt says that the model or its inputs are at fault."""


class Evaluator:
    def __init__(self, folder):
        self.path = folder / "model.onnx"
        self.process = None

    def close(self):
        if self.process:
            self.process.communicate()
        self.process = None

    def ask(self, command, path=""):
        self.process = self.process or subprocess.Popen(
            [ROOT / "build/tests/bin/reference_evaluator"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.process.stdin.write(f"{command} {path}\n".encode())
        self.process.stdin.flush()
        header = self.process.stdout.readline().decode()
        if not header:
            self.close()
            raise AssertionError("the evaluator crashed")
        code, length = header.split()
        text = self.process.stdout.read(int(length)).decode()
        errors = {"UNIMPLEMENTED": RefusedError, "INVALID_ARGUMENT": InvalidError}
        if code != "OK":
            raise errors.get(code, AssertionError)(text)
        return text

    def lowered(self, model):
        """The graph after lowering, as text."""
        onnx.save(model, self.path)
        return self.ask("print", self.path)

    def run(self, model, feeds, *, lower):
        """The feeds travel as the defaults of their inputs, which stay unknown until the run."""
        fed = onnx.ModelProto()
        fed.CopyFrom(model)
        fed.ir_version = max(fed.ir_version, 4)
        kept = [tensor for tensor in model.graph.initializer if tensor.name not in feeds]
        del fed.graph.initializer[:]
        fed.graph.initializer.extend(kept)
        fed.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in feeds.items())
        onnx.save(fed, self.path)
        outputs = []
        for line in self.ask("lower" if lower else "evaluate", self.path).splitlines():
            element, shape, data = line.split(" ")
            dtype = onnx.helper.tensor_dtype_to_np_dtype(int(element))
            outputs.append(np.frombuffer(bytes.fromhex(data), dtype).reshape(json.loads(shape)))
        return outputs
