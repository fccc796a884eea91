"""The first seeds. `./dev fuzz-graphs` goes on from here."""

import numpy as np
import onnx
import pytest

from tests.fuzz.campaign import COMMANDS, Campaign
from tests.fuzz.case import Case, generate, load
from tests.fuzz.judge import Judge
from tests.fuzz.shrink import shrink

SEEDS = range(60)


@pytest.mark.parametrize("command", COMMANDS)
def test_random_graphs(smelt, tmp_path, command):
    with Judge(smelt, tmp_path) as judge:
        campaign = Campaign(judge)
        findings = [finding for seed in SEEDS if (finding := campaign.try_seed(command, seed))]
    assert not findings, "\n".join(findings)
    assert not campaign.unjudged_seeds


def test_a_planted_fault_is_found_shrunk_and_saved(smelt, tmp_path):
    def faulty_smelt(command, source, *arguments, **options):
        model = onnx.load(source)
        for node in model.graph.node:
            node.op_type = node.op_type.replace("Erf", "Tanh")
        onnx.save(model, source)
        return smelt(command, source, *arguments, **options)

    def operators(case):
        return [node.op_type for node in case.model.graph.node]

    job = ("optimize", "-O0")
    with Judge(faulty_smelt, tmp_path) as judge:
        suspects = (case for case in map(generate, range(300)) if "Erf" in operators(case))
        case = next(
            case for case in suspects if len(operators(case)) > 8 and judge.fault(case, job)
        )
        small, _ = shrink(case, judge.fault(case, job), lambda other: judge.fault(other, job))
        assert operators(small) == ["Erf"]
        small.save(tmp_path / "saved", "a comment")
        assert judge.fault(load(tmp_path / "saved.onnxtxt"), job).kind == "mismatch"


@pytest.mark.parametrize(("error", "is_fault"), [(0, False), (1e-3, True)])
def test_f64_settles_a_difference_of_rounding(tmp_path, error, is_fault):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 18]>
      sum (float[20000,2] x) => (float[1,2] y) <int64[1] rows = {0}> { y = ReduceSum(x, rows) }""")
    case = Case(model, [{"x": np.full((20000, 2), 0.1, np.float32)}])
    ours, theirs = (np.full((1, 2), 2000 * (1 + each), np.float32) for each in (error, -5e-4))
    with Judge(None, tmp_path) as judge:
        assert (judge.compare(case, [[ours]], [[theirs]]) is not None) == is_fault
