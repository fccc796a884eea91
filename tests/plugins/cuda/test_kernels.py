"""Compiles each case with NVRTC, and compares the same source, emulated, with ONNX Runtime."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.bundles import step_kinds
from tests.e2e.test_cases import CASES
from tests.fuzz.campaign import Campaign
from tests.fuzz.judge import Judge
from tests.plugins.cpu.kernel_cases import collect_cases
from tests.plugins.cuda import emulation
from tests.text_models import TextModel, save_case


@pytest.mark.parametrize("text", collect_cases())
def test_generated_kernels_alone(load_on_gpu, tmp_path, text):
    model = save_case(text, tmp_path / "model.onnx")
    model.assert_matched_by(
        load_on_gpu(tmp_path / "model.onnx", "--disable", "call-nvidia-libraries")
    )
    assert json.loads((tmp_path / "bundle" / "cuda.json").read_text())["routines"] == []


@pytest.mark.parametrize("text", collect_cases(Path(__file__).parent))
def test_with_the_libraries_and_when_they_refuse(gpu, load_on_gpu, tmp_path, text):
    model = save_case(text, tmp_path / "model.onnx")
    run = load_on_gpu(tmp_path / "model.onnx")
    model.assert_matched_by(run)
    assert step_kinds(tmp_path / "bundle") == model.words("steps")
    gpu.call("load", tmp_path / "bundle", {"REFUSALS": 1})
    model.assert_matched_by(run)


def test_scratch_of_a_known_size_is_addressed_as_shared_memory(load_on_gpu, tmp_path):
    text = "product (float[N,40] a, float[40,9] b) => (float[N,9] y) { y = MatMul(a, b) }"
    save_case(text, tmp_path / "model.onnx")
    load_on_gpu(tmp_path / "model.onnx")
    ptx = (tmp_path / "bundle" / "kernels.ptx").read_text()
    assert set(re.findall(r"\s(?:ld|st)\.(\w+)", ptx)) == {"param", "global", "shared"}


def test_a_long_reduction_is_shared_among_many_warps(gpu, load_on_gpu, path):
    save_case("total (int32[200003] x) => (int32[1] y) { y = ReduceSum(x) }", path)
    run, warps = load_on_gpu(path), emulation.counter(gpu, "warps")
    x = np.random.default_rng(0).integers(-99, 99, 200003, np.int32)
    assert run({"x": x})[0] == x.sum()
    assert warps() > 90


def test_random_graphs(smelt, tmp_path):
    with Judge(smelt, tmp_path) as judge:
        campaign = Campaign(judge)
        findings = [finding for seed in range(10) if (finding := campaign.try_seed("cuda", seed))]
    assert not findings, "\n".join(findings)


def test_the_emulator_notices_a_missing_barrier(gpu, load_on_gpu, tmp_path):
    text = "product (float[9,40] a, float[40,9] b) => (float[9,9] y) { y = MatMul(a, b) }"
    model, source = save_case(text, tmp_path / "model.onnx"), tmp_path / "bundle" / "kernels.cu"
    run = load_on_gpu(tmp_path / "model.onnx")
    model.assert_matched_by(run)
    broken = shutil.copytree(tmp_path / "bundle", tmp_path / "broken")
    (broken / source.name).write_text(source.read_text().replace("__syncwarp();", ""))
    gpu.call("load", tmp_path / "bundle", {"KERNELS": emulation.compile_for_host(broken)})
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        model.assert_matched_by(run)


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_traps(smelt, load_on_gpu, tmp_path, path):
    case = TextModel(path.read_text())
    if "not-runnable" in case.words("expect"):
        done = smelt("compile", path, "-o", tmp_path / "bundle", "--target", "cuda", status=1)
        assert "not supported" in done.stderr
    elif "nondeterministic" in case.words("expect"):
        run, feeds = load_on_gpu(path), next(case.feeds())
        assert len({np.asarray(run(feeds)).tobytes() for _ in range(4)}) == 4
    else:
        case.assert_matched_by(load_on_gpu(path))
