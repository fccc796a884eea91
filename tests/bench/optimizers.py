"""The graph optimizers that Smelt is compared with, each from file to file at its defaults.

Each function imports its optimizer, which is not timed, and returns what runs it.
"""

import contextlib
import time

from tests.isolation import peak_bytes


def onnxsim():
    import onnx
    import onnxsim

    return lambda source, result: onnx.save(onnxsim.simplify(source)[0], result)


def onnxslim():
    import onnxslim

    return onnxslim.slim


def onnxscript():
    from onnxscript import ir, optimizer

    return lambda source, result: ir.save(optimizer.optimize(ir.load(source)), result)


def onnxruntime_basic():
    import onnxruntime as ort

    ort.disable_telemetry_events()

    def optimize(source, result):
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = result
        options.log_severity_level = 3
        ort.InferenceSession(source, options, ["CPUExecutionProvider"])

    return optimize


OPTIMIZERS = {
    "onnxsim": onnxsim,
    "onnxslim": onnxslim,
    "onnxscript": onnxscript,
    "ort-basic": onnxruntime_basic,
}


class Optimizer:
    def __init__(self, name):
        self.optimize = OPTIMIZERS[name]()

    def cost(self, source, result):
        """Seconds and peak bytes."""
        start = time.perf_counter()
        with contextlib.redirect_stdout(None):
            self.optimize(str(source), str(result))
        return time.perf_counter() - start, peak_bytes()
