"""Optimizes ONNX models, compiles them to bundles, and runs those.

>>> smelt.compile("model.onnx", "bundle")
>>> model = smelt.load("bundle", threads=2)
>>> outputs = model.run({"input_ids": ids})
"""

from smelt._client import Client, compile, inspect, optimize
from smelt._device_tensor import DeviceTensor
from smelt._errors import BundleError, Error, InputError, JobError, RunError
from smelt._generation import Generation, generate
from smelt._job import Job
from smelt._model import Model, TensorInfo, load
from smelt._results import Compiled, Optimized
from smelt._sequence import Sequence
from smelt._tokenizer import Tokenizer

__all__ = [
    "BundleError",
    "Client",
    "Compiled",
    "DeviceTensor",
    "Error",
    "Generation",
    "InputError",
    "Job",
    "JobError",
    "Model",
    "Optimized",
    "RunError",
    "Sequence",
    "TensorInfo",
    "Tokenizer",
    "compile",
    "generate",
    "inspect",
    "load",
    "optimize",
]
