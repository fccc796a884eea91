"""--verify, and its search for the pass at fault."""

import platform

import ml_dtypes
import numpy as np
import pytest


def errors(report):
    runs = report["verification"]["runs"]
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


def test_a_random_model_is_said_not_to_be_verified(jobs):
    jobs.use("g (float[4] x) => (float[4] y) { y = RandomNormalLike(x) }")
    verification = jobs.report("--verify")["verification"]
    assert "RandomNormalLike" in verification["not_verified"]
    assert verification["runs"] == []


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
