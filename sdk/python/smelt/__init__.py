"""Optimizes ONNX models, compiles them to bundles, and runs those.

>>> smelt.compile("model.onnx", "bundle")
>>> model = smelt.load("bundle", threads=2)
>>> outputs = model.run({"input_ids": ids})
"""

from smelt._client import Client, Compiled, Optimized, compile, optimize
from smelt._device_tensor import DeviceTensor
from smelt._errors import BundleError, Error, InputError, JobError, RunError
from smelt._model import Model, TensorInfo, load

__all__ = [
    "BundleError",
    "Client",
    "Compiled",
    "DeviceTensor",
    "Error",
    "InputError",
    "JobError",
    "Model",
    "Optimized",
    "RunError",
    "TensorInfo",
    "compile",
    "load",
    "optimize",
]
