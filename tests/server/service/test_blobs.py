"""The blob service and the store behind it."""

import os
import random
import resource
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import samples
from tests.api import CHUNK, Api, blob_of, refusal
from tests.programs import run_smelt, wait_for


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def stored(daemon, blob):
    return next(daemon.store.glob(f"v1/owners/*/blobs/{blob['sha256']}"), None)


def backdate(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


@pytest.mark.parametrize("size", [0, 1, CHUNK, 4 * CHUNK, 9 * CHUNK + 5])
def test_round_trip(daemon, size):
    api, data = Api(daemon.address), noise(size, seed=size)
    blob = blob_of(data)
    assert refusal(api.download, blob)[0] == "NOT_FOUND"
    api.upload(data)
    assert api.missing(blob) == {}
    assert api.download(blob) == data
    assert api.download(blob, offset=size // 2) == data[size // 2 :]
    assert refusal(api.download, blob, offset=size + 1)[0] == "OUT_OF_RANGE"
    assert api.missing({**blob, "size": size + 1}) == {blob["sha256"]: 0}
    assert api.missing(blob) == {}


def test_wrong_uploads_are_refused(daemon, tmp_path):
    api, data = Api(daemon.address), noise(100, seed=1)
    blob = blob_of(data)
    assert refusal(api.upload, data[::-1], blob)[0] == "INVALID_ARGUMENT"
    assert refusal(api.upload, data + b"!", blob)[0] == "INVALID_ARGUMENT"
    assert refusal(api.upload, data[50:], blob, offset=50)[0] == "ABORTED"
    for digest in ("", "../" * 21 + "a", blob["sha256"].upper()):
        assert refusal(api.upload, data, {**blob, "sha256": digest})[0] == "INVALID_ARGUMENT"

    local = tmp_path / "data"
    local.write_bytes(data)
    assert refusal(api.upload, b"", blob, local_path=bytes(local))[0] == "PERMISSION_DENIED"
    assert api.missing(blob) == {blob["sha256"]: 0}
    api.upload(data)
    assert refusal(api.download, blob, local_path=bytes(tmp_path / "b"))[0] == "PERMISSION_DENIED"


def test_equal_uploads_at_once(daemon):
    api, data = Api(daemon.address), noise(3 * CHUNK, seed=2)
    with ThreadPoolExecutor(8) as pool:
        blobs = list(pool.map(api.upload, [data] * 8))
    assert api.download(blobs[0]) == data


def test_an_upload_cut_by_kill_9_is_not_served_and_resumes(start_daemon):
    first, data = start_daemon(), noise(3 * CHUNK)
    blob, killed = blob_of(data), threading.Event()

    def half():
        yield {"blob": blob, "data": data[:CHUNK]}
        killed.wait(30)

    api = Api(first.address)
    upload = api.methods["Upload"].future(half())
    wait_for(lambda: [p for p in first.store.glob("v1/*/*/uploads/*") if p.stat().st_size == CHUNK])
    first.kill()
    killed.set()
    assert upload.exception()

    api = Api(start_daemon("--store", first.store).address)
    assert len(list((first.store / "v1" / "scratch").iterdir())) == 1
    assert refusal(api.download, blob)[0] == "NOT_FOUND"
    assert api.missing(blob) == {blob["sha256"]: CHUNK}
    api.upload(data[CHUNK:], blob, offset=CHUNK)
    assert api.download(blob) == data


def test_a_blob_from_before_the_last_boot_is_hashed_again(start_daemon):
    daemon = start_daemon()
    api = Api(daemon.address)
    good, bad = api.upload(noise(100, seed=1)), api.upload(noise(100, seed=2))
    stored(daemon, bad).write_bytes(bytes(100))
    for blob in (good, bad):
        backdate(stored(daemon, blob), 60)
    assert api.missing(good, bad) == {bad["sha256"]: 0}


def test_a_write_that_fails_leaves_nothing(start_daemon):
    """A limit on the size of files stands in for a full disk."""
    daemon = start_daemon()
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (CHUNK, CHUNK))
    api, data = Api(daemon.address), noise(2 * CHUNK)
    assert refusal(api.upload, data)[0] == "RESOURCE_EXHAUSTED"
    assert not list(daemon.store.glob("v1/owners/*/*/*"))
    assert api.download(api.upload(b"small")) == b"small"


def test_eviction_takes_the_least_recently_used_and_spares_leases(start_daemon):
    daemon = start_daemon("--store-capacity", "1MB", "--lease-seconds", 100)
    api = Api(daemon.address)
    oldest, old, renewed = (api.upload(noise(250_000, seed)) for seed in range(3))
    for blob, age in ((oldest, 300), (old, 200), (renewed, 400)):
        backdate(stored(daemon, blob), age)
    assert api.missing(renewed) == {}

    new = api.upload(noise(300_000))
    wait_for(lambda: daemon.metrics()["smelt_store_evictions_total"] == 1)
    assert not stored(daemon, oldest)

    large = api.upload(noise(2_000_000))
    wait_for(lambda: daemon.metrics()["smelt_store_evictions_total"] == 2)
    assert set(api.missing(oldest, old, renewed, new, large)) == {oldest["sha256"], old["sha256"]}
    assert daemon.metrics()["smelt_store_bytes"] == pytest.approx(2_550_000, rel=0.01)


def test_a_private_daemon_needs_no_home(tmp_path):
    model, temporary = samples.save_weighty(tmp_path / "m.onnx"), tmp_path / "tmp"
    temporary.mkdir()
    for home in ("", str(model)):
        env = {"SMELTD_STORE": "", "XDG_CACHE_HOME": "", "HOME": home, "TMPDIR": str(temporary)}
        run_smelt("optimize", model, "-o", tmp_path / "out.onnx", env=env)
        samples.assert_optimized_weighty(tmp_path / "out.onnx")
        assert not list(temporary.iterdir())


def test_private_daemons_share_a_capped_store(tmp_path):
    store = tmp_path / "store"
    env = {
        "SMELTD_STORE": str(store),
        "SMELTD_STORE_CAPACITY": "2500kB",
        "SMELTD_LEASE_SECONDS": "0",
    }

    def optimize(number):
        model = samples.save_weighty(tmp_path / f"{number}.onnx", seed=number % 3)
        run_smelt("optimize", model, "-o", model, env=env)
        samples.assert_optimized_weighty(model, seed=number % 3)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(optimize, range(4)))
    run_smelt("describe", env=env)
    assert 0 < sum(path.stat().st_size for path in store.glob("v1/owners/*/*/*")) <= 2_500_000
    assert not list((store / "v1" / "scratch").iterdir())
