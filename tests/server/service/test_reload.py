"""Reloading plugins and named pipelines."""

import os
import shutil
import signal

import pytest

from tests import samples
from tests.api import Api, refusal, result_of
from tests.programs import is_running, run_program, wait_for
from tests.server.service import faulty


@pytest.fixture
def plugins(tmp_path):
    return shutil.copytree(faulty.folder(1), tmp_path / "plugins")


def faulty_version(api):
    return next(p.version for p in api.call("Describe").catalog.plugins if p.name == "faulty")


def test_sighup_reloads_and_running_jobs_finish(start_daemon, plugins, gate):
    daemon = start_daemon("--plugin-dir", plugins, "--workers", 2)
    api = Api(daemon.address)
    api.optimize(**faulty.job())
    assert api.optimize(**faulty.job()).cached
    call = api.call("Optimize", **gate.job())
    gate.wait_for_job()
    old_workers = daemon.workers()

    shutil.copyfile(faulty.folder(2) / "libfaulty.so", plugins / "libfaulty.so")
    assert faulty_version(api) == "1"
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: daemon.events("reloaded"))
    assert faulty_version(api) == "2"
    assert not api.optimize(**faulty.job()).cached

    gate.open()
    samples.assert_optimized_text(result_of(call).files[0].data)
    wait_for(lambda: not any(map(is_running, old_workers)))


def test_the_old_plugins_serve_on_when_their_files_are_ruined(start_daemon, plugins):
    daemon = start_daemon("--plugin-dir", plugins, "--admin", "anonymous")
    api = Api(daemon.address)
    (plugins / "libfaulty.so").write_text("no library")
    assert str(plugins / "libfaulty.so") in daemon.smelt("reload", status=1).stderr
    assert daemon.metrics()['smelt_reloads_total{result="failed"}'] == 1

    for worker in daemon.workers():
        os.kill(worker, signal.SIGKILL)
    assert "out of ideas" in refusal(api.optimize, **faulty.job("throw"))[1]
    samples.assert_optimized_text(api.optimize(**faulty.job()).files[0].data)


def test_named_pipelines_reload(start_daemon, tmp_path):
    daemon = start_daemon("--pipeline-dir", tmp_path, "--admin", "anonymous")
    api = Api(daemon.address)
    job = {"model": {"text": samples.text_model()}, "options": {"pipeline_name": "idle"}}
    assert refusal(api.optimize, **job)[0] == "INVALID_ARGUMENT"

    (tmp_path / "idle.txtpb").write_text('stages { name: "nothing" }')
    daemon.smelt("reload")
    assert api.optimize(**job).report.after.nodes == 2

    (tmp_path / "idle.txtpb").write_text('stages { name: "s" passes { name: "no-such-pass" } }')
    code, message = refusal(api.call, "Reload")
    assert code == "FAILED_PRECONDITION"
    assert "idle.txtpb" in message
    assert "no-such-pass" in message
    assert api.optimize(**job, no_cache=True).report.after.nodes == 2


def test_a_bad_plugin_keeps_the_daemon_from_starting(plugins):
    (plugins / "libfaulty.so").write_text("no library")
    done = run_program("smeltd", "--listen", "127.0.0.1:0", "--plugin-dir", plugins, status=1)
    assert str(plugins / "libfaulty.so") in done.stderr
