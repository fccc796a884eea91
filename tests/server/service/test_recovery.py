"""The client gets its result although connections drop, blobs go and the server restarts."""

from concurrent.futures import ThreadPoolExecutor

import onnx
from onnx import helper, numpy_helper

from tests import samples
from tests.programs import run_smelt
from tests.relay import proxy_to
from tests.server.service import faulty


def test_transfers_resume_over_connections_too_short_for_a_whole_file(daemon, tmp_path):
    # The result shares no chunk with the model, so 12 MiB must pass in each direction.
    model, out = samples.weighty_model(12, seed=5), tmp_path / "out.onnx"
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(-samples.weights(12, 5), "minus"))
    model.graph.node.insert(0, helper.make_node("Neg", ["minus"], ["w"]))
    onnx.save(model, tmp_path / "m.onnx")
    with proxy_to(daemon.address, 5 << 20) as proxy:
        run_smelt("optimize", tmp_path / "m.onnx", "-o", out, "--server", proxy.address)
    assert proxy.bytes > 24 << 20
    assert proxy.cuts >= 4
    samples.assert_optimized_weighty(out, 12, seed=5)


def test_a_job_survives_a_restart_that_loses_the_store(start_faulty, gate, tmp_path):
    address = f"unix:{tmp_path / 's'}"
    first = start_faulty("--listen", address)
    model, out = samples.save_weighty(tmp_path / "m.onnx"), tmp_path / "out.onnx"
    with ThreadPoolExecutor() as pool:
        job = pool.submit(first.smelt, "optimize", model, "-o", out, *gate.flags)
        gate.wait_for_job()
        first.kill()
        gate.open()
        second = start_faulty("--listen", address)
        job.result()
    samples.assert_optimized_weighty(out)
    assert [entry["code"] for entry in second.events("job")] == ["NOT_FOUND", "OK"]


def test_a_model_that_changes_under_a_private_daemon_poisons_no_cache(gate, tmp_path):
    model, out = samples.save_weighty(tmp_path / "m.onnx", seed=1), tmp_path / "out.onnx"
    words = ["optimize", model, "-o", out, "--plugin-dir", faulty.folder(), *gate.flags]
    with ThreadPoolExecutor() as pool:
        job = pool.submit(run_smelt, *words)
        gate.wait_for_job()
        samples.save_weighty(model, seed=2)
        gate.open()
        job.result()
    samples.assert_optimized_weighty(out, seed=2)

    samples.save_weighty(model, seed=1)
    run_smelt(*words)
    samples.assert_optimized_weighty(out, seed=1)


def test_a_server_that_is_not_there_is_named(tmp_path):
    address = f"unix:{tmp_path / 'none'}"
    done = run_smelt("describe", "--server", address, "--retry-seconds", 0, status=1)
    assert f"the server at {address} is unavailable" in done.stderr
