"""The inference engines, each set up for its best latency.

Each function imports its engine, which is not timed, and returns what loads a model.
"""

import os
import sys
from collections.abc import Callable, Sequence

import numpy as np

from tests.bench.models import Feeds

Run = Callable[[Feeds], Sequence[np.ndarray]]
# From a path, a thread count, and whether a run's outputs must outlast the next run.
Load = Callable[[str, int, bool], Run]


def smelt() -> Load:
    import smelt

    def load(path: str, threads: int, lasting: bool) -> Run:
        return smelt.load(path, threads).run

    return load


def onnxruntime() -> Load:
    import onnxruntime as ort

    ort.disable_telemetry_events()

    def load(path: str, threads: int, lasting: bool) -> Run:
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        session = ort.InferenceSession(path, options, ["CPUExecutionProvider"])
        return lambda feeds: session.run(None, feeds)

    return load


def openvino(precision: str = "f32", instructions: str = "") -> Load:
    if instructions:
        os.environ["ONEDNN_MAX_CPU_ISA"] = instructions
    sys.modules["openvino_telemetry"] = None  # OpenVINO then uses its own stub, which sends nothing
    import openvino as ov

    def load(path: str, threads: int, lasting: bool) -> Run:
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": precision,
            "INFERENCE_NUM_THREADS": threads,
        }
        request = ov.Core().compile_model(path, "CPU", settings).create_infer_request()
        sharing = {"share_inputs": True, "share_outputs": not lasting}
        return lambda feeds: request.infer(feeds, **sharing).to_tuple()

    return load


ENGINES = {
    "smelt": smelt,
    "onnxruntime": onnxruntime,
    "openvino": openvino,
    "openvino-avx2": lambda: openvino(instructions="AVX2"),
    "openvino-bf16": lambda: openvino("bf16"),
}
PEERS = ("onnxruntime", "openvino")
