"""Tensors of 16 bits, tensor cores, and weights of 4 and 8 bits."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from tests.bundles import step_kinds
from tests.gpu_kit.measures import TOLERANCES, assert_right
from tests.graphs import model_of, relative_error, saved
from tests.plugins.cpu.kernel_cases import collect_cases
from tests.plugins.cpu.test_block_products import weights
from tests.plugins.cuda.emulation import FLAGS, counter
from tests.text_models import reference_runner, save_case

RANDOM = np.random.default_rng(0)
ZEROS_AND_PADDING = 17 << 10
ATTENTIONS = [case for case in collect_cases(Path(__file__).parent) if "attention/" in case.id]
INSTRUCTIONS = {
    "tf32": "m16n8k8.row.col.f32.tf32",
    "f16": "k16.row.col.f32.f16",
    "bf16": "f32.bf16",
}


def assert_near(model, run, precision):
    reference = reference_runner(model.proto)
    for feeds in model.feeds():
        assert_right(run(feeds), reference(feeds), precision)


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("text", ATTENTIONS)
def test_attention_on_tensor_cores(load_on_gpu, path, tmp_path, text, precision):
    model = save_case(text, path)
    assert_near(model, load_on_gpu(path, "--precision", precision), precision)
    assert "tensor_attention" in step_kinds(tmp_path / "bundle")
    used = INSTRUCTIONS[precision if model.words("weights") else "tf32"]
    assert used in (tmp_path / "bundle" / "kernels.ptx").read_text()


@pytest.mark.parametrize("precision", TOLERANCES)
def test_the_widest_heads_fit_the_registers(smelt, path, tmp_path, precision):
    (text,) = next(case.values for case in ATTENTIONS if case.id.endswith("/causal"))
    save_case(re.sub(r"\b64\b", "128", text), path)
    report = tmp_path / "report.json"
    smelt(
        "compile",
        path,
        "-o",
        tmp_path / "bundle",
        *FLAGS,
        "--precision",
        precision,
        "--report",
        report,
    )
    assert "tensor_attention" in step_kinds(tmp_path / "bundle")
    assert json.loads(report.read_text())["bundle"]["figures"]["spilled_bytes"] == 0


@pytest.mark.parametrize("precision", ["f16", "bf16"])
def test_weights_and_activations_take_16_bits_and_are_aligned(
    gpu, load_on_gpu, path, tmp_path, precision
):
    text = """# dims: N=9\n# weights: f u v
    odd (float[N,3,4,4] x, float[43,3,3,3] f, float[172,203] u, float[203,301] v)
        => (float[N,301] y) {
      c = Conv(x, f)
      r = Relu(c)
      rows = Flatten(r)
      p = MatMul(rows, u)
      q = Abs(p)
      y = MatMul(q, v)
    }"""
    model, bundle = save_case(text, path), tmp_path / "bundle"
    calls, unaligned = counter(gpu, "library calls"), counter(gpu, "unaligned calls")
    assert_near(model, load_on_gpu(path, "--precision", precision), precision)
    assert (calls(), unaligned()) == (3, 0)
    assert (bundle / "weights.bin").stat().st_size < 0.6 * path.stat().st_size


def test_what_would_overflow_f16_stays_in_f32(load_on_gpu, tmp_path):
    model = model_of(
        """g (float[8,64] x) => (float[8,64] y) {
          p = MatMul(x, w) large = Mul(p, many) q = MatMul(large, w) y = Div(q, many) }""",
        w=RANDOM.standard_normal((64, 64), np.float32),
        many=np.float32(3e4),
    )
    feeds = {"x": RANDOM.standard_normal((8, 64), np.float32)}
    (y,) = load_on_gpu(saved(model, tmp_path), "--precision", "f16")(feeds)
    assert relative_error(y, reference_runner(model)(feeds)[0]) < TOLERANCES["f16"]


@pytest.mark.parametrize(
    "flags", [(), ("--disable", "call-nvidia-libraries")], ids=["called", "generated"]
)
@pytest.mark.parametrize(
    ("depth", "columns", "bits", "block", "has_zeros", "level"),
    [(512, 200, 4, 32, False, 0), (100, 21, 4, 16, True, 4), (77, 50, 8, 32, True, 0)],
)
def test_blocks_of_codes_are_read_as_they_are(
    gpu, load_on_gpu, tmp_path, flags, depth, columns, bits, block, has_zeros, level
):
    parts = weights(depth, columns, bits, block, has_zeros)
    model = model_of(
        f"""product (float[M,{depth}] x) => (float[M,{columns}] y) {{
          p = com.microsoft.MatMulNBits<K = {depth}, N = {columns}, bits = {bits},
              block_size = {block}, accuracy_level = {level}>(x, {", ".join(parts)})
          y = Relu(p)
        }}""",
        **parts,
    )
    run, calls = load_on_gpu(saved(model, tmp_path), *flags), counter(gpu, "library calls")
    for rows in (1, 4, 5, 1, 19, 19, 19):
        feeds = {"x": RANDOM.standard_normal((rows, depth), np.float32)}
        assert relative_error(run(feeds)[0], reference_runner(model)(feeds)[0]) < 1e-5
    assert calls() == (0 if flags else 4)
    size = (tmp_path / "bundle" / "weights.bin").stat().st_size
    assert size < 1.1 * sum(part.nbytes for part in parts.values()) + ZEROS_AND_PADDING
