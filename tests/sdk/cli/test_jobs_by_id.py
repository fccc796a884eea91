"""`--detach` and `smelt jobs`, the same from Python, and a client that drops or dies."""

import json
import signal

import onnx
import pytest
import smelt

from tests import samples
from tests.programs import is_running, run_smelt, running_smelt, wait_for
from tests.relay import proxy_to
from tests.server.service import faulty


@pytest.fixture
def gate(tmp_path):
    return faulty.Gate(tmp_path / "gate")


@pytest.fixture
def start(start_daemon, tmp_path):
    """Starts daemons on one store."""
    own = ("--plugin-dir", faulty.folder(), "--workers", 1, "--store", tmp_path / "store")
    return lambda *flags: start_daemon(*own, *flags)


@pytest.fixture
def attached(gate, tmp_path):
    """Runs a job that waits at the gate."""
    words = ("optimize", samples.save_weighty(tmp_path / "m.onnx"), "-o", tmp_path / "out.onnx")
    return lambda address: running_smelt(*words, *gate.flags, "--server", address)


def jobs(daemon, *words, **options):
    return run_smelt("jobs", *words, "--server", daemon.address, **options)


def listed(daemon):
    return json.loads(jobs(daemon, "--json").stdout)["jobs"]


def test_from_detaching_to_fetching(start, gate, tmp_path):
    daemon, model = start(), samples.save_text(tmp_path / "a\x1b.onnxtxt", 5)
    assert jobs(daemon).stdout == "There are no jobs.\n"
    first = daemon.smelt("compile", model, "--detach", *gate.flags).stdout.strip()
    gate.wait_for_job()
    second = daemon.smelt("optimize", model, "--detach").stdout.strip()
    _, newest, oldest = jobs(daemon).stdout.splitlines()
    assert all(text in newest for text in (second, "optimize a\\x1b.onnxtxt", "queued, place 1"))
    assert all(text in oldest for text in (first, "for cpu:", "running: prepare.misbehave"))
    assert "it is queued" in jobs(daemon, "wait", second, "--timeout", 0.1, status=1).stderr

    gate.open()
    assert jobs(daemon, "watch", first).stdout.endswith("succeeded\n")
    jobs(daemon, "fetch", first, "-o", tmp_path / "bundle", "--report", tmp_path / "r.json")
    assert smelt.load(tmp_path / "bundle").run({"x": [[1.0] * 4]})[0].tolist() == [[6.5] * 4]
    assert json.loads((tmp_path / "r.json").read_text())["before"]["nodes"] == 2
    jobs(daemon, "fetch", second, "-o", tmp_path / "out.onnx")
    samples.assert_optimized_text(tmp_path / "out.onnx", 5)
    jobs(daemon, "delete", first)
    assert f"has no job {first}" in jobs(daemon, "show", first, status=1).stderr


def test_a_model_with_external_data_is_fetched_under_any_name(daemon, tmp_path):
    model = samples.save_weighty(tmp_path / "m.onnx", location="weights")
    job = daemon.smelt("optimize", model, "--detach", "-o", "first.onnx").stdout.strip()
    for name in ("first.onnx", "other.onnx"):
        out = tmp_path / name[0] / name
        jobs(daemon, "fetch", job, "-o", out)
        assert sorted(path.name for path in out.parent.iterdir()) == [name, f"{name}.data"]
        samples.assert_optimized_weighty(out)


def test_a_fetch_says_what_stands_in_its_way(start, tmp_path):
    daemon, model = start(), samples.save_weighty(tmp_path / "m.onnx")
    words = ("optimize", model, "--detach")
    failed = daemon.smelt(*words, "--option", "misbehave.how=throw").stdout.strip()
    assert (
        "out of ideas" in jobs(daemon, "fetch", failed, "-o", tmp_path / "o.onnx", status=1).stderr
    )
    evicted = daemon.smelt(*words).stdout.strip()
    jobs(daemon, "wait", evicted)
    for blob in (tmp_path / "store").glob("v1/owners/*/blobs/*"):
        blob.unlink()
    assert "evicted" in jobs(daemon, "fetch", evicted, "-o", tmp_path / "o.onnx", status=1).stderr
    assert not (tmp_path / "o.onnx").exists()


