"""`--measure`: what it reports, and that it runs alone and anew."""

import json
import platform

import pytest
import smelt

from tests import samples
from tests.api import Api, state_of
from tests.programs import is_running, read_proc, run_smelt, wait_for
from tests.server.service import faulty

NATIVE, FOREIGN = ["cpu:x86-64-v2", "cpu:aarch64"][:: 1 if platform.machine() == "x86_64" else -1]
MEASURED = {"model": {"text": samples.text_model()}, "target": NATIVE}
MEASURED["measure"] = {"dims": {"batch": 100_000}}


def is_stopped(pid):
    return read_proc(f"/proc/{pid}/stat").rpartition(") ")[2].startswith("T")


def test_the_figures_follow_the_sizes(daemon, tmp_path):
    model, client = samples.save_weighty(tmp_path / "m.onnx", 8), smelt.Client(daemon.address)
    few, many = (
        client.compile(model, tmp_path / "b", measure_threads=1, **sizes).report["measurement"]
        for sizes in ({"measure_dims": {"batch": 2}}, {"measure_shapes": {"x": [32, 4]}})
    )
    assert (few["shapes"], many["shapes"]) == ({"x": {"sizes": [2, 4]}}, {"x": {"sizes": [32, 4]}})
    for rows, each in ((2, few), (32, many)):
        assert 0 < each["fastest_seconds"] <= each["median_seconds"] <= each["p90_seconds"]
        weights_and_output = (8 + 2 * rows) << 20
        assert 0.9 < each["peak_memory_bytes"] / weights_and_output < 2.2
        assert (each["threads"], each["not_measured"], each["runs"] >= 5) == (1, "", True)
        assert each["slowest_steps"][0]["kind"] == "matmul"
        assert sum(step["share"] for step in each["slowest_steps"]) == pytest.approx(1)
    if platform.machine() == "x86_64":
        assert f": {few['hardware'].partition(' (family')[0]}\n" in read_proc("/proc/cpuinfo")


def test_a_cached_bundle_is_measured_anew(start_daemon, tmp_path):
    daemon = start_daemon()
    words = ("compile", samples.save_text(tmp_path / "m.onnxtxt"), "-o", tmp_path / "b")
    daemon.smelt(*words, "--measure")
    assert "measurement" not in json.loads(daemon.smelt(*words, "--json").stdout)
    text = daemon.smelt(*words, "--measure", "--report", tmp_path / "r.json").stdout
    assert all(word in text for word in ("(cached)", "measured on", "latency", "slowest steps"))
    assert daemon.metrics()['smelt_measurements_total{result="measured"}'] == 2


def test_a_bundle_that_the_server_cannot_run_still_comes(tmp_path):
    model = samples.save_text(tmp_path / "m.onnxtxt")
    done = run_smelt("compile", model, "-o", tmp_path / "b", "--target", FOREIGN, "--measure")
    assert f"compiled for {FOREIGN}" in done.stderr.partition("was not measured")[2]
    assert "scratch" not in done.stderr
    assert "latency" not in done.stdout
    assert (tmp_path / "b" / "manifest.json").exists()


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--measure-dim=rows=2", 'no dimension "rows"; it has batch'),
        ("--measure-shape=z=2", 'no input "z"; it has x'),
        ("--measure-shape=x=2,5", "x"),
        ("--measure-threads=5000", "more than the server's"),
    ],
)
def test_wrong_sizes_are_named(daemon, tmp_path, flag, cause):
    model = samples.save_text(tmp_path / "m.onnxtxt")
    done = daemon.smelt("compile", model, "-o", tmp_path / "b", flag, status=1)
    assert cause in done.stderr.partition("cannot measure it: ")[2]


def test_other_jobs_pause_and_that_does_not_count_against_them(start_faulty, gate):
    api = Api(start_faulty("--max-job-seconds", 3).address)
    api.call("WaitJob", id=api.call("SubmitJob", compile={**MEASURED, "measure": None}).id)
    other, worker = api.submit(**gate.job()), gate.wait_for_job()
    measuring = api.call("SubmitJob", compile=MEASURED).id
    wait_for(lambda: is_stopped(worker))
    assert api.call("WaitJob", id=measuring).result.measurement.runs > 0
    assert not is_stopped(worker)
    ended = api.call("WaitJob", id=other)
    assert (state_of(ended), ended.error.code) == ("FAILED", 4)
    assert (ended.end_time.ToDatetime() - ended.create_time.ToDatetime()).total_seconds() > 4


def test_a_paused_worker_does_not_outlive_the_daemon(start_faulty, gate):
    daemon = start_faulty()
    api = Api(daemon.address)
    api.submit(**gate.job())
    worker = gate.wait_for_job()
    api.call("SubmitJob", compile=MEASURED)
    wait_for(lambda: is_stopped(worker))
    daemon.kill()
    wait_for(lambda: not is_running(worker))


def test_a_measurement_past_its_limit_lets_the_others_go_on(start_faulty):
    api = Api(start_faulty("--max-measure-seconds", 1).address)
    job = api.call("WaitJob", id=api.call("SubmitJob", compile=MEASURED).id)
    assert "limit of 1 s a measurement" in job.result.measurement.not_measured
    assert job.result.files
    samples.assert_optimized_text(api.optimize(**faulty.job()).files[0].data)
