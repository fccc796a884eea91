"""--verify, and its search for the pass at fault."""

import json
import platform

import ml_dtypes
import numpy as np
import onnx
import pytest

each_command = pytest.mark.parametrize("command", ["optimize", "compile"])


def errors(report, kind="runs"):
    runs = report["verification"][kind]
    return [output["relative_l2"] for run in runs for output in run["outputs"]]


def test_each_dimension_is_tried_at_several_sizes(jobs):
    report = jobs.report("--verify")
    assert len({run["dims"]["N"] for run in report["verification"]["runs"]}) > 1
    assert max(errors(report)) == 0


def test_sizes_that_the_model_cannot_run_at_are_left_out(jobs):
    jobs.use(
        """g (float[1,1,H,W] x, float[1,1,20,20] w) => (float[1,1,?,?] y) { y = Conv(x, w) }"""
    )
    runs = jobs.report("--verify")["verification"]["runs"]
    assert len(runs) > 1
    assert all(size >= 20 for run in runs for size in run["dims"].values())


def test_bisection_names_the_pass_that_changed_the_result(jobs):
    names = ("remove-no-ops", "never-settle", "scale-tanh", "fold-constants", "never-settle")
    passes = " ".join(f'passes {{ name: "{name}" }}' for name in names)
    debug = jobs.folder / "debug"
    expected = "the first step to change it is the pass s.scale-tanh of the plugin pipeline-test"
    error = jobs.error(
        jobs.pipeline(f'stages {{ name: "s" {passes} }}'), "--verify", "--debug-dir", debug
    )
    assert 'the output "y" differs' in error
    assert expected in error

    jobs.source = debug / "reproducer/model.onnx"
    assert expected in jobs.error("--pipeline", debug / "reproducer/pipeline.txtpb", "--verify")


def test_the_tolerance_can_be_set(jobs):
    assert 1e-3 < max(errors(jobs.report("--enable=scale-tanh", "--tolerance=0.05"))) < 0.05
    assert (
        max(errors(jobs.report("--enable=scale-tanh", "--option=scale-tanh.factor=1", "--verify")))
        < 1e-6
    )


def test_a_nan_in_one_result_only_is_a_mismatch(jobs):
    error = jobs.error("--enable=scale-tanh", "--option=scale-tanh.factor=nan", "--tolerance=100")
    assert "NaNs" in error


def test_half_precision_gets_a_looser_tolerance(jobs):
    assert jobs.report("--verify")["verification"]["tolerance"] == pytest.approx(1e-4)
    jobs.use("g (float16[4] x) => (float16[4] y) { y = Tanh(x) }")
    assert jobs.report("--verify")["verification"]["tolerance"] == pytest.approx(1e-2)


@each_command
def test_both_sides_get_the_same_draws(command, jobs):
    jobs.use("""g (float[N] x) => (float[N] y) {
                  unused = RandomUniformLike(x)
                  noise = RandomNormalLike(x)
                  seeded = RandomUniformLike<seed = 3.0>(x)
                  sum = Add(noise, seeded)
                  y = Tanh(sum)
                }""")
    assert max(errors(jobs.report("--verify", command=command))) < 1e-5
    assert "scale-tanh" in jobs.error("--verify", "--enable=scale-tanh", command=command)


def test_verifying_nothing_is_a_failure(jobs):
    jobs.use("""<ir_version: 8, opset_import: ["" : 17, "example" : 1]>
                g (float[4] x) => (float[4] y) { y = example.Unknown(x) }""")
    assert "nothing was verified: example.Unknown" in jobs.error("--verify")
    jobs.use("g (float[4] x) => (float[4] y) { e = Exp(x) n = Neg(e) y = Log(n) }")
    assert "all its outputs are empty or NaN" in jobs.error("--verify")


DECODER = """
g (float[B,new] x, float[B,past] cache, float[B,total] mask) => (float[B,?] y)
<int64 zero = {0}, int64 one = {1}> {
  keys = Concat<axis = 1>(cache, x)
  shape = Shape(keys)
  count = Gather(shape, one)
  places = Range(zero, count, one)
  seen = %s
  y = Mul(keys, seen)
}"""


