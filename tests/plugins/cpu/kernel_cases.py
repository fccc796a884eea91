"""The cases in kernels/: models in ONNX's text syntax, separated by lines of dashes.

Beside the directives of tests/text_models.py there are:

    # steps: matmul reduce    the kinds of the bundle's steps, in order, which pins the fusion
    # opset: 20
"""

import re
from pathlib import Path

import onnx
import pytest

from tests.text_models import TextModel


def collect_cases(folder=Path(__file__).parent):
    return [
        pytest.param(text, id=path.stem + "/" + re.search(r"^(\w+) \(", text, re.MULTILINE)[1])
        for path in sorted((folder / "kernels").iterdir())
        for text in re.split(r"^---+\n", path.read_text(), flags=re.MULTILINE)
    ]


def save_case(text, path):
    model = TextModel(text)
    for opset in model.words("opset"):
        model.proto.opset_import[0].version = int(opset)
    onnx.save(model.proto, path)
    return model
