"""Runs each trap in tests/data/cases through `optimize` and `compile`.

A case's first comment says what must hold. `# expect:` adds a rule:

    keeps-op TYPE COUNT   the optimized model has exactly that many
    max-bytes N           the optimized model's file is no larger
    nondeterministic      values are not compared
    not-runnable          it uses a foreign domain, so `compile` refuses it
    compile-only          ONNX Runtime's own fused kernel is at fault, and cannot judge `optimize`
"""

from pathlib import Path

import numpy as np
import onnx
import pytest
from smelt import load

from tests.text_models import TextModel, assert_same_interface, count_operators, reference_runner

CASES = sorted((Path(__file__).parents[1] / "data" / "cases").glob("*.onnxtxt"))
each_case = pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)


@each_case
def test_optimize(path, smelt, tmp_path):
    case = TextModel(path.read_text())
    output, again = tmp_path / "out.onnx", tmp_path / "again.onnx"
    smelt("optimize", path, "-o", output)
    result = onnx.load(output)
    onnx.checker.check_model(result, full_check=True)
    assert_same_interface(result, case.proto)

    comparable = True
    for rule in case.directives["expect"]:
        match rule.split():
            case ["keeps-op", op_type, count]:
                assert count_operators(result.graph)[op_type] == int(count)
            case ["max-bytes", limit]:
                assert output.stat().st_size <= int(limit)
            case ["nondeterministic" | "not-runnable" | "compile-only"]:
                comparable = False
            case _:
                pytest.fail(f"unknown rule: {rule}")
    if comparable:
        case.assert_matched_by(reference_runner(result))

    smelt("optimize", output, "-o", again)
    assert onnx.load(again) == result


@each_case
def test_compile(path, smelt, tmp_path):
    case = TextModel(path.read_text())
    bundle = tmp_path / "bundle"
    if "not-runnable" in case.words("expect"):
        assert "not supported" in smelt("compile", path, "-o", bundle, status=1).stderr
        return
    smelt("compile", path, "-o", bundle)
    run = load(bundle, threads=1).run
    if "nondeterministic" in case.words("expect"):
        feeds = next(case.feeds())
        assert not np.array_equal(run(feeds), run(feeds))
    else:
        case.assert_matched_by(run)