@each_command
@pytest.mark.parametrize("seen", ["Identity(mask)", "Gather<axis = 1>(mask, places)"])
def test_sizes_are_found_that_fit_a_decoder(seen, command, jobs):
    jobs.use(DECODER % seen)
    runs = jobs.report("--verify", command=command)["verification"]["runs"]
    sizes = [run["dims"] for run in runs]
    assert any(each["new"] > 1 and each["total"] == each["past"] + each["new"] for each in sizes)


@pytest.mark.parametrize("seen", ["Identity(mask)", "Gather<axis = 1>(mask, places)"])
def test_bench_finds_such_sizes_too(seen, jobs):
    jobs.use(DECODER % seen)
    jobs.report(command="compile")
    flags = ("--dim=past=100", "--dim=new=7", "--seconds=0", "--json")
    assert json.loads(jobs.smelt("bench", jobs.output, *flags).stdout)["shapes"]["mask"] == [1, 107]


def test_sizes_can_be_set_for_verifying_alone(jobs):
    jobs.use(DECODER % "Identity(mask)")
    runs = jobs.report("--verify-dim=past=300")["verification"]["runs"]
    assert {run["dims"]["past"] for run in runs} == {300}
    assert jobs.result("--verify-dim=past=300").graph.input == onnx.load(jobs.source).graph.input
    assert 'dimension "passt"' in jobs.error("--verify-dim=passt=300")
    error = jobs.error("--verify-dim=past=3", "--verify-dim=new=4", "--verify-dim=total=5")
    assert "the model needs" in error


def test_dimensions_of_one_name_are_also_tried_unequal(jobs):
    jobs.use("g (float[N] a, float[N] b) => (float[?] y) { y = Concat<axis = 0>(a, b) }")
    assert any("b[0]" in run["dims"] for run in jobs.report("--verify")["verification"]["runs"])


def test_integers_must_be_equal_beside_half_precision(jobs):
    jobs.use("""g (float16[4] h, float[9] x) => (float16[4] y, int64[9] n) <float k = {1000}> {
                  y = Neg(h)
                  bent = Tanh(x)
                  large = Mul(bent, k)
                  n = Cast<to = 7>(large)
                }""")
    wrong = ("--enable=scale-tanh", "--option=scale-tanh.factor=1.003")
    assert 'the output "n" differs' in jobs.error(*wrong, "--verify")
    assert 'the output "n" differs' in jobs.error(*wrong, "--tolerance=0.1")


def test_a_model_that_magnifies_rounding_passes(jobs):
    """Each result is a small difference of two large sums."""
    jobs.use("""# weights: w
                g (float[N,300] x, float[300,8] w) => (float[N,8] y) <float k = {1.0003}> {
                  p = MatMul(x, w)
                  larger = Mul(x, k)
                  q = MatMul(larger, w)
                  y = Sub(q, p)
                }""")
    assert max(errors(jobs.report("--verify", command="compile"))) > 1e-4
    assert "differs" in jobs.error("--tolerance=1e-4", command="compile")
    assert "differs" in jobs.error("--verify", "--enable=scale-middle-node", command="compile")


@each_command
def test_a_step_does_not_hide_a_fault(command, jobs):
    jobs.use("g (float[N,5] x) => (int64[N,1] y) { t = Tanh(x) y = ArgMax<axis = 1>(t) }")
    jobs.report("--verify", command=command)
    error = jobs.error("--verify", "--enable=scale-tanh", command=command)
    assert 'layer by layer, the output "t" differs' in error


def quantized_layers(count):
    layers = (
        f"""q{i}, s{i}, z{i} = DynamicQuantizeLinear(h{i})
            r{i} = DequantizeLinear(q{i}, s{i}, z{i})
            p{i} = MatMul(r{i}, w)
            h{i + 1} = Tanh(p{i})"""
        for i in range(count)
    )
    signature = f"(float[N,64,256] h0, float[256,256] w) => (float[N,64,256] h{count})"
    return f"# weights: w\ng {signature} {{ {' '.join(layers)} }}"


