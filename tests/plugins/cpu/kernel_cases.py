"""The cases in kernels/: models in ONNX's text syntax, separated by lines of dashes.

Beside the directives of tests/text_models.py there is:

    # steps: matmul reduce    the kinds of the bundle's steps, in order, which pins the fusion
"""

import re
from pathlib import Path

import pytest


def collect_cases(folder=Path(__file__).parent):
    return [
        pytest.param(text, id=path.stem + "/" + re.search(r"^(\w+) \(", text, re.MULTILINE)[1])
        for path in sorted((folder / "kernels").iterdir())
        for text in re.split(r"^---+\n", path.read_text(), flags=re.MULTILINE)
    ]
