"""Broken plugins, deadlines, cancellation and the end of processes."""

import os
import pty
import select
import signal
import subprocess

import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests import samples
from tests.api import Api, refusal, result_of
from tests.programs import BIN, children, http_get, is_running, run_program, wait_for
from tests.server.service import faulty

FAULTS = {
    "segfault": ("INTERNAL", "Segmentation fault"),
    "abort": ("INTERNAL", "Aborted"),
    "exit": ("INTERNAL", "exited with status 0"),
    "throw": ("INTERNAL", "out of ideas"),
    "eat": ("RESOURCE_EXHAUSTED", "out of memory"),
}


def test_a_broken_plugin_fails_only_its_own_job(start_faulty, gate):
    daemon = start_faulty("--worker-memory", "512MiB")
    api = Api(daemon.address)
    bystander = api.call("Optimize", **gate.job(constant=7))
    gate.wait_for_job()

    for how, (expected_code, cause) in FAULTS.items():
        code, message = refusal(api.optimize, **faulty.job(how))
        assert code == expected_code, message
        for words in ("faulty", "prepare.misbehave", cause):
            assert words in message
        samples.assert_optimized_text(api.optimize(**faulty.job(), no_cache=True).files[0].data)

    gate.open()
    samples.assert_optimized_text(result_of(bystander).files[0].data, 7)
    assert len(daemon.workers()) == 2
    metrics = daemon.metrics()
    assert metrics['smelt_worker_restarts_total{reason="crash"}'] == 3
    assert metrics['smelt_worker_restarts_total{reason="memory"}'] == 1


def test_the_cli_names_the_job_as_the_log_does(start_faulty, tmp_path):
    daemon = start_faulty()
    model, out = samples.save_text(tmp_path / "m.onnxtxt"), tmp_path / "out.onnx"
    done = daemon.smelt("optimize", model, "-o", out, "--option", "misbehave.how=abort", status=1)
    (entry,) = daemon.events("job")
    assert entry["job_id"] in done.stderr
    assert entry["error"] in done.stderr
    assert entry["level"] == "error"
    assert not out.exists()


def test_a_hung_plugin_meets_the_time_limit(start_faulty, gate):
    api = Api(start_faulty("--max-job-seconds", 1).address)
    code, message = refusal(api.optimize, **gate.job())
    assert code == "DEADLINE_EXCEEDED"
    assert "'faulty' reached the server's limit of 1 s a job in 'prepare.misbehave'" in message
    assert not is_running(gate.wait_for_job())


def test_a_caller_sees_how_far_a_pass_has_come(start_faulty, gate):
    call = Api(start_faulty().address).call("Optimize", **gate.job())
    now = next(event.progress for event in call if event.progress.task)
    assert (now.step, now.task, now.done, now.total) == ("prepare.misbehave", "waiting", 2, 5)
    call.cancel()


def test_cancellation_and_deadlines_end_the_work(start_faulty, gate):
    api = Api(start_faulty().address)
    call = api.call("Optimize", **gate.job())
    worker = gate.wait_for_job()
    assert "waiting" in (event.progress.task for event in call)
    assert next(call).progress.step == "prepare.misbehave"  # repeated, for the sake of proxies
    call.cancel()
    wait_for(lambda: not is_running(worker))

    assert refusal(api.optimize, **gate.job(), timeout=0.5)[0] == "DEADLINE_EXCEEDED"
    wait_for(lambda: not any(map(is_running, gate.entered())))


def test_a_terminal_shows_the_step_and_ctrl_c_ends_it(start_faulty, gate, tmp_path):
    model, out = samples.save_text(tmp_path / "m.onnxtxt"), tmp_path / "out.onnx"
    command = [BIN / "smelt", "optimize", model, "-o", out, "--server", start_faulty().address]
    command = ["env", "--default-signal=INT", *command]  # background jobs inherit it as ignored
    screen, terminal = pty.openpty()
    with (
        open(screen, "rb", buffering=0) as screen,
        open(terminal, "wb") as terminal,
        subprocess.Popen([*command, *gate.flags], stderr=terminal) as cli,
    ):
        try:
            worker, shown = gate.wait_for_job(), b""
            while b"\r\x1b[Ksmelt: prepare.misbehave" not in shown:
                assert select.select([screen], [], [], 30)[0], shown
                shown += screen.read(4096)
        finally:
            cli.send_signal(signal.SIGINT)
        assert cli.wait(30) == -signal.SIGINT
    wait_for(lambda: not is_running(worker))
    assert not out.exists()


