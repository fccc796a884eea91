"""What the bundle's module does around the kernels: replay, streams, precision and errors."""

import json
import re
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from smelt import BundleError, load

from tests.gpu_kit.rebuild import replace_file
from tests.graphs import model_of
from tests.isolation import Failed, Isolated
from tests.plugins.cuda.emulation import FLAGS, STAND_INS, Emulator, counter
from tests.text_models import reference_runner, save_case

LAYER = """# weights: w
layer (float[N,8] x, float[8,8] w) => (float[N,8] y) {
  p = MatMul(x, w)
  y = Sigmoid(p)
}"""
CHAIN = """# weights: v w
chain (float[N,8] x, float[8,8] v, float[8,8] w) => (float[N,8] y) <int64[1] last = {1}> {
  a = Softmax(x)
  b = CumSum(a, last)
  c = MatMul(b, v)
  d = Tanh(c)
  e = MatMul(d, w)
  y = Sigmoid(e)
}"""
BOTH_LIBRARIES = """# weights: f w
both (TYPE[1,8,4,4] x, TYPE[8,8,1,1] f, TYPE[4,4] w) => (TYPE[1,8,4,4] y, TYPE[1,8,4,4] z) {
  y = Conv(x, f)
  z = MatMul(x, w)
}"""


def rows(count):
    return {"x": np.random.default_rng().standard_normal((count, 8), np.float32)}


@pytest.fixture
def own_gpu(smelt, path, tmp_path, monkeypatch):
    """Runs LAYER five times in a new process, and returns the counts."""

    def run(graphs, *names, **settings):
        reference = reference_runner(save_case(LAYER, path).proto)
        smelt("compile", path, "-o", tmp_path / "bundle", *FLAGS)
        monkeypatch.setenv("SMELT_CUDA_GRAPHS", graphs)
        with Isolated(Emulator) as gpu:
            gpu.call("load", tmp_path / "bundle", settings)
            for feeds in map(rows, [5] * 5):
                np.testing.assert_allclose(gpu.call("run", feeds), reference(feeds), atol=1e-5)
            return [gpu.call("count", name) for name in names]

    return run


def test_known_shapes_replay_until_memory_moves(gpu, load_on_gpu, path):
    reference = reference_runner(save_case(LAYER, path).proto)
    run, seen = load_on_gpu(path), []
    made, replays, captures = (counter(gpu, n) for n in ("instantiations", "replays", "captures"))
    for count in (5, 5, 5, 2, 2, 5, 900, 5, 5, 5):
        feeds = rows(count)
        np.testing.assert_allclose(run(feeds), reference(feeds), atol=1e-5)
        seen.append(f"{made()}/{replays()}")
    assert " ".join(seen) == "0/0 1/0 1/1 1/1 2/1 2/2 2/2 2/2 3/2 3/3"
    assert captures() == 0


def test_a_replay_keeps_kernels_and_libraries_in_order(load_on_gpu, path):
    model = save_case(CHAIN, path)
    run, reference = load_on_gpu(path), reference_runner(model.proto)
    for feeds in map(rows, [5] * 4):
        np.testing.assert_allclose(run(feeds), reference(feeds), atol=1e-5)


def test_graphs_can_be_captured_whole_or_turned_off(own_gpu):
    assert own_gpu("capture", "captures", "replays") == [1, 4]
    assert own_gpu("0", "captures", "instantiations") == [0, 0]


def test_a_failed_capture_is_told_and_not_tried_again(own_gpu, capfd):
    assert own_gpu("capture", "captures", "replays", SPOILED_CAPTURES=1) == [1, 3]
    assert capfd.readouterr().err.count("since a capture failed") == 1


def test_a_failed_graph_is_told_and_not_tried_again(own_gpu, capfd):
    assert own_gpu("1", "instantiations", "replays", SPOILED_GRAPHS=1) == [1, 0]
    assert capfd.readouterr().err.count("since a CUDA graph failed") == 1


def test_a_generated_kernel_runs_only_where_a_library_refuses(own_gpu, capfd):
    assert own_gpu("0", "launches") == [5]
    assert own_gpu("1", "launches", "replays", REFUSALS=1) == [4, 3]
    assert capfd.readouterr().err.count("cuBLASLt has no method") == 1


def test_the_libraries_and_their_standbys_share_the_weights(smelt, path, tmp_path):
    text = """# weights: f w
    both (float[1,64,4,256] x, float[64,64,3,3] f, float[256,256] w) => (float[1,64,2,254] y,
        float[1,64,4,256] z) { y = Conv(x, f) z = MatMul(x, w) }"""
    save_case(text, path)
    smelt("compile", path, "-o", tmp_path / "bundle", *FLAGS)
    assert (tmp_path / "bundle" / "weights.bin").stat().st_size < 1.05 * path.stat().st_size


def test_the_graphs_are_bounded(gpu, load_on_gpu, path):
    save_case(LAYER, path)
    run = load_on_gpu(path)
    for count in range(70, 0, -1):
        run(rows(count))
        run(rows(count))
    assert gpu.call("count", "graphs") == 64


def test_sizes_that_depend_on_data_are_never_replayed(gpu, load_on_gpu, path):
    save_case("found (float[4] x) => (int64[1,?] y) { y = NonZero(x) }", path)
    run, graphs = load_on_gpu(path), counter(gpu, "instantiations")
    for x in ([0, 1, 0, 1], [1, 1, 1, 0], [0, 0, 0, 0]):
        np.testing.assert_array_equal(run({"x": np.float32(x)})[0], np.nonzero(x))
    assert graphs() == 0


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


