"""Runs the bundles that Smelt compiles from ONNX models.

>>> model = smelt.load("bundle", threads=2)
>>> outputs = model.run({"input_ids": ids})
"""

from smelt._errors import BundleError, Error, InputError, RunError
from smelt._model import Model, TensorInfo, load

__all__ = ["BundleError", "Error", "InputError", "Model", "RunError", "TensorInfo", "load"]