def test_a_job_whose_worker_is_killed_runs_again(start_faulty, gate):
    api = Api(start_faulty().address)
    call = api.call("Optimize", **gate.job())
    os.kill(gate.wait_for_job(), signal.SIGKILL)
    gate.wait_for_job(2)
    gate.open()
    samples.assert_optimized_text(result_of(call).files[0].data)


def test_workers_do_not_outlive_the_daemon(start_faulty, gate):
    daemon = start_faulty()
    call = Api(daemon.address).call("Optimize", **gate.job())
    gate.wait_for_job()
    workers = daemon.workers()
    assert len(workers) == 2
    daemon.kill()
    wait_for(lambda: not any(map(is_running, workers)))
    assert refusal(result_of, call)[0] == "UNAVAILABLE"


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM])
def test_a_private_daemon_does_not_outlive_its_cli(gate, tmp_path, signal_number):
    model, out = samples.save_text(tmp_path / "m.onnxtxt"), tmp_path / "out"
    flags = ["-o", out / "m.onnx", "--plugin-dir", faulty.folder(), *gate.flags]
    with subprocess.Popen([BIN / "smelt", "optimize", model, *flags]) as cli:
        try:
            started = [gate.wait_for_job(), *children(cli.pid)]
        finally:
            cli.send_signal(signal_number)
    assert cli.returncode == -signal_number
    assert len(started) == 2
    wait_for(lambda: not any(map(is_running, started)))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["gate.entered", "m.onnxtxt"]


def test_sigterm_drains(start_faulty, gate):
    daemon = start_faulty()
    api = Api(daemon.address)
    health = health_pb2_grpc.HealthStub(api.channel)
    assert (
        health.Check(health_pb2.HealthCheckRequest()).status
        == health_pb2.HealthCheckResponse.SERVING
    )
    probe = ["smeltd", "--probe", "--metrics-listen", daemon.metrics_address]
    run_program(*probe)
    model = api.upload(samples.weighty_model().SerializeToString())
    call = api.call("Optimize", **{**gate.job(), "model": {"blob": model}})
    gate.wait_for_job()

    daemon.process.terminate()
    wait_for(lambda: daemon.events("draining"))
    status = health.Check(health_pb2.HealthCheckRequest()).status
    assert status == health_pb2.HealthCheckResponse.NOT_SERVING
    assert "not ready" in run_program(*probe, status=1).stderr
    http_get(f"http://{daemon.metrics_address}/healthz")
    assert refusal(api.optimize, **faulty.job())[0] == "UNAVAILABLE"

    gate.open()
    samples.assert_optimized_weighty(api.content(result_of(call).files[0]))
    assert daemon.process.wait(30) == 0
    assert not list((daemon.store / "v1" / "scratch").iterdir())


def test_a_drain_has_an_end(start_faulty, gate):
    daemon = start_faulty("--drain-seconds", 0)
    call = Api(daemon.address).call("Optimize", **gate.job())
    worker = gate.wait_for_job()
    daemon.process.terminate()
    assert daemon.process.wait(30) == 0
    assert not is_running(worker)
    assert refusal(result_of, call)[0] in ("UNAVAILABLE", "CANCELLED")


def test_a_worker_is_replaced_after_a_thousand_jobs(start_daemon):
    daemon = start_daemon("--workers", 1)
    api, first = Api(daemon.address), daemon.workers()
    for number in range(1001):
        result = api.optimize(model={"text": samples.text_model(number)})
        samples.assert_optimized_text(result.files[0].data, number)
        if number == 998:
            assert daemon.workers() == first
    assert len(daemon.workers()) == 1
    assert daemon.workers() != first
    assert not daemon.events("worker_replaced")
