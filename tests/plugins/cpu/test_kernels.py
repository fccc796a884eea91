"""Compiles the cases in kernels/*.kernels and compares them with ONNX Runtime.

Cases are models in ONNX's text syntax, separated by lines of dashes. Each runs with guard pages, in
the loop nests of every vector width, and once with nothing fused. Beside the directives of
tests/text_models.py there are:

    # steps: matmul reduce    the kinds of the bundle's steps, in order, which pins the fusion
    # opset: 20
"""

import json
import platform
import re
from pathlib import Path

import onnx
import pytest
from smelt import load

from tests.text_models import TextModel

WAYS = {
    "native": [],
    "wide": ["--option", "cpu.tile-like=x86-64-v4"],
    "narrow": ["--target", "cpu:x86-64-v2"] if platform.machine() == "x86_64" else [],
    "unfused": ["-O0"],
}


def collect_cases():
    for path in sorted((Path(__file__).parent / "kernels").iterdir()):
        for text in re.split(r"^---+\n", path.read_text(), flags=re.MULTILINE):
            name = re.search(r"^(\w+) \(", text, re.MULTILINE)[1]
            yield pytest.param(text, id=f"{path.stem}/{name}")


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("text", list(collect_cases()))
def test_kernel_matches_onnx_runtime(smelt, tmp_path, monkeypatch, text, way):
    model = TextModel(text)
    for opset in model.words("opset"):
        model.proto.opset_import[0].version = int(opset)
    onnx.save(model.proto, tmp_path / "model.onnx")
    smelt("compile", tmp_path / "model.onnx", "-o", tmp_path / "bundle", *WAYS[way])

    monkeypatch.setenv("SMELT_GUARD_PAGES", "1")
    model.assert_matched_by(load(tmp_path / "bundle", threads=2).run)
    if way != "unfused" and model.words("steps"):
        manifest = json.loads((tmp_path / "bundle" / "manifest.json").read_text())
        assert [step["kind"] for step in manifest["steps"]] == model.words("steps")