def test_without_a_server_there_are_no_jobs(tmp_path):
    model = samples.save_text(tmp_path / "m.onnxtxt")
    assert "needs --server" in run_smelt("compile", model, "--detach", status=2).stderr
    assert "--server is required" in run_smelt("jobs", status=2).stderr


def test_a_job_survives_its_client_and_is_fetched_from_another_daemon(
    start, attached, gate, tmp_path
):
    first, second = start(), start()
    with attached(first.address):
        gate.wait_for_job()
    wait_for(lambda: first.metrics()["smelt_jobs_unattended"] == 1)
    (job,) = listed(second)
    gate.open()
    jobs(second, "fetch", job["id"], "-o", tmp_path / "out.onnx")
    samples.assert_optimized_weighty(tmp_path / "out.onnx")
    assert len(gate.entered()) == 1


@pytest.mark.parametrize("moves", [False, True])
def test_the_client_attaches_again_by_itself(start, attached, gate, tmp_path, moves):
    first, second = start(), start()
    back_at = second if moves else first
    with proxy_to(first.address) as proxy, attached(proxy.address) as client:
        gate.wait_for_job()
        wait_for(lambda: listed(second)[0]["progress"]["task"])  # the client has heard of it by now
        proxy.target = back_at.address
        proxy.cut()
        wait_for(lambda: any('CANCELLED",method="Optimize' in name for name in first.metrics()))
        gate.open()
        assert client.wait(30) == 0
    samples.assert_optimized_weighty(tmp_path / "out.onnx")
    assert (len(gate.entered()), len(listed(first))) == (1, 1)


def test_the_client_submits_a_lost_job_again(start, attached, gate, tmp_path):
    first, second = start(), start()
    with proxy_to(first.address) as proxy, attached(proxy.address) as client:
        gate.wait_for_job()
        proxy.target = second.address
        first.kill()
        gate.open()
        assert client.wait(30) == 0
    samples.assert_optimized_weighty(tmp_path / "out.onnx")
    assert [job["state"] for job in listed(second)] == ["SUCCEEDED", "LOST"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, "by id"])
def test_a_cancelled_job_ends_and_stays_ended(start, attached, gate, how):
    daemon = start()
    with attached(daemon.address) as client:
        worker = gate.wait_for_job()
        (job,) = listed(daemon)
        if how == "by id":
            assert "cancelled" in jobs(daemon, "cancel", job["id"]).stdout
            assert "the job was cancelled" in client.communicate(timeout=30)[1]
        else:
            client.send_signal(how)
        assert client.wait(30) != 0
    wait_for(lambda: not is_running(worker))
    assert [job["state"] for job in listed(daemon)] == ["CANCELLED"]


def test_from_python(start, gate, tmp_path):
    client = smelt.Client(start().address)
    model = onnx.parser.parse_model(samples.text_model(2))
    job = client.submit_compile(model, **gate.job()["options"])
    queued = client.submit_optimize(model)
    gate.wait_for_job()
    assert [each["id"] for each in client.jobs()] == [queued.id, job.id]
    assert queued.status()["progress"]["queue_position"] == 1
    with pytest.raises(TimeoutError):
        job.wait(0.05)
    assert next(job.watch())["state"] == "RUNNING"

    assert queued.cancel()["state"] == queued.wait()["state"] == "CANCELLED"
    assert [each["state"] for each in queued.watch()] == ["CANCELLED"]
    with pytest.raises(smelt.JobError, match="cancelled") as error:
        queued.fetch(tmp_path / "out.onnx")
    assert error.value.job_id == queued.id

    gate.open()
    compiled = client.job(job.id).fetch(tmp_path / "bundle")
    assert compiled.load().run({"x": [[0.0] * 4]})[0].tolist() == [[2.5] * 4]
    optimized = client.submit_optimize(model).fetch(tmp_path / "out.onnx")
    samples.assert_optimized_text(optimized.model.SerializeToString(), 2)
    job.delete()
    for call in (job.status, job.wait, lambda: list(job.watch())):
        with pytest.raises(smelt.JobError, match="has no job"):
            call()