def test_a_quantized_model_is_judged_layer_by_layer(jobs):
    jobs.use(quantized_layers(5))
    report = jobs.report("--verify", command="compile")
    assert max(errors(report)) > 1e-3
    assert max(errors(report, "layer_runs")) < 1e-4
    wrong = ("--enable=scale-middle-node", "--option=scale-middle-node.factor=1.002")
    error = jobs.error("--verify", *wrong, command="compile")
    assert "layer by layer" in error
    assert "the pass extra.scale-middle-node" in error


def test_the_users_own_input_may_be_large(jobs):
    path = jobs.folder / "x.npy"
    np.save(path, np.linspace(-1, 1, 3_000_000, dtype=np.float32).reshape(-1, 2))
    runs = jobs.report(f"--verify-input=x={path}")["verification"]["runs"]
    assert [run["dims"] for run in runs] == [{"N": 1_500_000}]


def test_a_bundle_that_does_not_work_is_the_backends_fault(jobs):
    error = jobs.error("--target", "nothing", "--verify", command="compile")
    assert "the first step to change it is the backend" in error


def test_a_bundle_is_run_and_compared(jobs):
    report = jobs.report("--verify", command="compile")
    assert report["verification"]["not_verified"] == ""
    assert max(errors(report)) < 1e-5
    error = jobs.error("--enable=scale-tanh", "--verify", command="compile")
    assert "the pass extra.scale-tanh" in error


def test_a_bundle_for_another_processor_is_said_not_to_be_verified(jobs):
    other = "cpu:x86-64-v3" if platform.machine() == "aarch64" else "cpu:aarch64"
    verification = jobs.report("--verify", "--target", other, command="compile")["verification"]
    assert "not its bundle" in verification["not_verified"]


def test_the_users_own_input_is_used(jobs):
    jobs.use("""g (float[N,2] x) => (float[N] y) <int64 first = {0}> {
                  column = Gather<axis = 1>(x, first)
                  y = Tanh(column)
                }""")
    path = jobs.folder / "x.npy"
    flags = ("--enable=scale-tanh", f"--verify-input=x={path}")
    # Only where the first column is zero does a wrong factor go unnoticed.
    np.save(path, np.asfortranarray([[0, 1], [0, 1], [0, 1]], np.float32))
    assert [run["dims"] for run in jobs.report(*flags)["verification"]["runs"]] == [{"N": 3}]
    np.save(path, np.ones((3, 2), np.float32))
    assert "differs" in jobs.error(*flags)
    np.save(path, np.ones((3, 2), np.float64))
    assert "is float32[N,2], but the given value is float64[3,2]" in jobs.error(*flags)


def test_the_users_own_input_may_be_bfloat16(jobs):
    jobs.use("g (bfloat16[N] x) => (bfloat16[N] y) { y = Neg(x) }")
    path = jobs.folder / "x.npy"
    np.save(path, np.arange(7).astype(ml_dtypes.bfloat16))
    runs = jobs.report(f"--verify-input=x={path}")["verification"]["runs"]
    assert [run["dims"] for run in runs] == [{"N": 7}]


def test_a_made_up_mask_that_puts_rows_before_the_cache_is_left_out(jobs):
    jobs.use("""g (float[2,1,9,4] cache, float[2,1,3,4] rows, int64[2,3] mask) => (float[2,1,9,4] y)
                <int64[1] along = {1}, int64 three = {3}, int64 one = {1}> {
                  ones = Min(mask, one)
                  lengths = ReduceSum<keepdims = 0>(ones, along)
                  first = Sub(lengths, three)
                  y = TensorScatter(cache, rows, first)
                }""")
    model = onnx.load(jobs.source)
    model.opset_import[0].version = 24
    onnx.save(model, jobs.source)
    assert max(errors(jobs.report("--verify", command="compile"))) == 0
