"""The GPU kit's scripts, on a small kit under the emulation."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.gpu_kit import pack
from tests.gpu_kit.measures import samples, save_sample
from tests.plugins.cuda.emulation import compile_for_host
from tests.programs import ROOT

LAYER = """# weights: w
layer (float[N,40] x, float[40,70] w) => (float[N,70] y) { p = MatMul(x, w) y = Tanh(p) }"""
ATTENTION = """g (float[2,20,70] q, float[2,70,9] k, float[2,9,70] v) => (float[2,20,70] y) {
  s = MatMul(q, k) p = Softmax(s) y = MatMul(p, v) }"""
SANITIZER = """#!/bin/sh
while [ "$1" != "{python}" ]; do shift; done
exec "$@"
"""


@pytest.fixture
def kit(smelt, tmp_path):
    return pack.Kit(tmp_path / "gpu-kit", smelt)


@pytest.fixture
def run_script(kit, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "from tests.plugins.cuda.emulation import emulate_every_bundle\nemulate_every_bundle()\n"
    )
    (tmp_path / "compute-sanitizer").write_text(SANITIZER.format(python=sys.executable))
    (tmp_path / "compute-sanitizer").chmod(0o755)
    environment = os.environ | {
        "EMULATED_ARCHITECTURE": "90",
        "PYTHONPATH": f"{kit.folder}:{tmp_path}:{ROOT}",
        "PATH": f"{tmp_path}:{os.environ['SMELT_CUDA']}/bin:{os.environ['PATH']}",
    }

    def run(script, *arguments, status=0):
        for bundle in kit.folder.glob("*/*/*.smelt"):
            compile_for_host(bundle)
        command = [sys.executable, kit.folder / script, *arguments]
        done = subprocess.run(command, env=environment, text=True, capture_output=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    return run


def test_one_wrong_case_cancels_no_other(kit, run_script):
    name, text, ways = next(case for case in pack.cases() if case[0].startswith("libraries"))
    kit.add_text(f"cases/{name}", text, {way: ways[way] for way in ("f32", "f16")}, times=2)
    kit.add_text("cases/a_wrong_one", LAYER, {"generated": pack.GENERATED})
    assert run_script("correctness.py", "libraries-*").strip() == "4 ok"

    feeds, (right,) = next(samples(kit.folder / "cases/a_wrong_one"))
    save_sample(kit.folder / "cases/a_wrong_one/sample-00.npz", feeds, [right + np.float32(0.01)])
    output = run_script("correctness.py", status=1)
    assert "a_wrong_one: FAILED" in output
    assert output.endswith("4 FAILED, 1 ok\n")
    assert run_script("correctness.py", "--seconds=0", status=1).strip() == "5 not reached"


def test_sequences_are_checked(kit, run_script):
    kit.add_decoder("gqa", {"f32": pack.TARGET})
    assert run_script("correctness.py").strip() == "4 ok"
    path = kit.folder / "cases/sequence-gqa/sample-03.npz"
    feeds, (right,) = list(samples(path.parent))[3]
    save_sample(path, feeds, [right + np.float32(0.01)])
    assert run_script("correctness.py", status=1).endswith("4 FAILED\n")


def test_timing(kit, run_script):
    kit.add_text("networks/layer", "# dims: N=1\n" + LAYER, {"tf32": pack.PRECISIONS["tf32"]})
    output = run_script("timing.py")
    assert "layer, tf32, batch 32: ok" in output
    assert output.count("smelt, captured") == 2


@pytest.mark.parametrize(
    "text", ["# dims: N=21\n" + LAYER, ATTENTION], ids=["product", "attention"]
)
def test_the_sweep_of_tiles(kit, run_script, text):
    ways = {way: pack.TILE_WAYS[way] for way in ("chosen", "02x064", "16x128")}
    kit.add_text("tiles/small", text, ways)
    assert run_script("tiles.py").count(" ms ") == 3
    assert len({path.read_text() for path in kit.folder.glob("tiles/*/*/kernels.cu")}) == 3


def test_an_edited_source_is_rebuilt(kit, run_script):
    if not Path(os.environ["SMELT_CUDA"], "bin/nvcc").exists():
        pytest.skip("the toolkit has no nvcc")
    kit.add_text("cases/layer", LAYER, {"generated": pack.GENERATED})
    bundle = kit.folder / "cases/layer/generated.smelt"
    with (bundle / "kernels.cu").open("a") as source:
        source.write('extern "C" __global__ void added_by_hand() {}\n')
    run_script("rebuild.py", bundle)
    assert b"added_by_hand" in (bundle / "kernels.cubin").read_bytes()
    assert run_script("correctness.py").strip() == "4 ok"
