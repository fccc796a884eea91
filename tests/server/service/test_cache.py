"""The result cache, and equal jobs in flight."""

import functools

import pytest

from tests import samples
from tests.api import Api, refusal, result_of
from tests.programs import run_smelt, wait_for
from tests.server.service import faulty


def test_the_key_covers_what_decides_the_result_and_nothing_else(daemon):
    api = Api(daemon.address)
    job = {"model": {"text": samples.text_model(101)}}
    first = api.optimize(**job)
    assert not first.cached

    resolved = api.call("Resolve").options
    for same in ({}, {"options": {"level": "O2"}}, {"options": {"pipeline": resolved.pipeline}}):
        again = api.optimize(**job, **same)
        assert again.cached
        assert again.files == first.files

    for other in (
        {"model": {"text": samples.text_model(102)}},
        {"options": {"level": "O1"}},
        {"options": {"dims": {"batch": 2}}},
        {"output_name": "other.onnx"},
    ):
        assert not api.optimize(**{**job, **other}).cached

    fresh = api.optimize(**job, no_cache=True)
    assert not fresh.cached
    assert fresh.files == first.files


def test_external_data_is_part_of_the_key(smelt, tmp_path):
    for seed in (1, 2):
        model = samples.save_weighty(tmp_path / f"{seed}" / "m.onnx", seed=seed, location="w")
        smelt("optimize", model, "-o", tmp_path / "out.onnx")
        samples.assert_optimized_weighty(tmp_path / "out.onnx", seed=seed)
    assert (tmp_path / "1" / "m.onnx").read_bytes() == (tmp_path / "2" / "m.onnx").read_bytes()


def test_equal_jobs_run_once_and_survive_the_first_caller(start_faulty, gate):
    daemon = start_faulty()
    api = Api(daemon.address)
    calls = [api.call("Optimize", **gate.job())]
    gate.wait_for_job()
    calls += [api.call("Optimize", **gate.job()) for _ in range(2)]
    assert len({next(call).job_id for call in calls}) == 3
    calls.pop(0).cancel()
    wait_for(lambda: daemon.events("job"))

    gate.open()
    for call in calls:
        samples.assert_optimized_text(result_of(call).files[0].data)
    assert len(gate.entered()) == 1
    assert daemon.metrics()['smelt_cache_lookups_total{result="joined"}'] == 2


def test_a_failure_is_not_cached(start_faulty):
    daemon = start_faulty()
    for _ in range(2):
        assert refusal(Api(daemon.address).optimize, **faulty.job("throw"))[0] == "INTERNAL"
    assert daemon.metrics()['smelt_pass_runs_total{outcome="FAILED",pass="misbehave"}'] == 2


def test_a_file_is_sent_once_and_a_result_outlives_the_daemon(start_daemon, tmp_path):
    model, out = samples.save_weighty(tmp_path / "m.onnx"), tmp_path / "out.onnx"
    first = start_daemon()
    first.smelt("optimize", model, "-o", out)
    first.smelt("optimize", model, "-o", out, "-O1")
    assert first.metrics()['smelt_transfer_bytes_total{direction="upload"}'] == model.stat().st_size
    first.kill()

    out.unlink()
    assert (
        "(cached)"
        in start_daemon("--store", first.store).smelt("optimize", model, "-o", out).stdout
    )
    samples.assert_optimized_weighty(out)


@pytest.mark.parametrize("private", [False, True])
@pytest.mark.parametrize("damage", ["missing blob", "flipped blob", "flipped result"])
def test_a_damaged_result_is_made_again(start_daemon, tmp_path, damage, private):
    store = tmp_path / "store"
    if private:
        smelt = functools.partial(run_smelt, env={"SMELTD_STORE": str(store)})
    else:
        smelt = start_daemon("--store", store).smelt
    model, out = samples.save_weighty(tmp_path / "m.onnx"), tmp_path / "out.onnx"
    smelt("optimize", model, "-o", out)
    if damage == "flipped result":
        (stored,) = store.glob("v1/owners/*/results/*")
    else:
        blobs = store.glob("v1/owners/*/blobs/*")
        (stored,) = (blob for blob in blobs if blob.read_bytes() == out.read_bytes())
    content = bytearray(stored.read_bytes())
    content[len(content) // 2] ^= 1
    stored.unlink()
    if damage != "missing blob":
        stored.write_bytes(content)

    out.unlink()
    assert "(cached)" not in smelt("optimize", model, "-o", out).stdout
    samples.assert_optimized_weighty(out)


@pytest.mark.parametrize("location", [None, "w"])
def test_a_damaged_upload_is_asked_for_again(start_daemon, tmp_path, location):
    daemon = start_daemon()
    model = samples.save_weighty(tmp_path / "in" / "m.onnx", location=location)
    data = model.with_name(location or model.name).read_bytes()
    (stored,) = daemon.store.glob(f"v1/owners/*/blobs/{Api(daemon.address).upload(data)['sha256']}")
    with stored.open("r+b") as file:
        file.seek(len(data) // 2)
        file.write(bytes(64))

    for _ in range(2):
        daemon.smelt("optimize", model, "-o", tmp_path / "out.onnx")
        samples.assert_optimized_weighty(tmp_path / "out.onnx")
    jobs = [(job["code"], job["cache"]) for job in daemon.events("job")]
    assert jobs == [("NOT_FOUND", "miss"), ("OK", "miss"), ("OK", "hit")]
    assert stored.read_bytes() == data