def test_runs_may_return_before_the_gpu_has_begun(gpu, load_on_gpu, path):
    reference, feeds = reference_runner(save_case(CHAIN, path).proto), rows(9)
    load_on_gpu(path)(feeds)
    result, waited_for = gpu.call("run_ahead", feeds, "x", 4)
    assert waited_for == 0
    for _ in range(4):
        (feeds["x"],) = reference(feeds)
    np.testing.assert_allclose(result, feeds["x"], atol=1e-5)
    with pytest.raises(Failed, match=r"BufferError.*only for that run's stream"):
        gpu.call("run_ahead", feeds, "x", 1, 12345)


def test_the_fault_of_a_run_that_returned_early_fails_a_later_one(gpu, load_on_gpu, path):
    save_case("pick (float[2] x, int64[2] i) => (float[2] y) { y = Gather(x, i) }", path)
    run, x = load_on_gpu(path), np.float32([4, 5])
    right, wrong = ({"x": x, "i": np.array(i)} for i in ([1, 0], [0, 2]))
    for later in (lambda: run(right)[0], lambda: gpu.call("run_ahead", right, "x", 3)[0]):
        gpu.call("run_ahead", wrong, "x", 1)
        with pytest.raises(Failed, match="which returned early, an index is out of range"):
            later()
        assert later().tolist() == [5, 4]


@pytest.mark.parametrize("precision", ["f32", "tf32", "f16", "bf16"])
def test_only_a_lower_precision_allows_rounding(gpu, load_on_gpu, path, precision):
    model = save_case(BOTH_LIBRARIES.replace("TYPE", "float"), path)
    reduced = [counter(gpu, "reduced products"), counter(gpu, "reduced convolutions")]
    model.assert_matched_by(load_on_gpu(path, "--precision", precision, "--disable", "to-halves"))
    assert [count() for count in reduced] == [precision != "f32"] * 2


def test_half_models_use_the_libraries(load_on_gpu, path, tmp_path):
    model = save_case(BOTH_LIBRARIES.replace("TYPE", "float16"), path)
    feeds = next(model.feeds())
    actual, expected = load_on_gpu(path)(feeds), reference_runner(model.proto)(feeds)
    np.testing.assert_allclose(actual, expected, rtol=2**-10)  # one step of f16
    description = json.loads((tmp_path / "bundle" / "cuda.json").read_text())
    assert description["routines"] == ["cublaslt", "cudnn"]


@pytest.mark.parametrize("refusals", [0, 1])
def test_bf16_models_use_the_libraries(load_on_gpu, path, tmp_path, refusals):
    x, f, w = (
        np.random.default_rng(0).integers(-4, 5, shape).astype(np.float32)
        for shape in ((1, 8, 4, 4), (8, 8, 1, 1), (4, 4))
    )
    model = model_of(
        """g (float[1,8,4,4] x, float[1,8,4,4] rows) => (float[1,8,4,4] y, float[1,8,4,4] z) {
          narrow = Cast<to = 16>(x)
          convolved = Conv(narrow, f)
          narrow_rows = Cast<to = 16>(rows)
          product = MatMul(narrow_rows, w)
          y = Cast<to = 1>(convolved)
          z = Cast<to = 1>(product)
        }""",
        f=f.astype(ml_dtypes.bfloat16),
        w=w.astype(ml_dtypes.bfloat16),
    )
    model.opset_import[0].version = 22
    onnx.save(model, path)
    y, z = load_on_gpu(path, REFUSALS=refusals)({"x": x, "rows": x})
    np.testing.assert_array_equal(y, np.einsum("nchw,kc->nkhw", x, f[..., 0, 0]))
    np.testing.assert_array_equal(z, x @ w)
    description = json.loads((tmp_path / "bundle" / "cuda.json").read_text())
    assert description["routines"] == ["cublaslt", "cudnn"]


def test_only_ptx_needs_a_driver_as_new_as_the_toolkit(gpu, load_on_gpu, path, tmp_path):
    model, file = save_case(LAYER, path), tmp_path / "bundle" / "cuda.json"
    run = load_on_gpu(path)
    assert json.loads(file.read_text())["toolkit"] // 1000 == 13
    replace_file(file, re.sub(rb'"toolkit":\d+', b'"toolkit":13090', file.read_bytes()))
    gpu.call("load", file.parent, {"DRIVER": 13000})
    model.assert_matched_by(run)
    with pytest.raises(Failed, match=r"13\.0, and cannot load the PTX of CUDA 13\.9.*cuda:sm_90"):
        gpu.call("load", file.parent, {"DRIVER": 13000, "ARCHITECTURE": 90})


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


def test_libraries_from_pip_are_found(smelt, path, tmp_path, monkeypatch):
    model = save_case(BOTH_LIBRARIES.replace("TYPE", "float"), path)
    smelt("compile", path, "-o", tmp_path / "bundle", *FLAGS)
    for package, name in (("cu13", "libcublasLt.so.13"), ("cudnn", "libcudnn.so.9")):
        (tmp_path / "nvidia" / package / "lib").mkdir(parents=True)
        shutil.copy(STAND_INS / name, tmp_path / "nvidia" / package / "lib")
    monkeypatch.syspath_prepend(tmp_path)
    with Isolated(Emulator, ["libcuda.so.1"]) as gpu:
        gpu.call("load", tmp_path / "bundle")
        model.assert_matched_by(lambda feeds: gpu.call("run", feeds))


@pytest.mark.skipif(Path("/proc/driver/nvidia").exists(), reason="there is a driver")
def test_without_a_driver_nothing_is_verified_or_loaded(smelt, path, tmp_path):
    save_case(LAYER, path)
    done = smelt("compile", path, "-o", tmp_path / "bundle", "--target", "cuda:sm_90", "--verify")
    assert "not verified" in (done.stdout + done.stderr).lower()
    with pytest.raises(BundleError, match="no NVIDIA driver is installed"):
        load(tmp_path / "bundle")
