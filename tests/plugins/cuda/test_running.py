"""What the bundle's module does around the kernels: replay, streams, precision and errors."""

import json
from pathlib import Path

import numpy as np
import pytest
from smelt import BundleError, load

from tests.isolation import Failed, Isolated
from tests.plugins.cuda.emulation import FLAGS, Emulator
from tests.text_models import reference_runner, save_case

LAYER = """# weights: w
layer (float[N,8] x, float[8,8] w) => (float[N,8] y) {
  p = MatMul(x, w)
  y = Sigmoid(p)
}"""
BOTH_LIBRARIES = """# weights: f w
both (TYPE[1,8,4,4] x, TYPE[8,8,1,1] f, TYPE[4,4] w) => (TYPE[1,8,4,4] y, TYPE[1,8,4,4] z) {
  y = Conv(x, f)
  z = MatMul(x, w)
}"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def rows(count):
    return {"x": np.random.default_rng().standard_normal((count, 8), np.float32)}


def counter(gpu, name):
    before = gpu.call("count", name)
    return lambda: gpu.call("count", name) - before


def test_known_shapes_replay_until_memory_moves(gpu, load_on_gpu, path):
    reference = reference_runner(save_case(LAYER, path).proto)
    run, captures, replays = load_on_gpu(path), counter(gpu, "captures"), counter(gpu, "replays")
    seen = []
    for count in (5, 5, 5, 2, 2, 5, 900, 5, 5):
        feeds = rows(count)
        np.testing.assert_allclose(run(feeds), reference(feeds), atol=1e-5)
        seen.append((captures(), replays()))
    assert seen == [(0, 0), (1, 1), (1, 2), (1, 2), (2, 3), (2, 4), (2, 4), (2, 4), (3, 5)]


def test_a_spoiled_capture_costs_no_result(gpu, load_on_gpu, path):
    reference = reference_runner(save_case(LAYER, path).proto)
    run, replays = load_on_gpu(path, SPOILED_CAPTURES=1), counter(gpu, "replays")
    for feeds in (rows(5), rows(5), rows(5)):
        np.testing.assert_allclose(run(feeds), reference(feeds), atol=1e-5)
    assert replays() == 0


def test_graphs_can_be_turned_off(smelt, path, tmp_path, monkeypatch):
    save_case(LAYER, path)
    smelt("compile", path, "-o", tmp_path / "bundle", *FLAGS)
    monkeypatch.setenv("SMELT_CUDA_GRAPHS", "0")
    with Isolated(Emulator) as gpu:
        gpu.call("load", tmp_path / "bundle")
        for _ in range(3):
            gpu.call("run", rows(5))
        assert gpu.call("count", "captures") == 0


def test_the_graphs_are_bounded(gpu, load_on_gpu, path):
    save_case(LAYER, path)
    run = load_on_gpu(path)
    for count in range(70, 0, -1):
        run(rows(count))
        run(rows(count))
    assert gpu.call("count", "graphs") == 64


def test_sizes_that_depend_on_data_are_never_captured(gpu, load_on_gpu, path):
    save_case("found (float[4] x) => (int64[1,?] y) { y = NonZero(x) }", path)
    run, captures = load_on_gpu(path), counter(gpu, "captures")
    for x in ([0, 1, 0, 1], [1, 1, 1, 0], [0, 0, 0, 0]):
        np.testing.assert_array_equal(run({"x": np.float32(x)})[0], np.nonzero(x))
    assert captures() == 0


def test_a_fault_is_reported_from_a_replay_and_then_forgotten(load_on_gpu, path):
    save_case("pick (float[3] x, int64[1] i) => (float[1] y) { [choice] y = Gather(x, i) }", path)
    run, x = load_on_gpu(path), np.float32([4, 5, 6])
    for _ in range(3):
        assert run({"x": x, "i": np.array([-1])})[0] == 6
    with pytest.raises(Failed, match='RunError: an index is out of range in Gather "choice"'):
        run({"x": x, "i": np.array([3])})
    assert run({"x": x, "i": np.array([0])})[0] == 4


def test_tensors_on_the_gpu_follow_the_callers_stream(gpu, load_on_gpu, path):
    reference, feeds = reference_runner(save_case(LAYER, path).proto), rows(3)
    load_on_gpu(path)
    device, twice = gpu.call("run_on_gpu", feeds)
    assert device == (2, 0)
    np.testing.assert_allclose(twice, reference({"x": reference(feeds)[0]})[0], atol=1e-5)


@pytest.mark.parametrize("precision", ["f32", "tf32", "f16", "bf16"])
def test_only_a_lower_precision_allows_rounding(gpu, load_on_gpu, path, precision):
    model = save_case(BOTH_LIBRARIES.replace("TYPE", "float"), path)
    reduced = [counter(gpu, "reduced products"), counter(gpu, "reduced convolutions")]
    model.assert_matched_by(load_on_gpu(path, "--precision", precision))
    assert [count() for count in reduced] == [precision != "f32"] * 2


def test_half_models_use_the_libraries(load_on_gpu, path, tmp_path):
    model = save_case(BOTH_LIBRARIES.replace("TYPE", "float16"), path)
    feeds = next(model.feeds())
    actual, expected = load_on_gpu(path)(feeds), reference_runner(model.proto)(feeds)
    np.testing.assert_allclose(actual, expected, rtol=2**-10)  # one step of f16
    description = json.loads((tmp_path / "bundle" / "cuda.json").read_text())
    assert description["routines"] == ["cublaslt", "cudnn"]


@pytest.mark.parametrize(("architecture", "image"), [(86, "cubins"), (90, "ptx")])
def test_a_later_family_gets_the_ptx(gpu, load_on_gpu, path, architecture, image):
    model, loads = save_case(LAYER, path), counter(gpu, image)
    model.assert_matched_by(load_on_gpu(path, ARCHITECTURE=architecture))
    assert loads() == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ARCHITECTURE": 0}, "finds no GPU"),
        ({"ARCHITECTURE": 75}, "too old for sm_80; compile with --target cuda:sm_75"),
        ({"DRIVER": 12080}, "is for CUDA 12, and the bundle needs one for CUDA 13"),
        ({"MEMORY": 1000}, "the GPU is out of memory"),
    ],
)
def test_each_lack_has_its_own_message(load_on_gpu, path, settings, message):
    save_case(LAYER, path)
    with pytest.raises(Failed, match=f"BundleError.*{message}"):
        load_on_gpu(path, **settings)


def test_running_out_of_memory_leaves_the_bundle_usable(load_on_gpu, path):
    save_case("wide (float[N,1] x) => (float[N,N] y) { t = Transpose(x) y = Add(x, t) }", path)
    run = load_on_gpu(path, MEMORY=100_000)
    with pytest.raises(Failed, match="the GPU is out of memory"):
        run({"x": np.ones((1000, 1), np.float32)})
    assert run({"x": np.ones((1, 1), np.float32)})[0] == 2


def test_a_missing_library_is_named(smelt, path, tmp_path):
    save_case(LAYER, path)
    smelt("compile", path, "-o", tmp_path / "bundle", *FLAGS)
    (tmp_path / "libcublasLt.so.13").write_text("not a library")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LD_LIBRARY_PATH", str(tmp_path))
        with (
            Isolated(Emulator, ["libcuda.so.1"]) as gpu,
            pytest.raises(Failed, match="needs NVIDIA's cuBLAS"),
        ):
            gpu.call("load", tmp_path / "bundle")


@pytest.mark.skipif(Path("/proc/driver/nvidia").exists(), reason="there is a driver")
def test_without_a_driver_nothing_is_verified_or_loaded(smelt, path, tmp_path):
    save_case(LAYER, path)
    done = smelt("compile", path, "-o", tmp_path / "bundle", "--target", "cuda:sm_90", "--verify")
    assert "not verified" in (done.stdout + done.stderr).lower()
    with pytest.raises(BundleError, match="no NVIDIA driver is installed"):
        load(tmp_path / "bundle")
