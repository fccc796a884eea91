"""Replicas that share a MinIO server, which each test starts on loopback."""

import asyncio
import contextlib
import json
import random
import ssl
import subprocess
import sys
import threading
import time

import pytest

from tests import programs, samples
from tests.api import CHUNK, Api, blob_of, refusal, state_of
from tests.aws import PASSWORD, USER, certificate, use_only_test_credentials
from tests.programs import ROOT, run_program, run_smelt, running_smelt
from tests.relay import proxy_to
from tests.server.service import faulty


class Bucket:
    def __init__(self, start_server, folder):
        env = {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": PASSWORD}
        env |= {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}
        words = [
            "minio",
            "server",
            "--address",
            "{}",
            "--certs-dir",
            folder / "certs",
            folder / "s3",
        ]
        self.address, self.process = start_server(words, "/minio/health/cluster", env)
        self.request("PUT", "")

    def request(self, method, key, data=b""):
        signed = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{USER}:{PASSWORD}"]
        body = ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "--data-binary", "@-"]
        url = f"http://{self.address}/models/{key}"
        command = ["curl", "-sSf", "--noproxy", "*", "-X", method, *signed, *body, url]
        return subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True).stdout

    def flags(self, url="s3://models/team"):
        return ["--store", url, "--s3-endpoint", f"http://{self.address}", "--s3-path-style"]


def key_of(blob):
    return f"team/v1/owners/{blob_of(b'anonymous')['sha256'][:32]}/blobs/{blob['sha256']}"


@pytest.fixture(autouse=True)
def _only_test_credentials(monkeypatch):
    use_only_test_credentials(monkeypatch)


@pytest.fixture
def bucket(start_server, tmp_path):
    return Bucket(start_server, tmp_path)


@pytest.fixture
def replica(bucket, start_daemon, tmp_path_factory):
    """Starts a daemon with an empty folder of its own."""

    def start(*flags):
        own = ["--cache-dir", tmp_path_factory.mktemp("cache"), "--workers", 1]
        return start_daemon(*bucket.flags(), *own, *flags)

    return start


@pytest.mark.parametrize("checksums", ["supported", "required"])
def test_each_call_of_a_job_goes_to_another_replica(replica, bucket, checksums):
    def once(method, *args, **fields):
        with replica("--s3-checksums", checksums) as daemon:  # killed right after its answer
            return method(Api(daemon.address), *args, **fields)

    data = samples.weighty_model(megabytes=17).SerializeToString()  # three parts
    blob = blob_of(data)
    assert once(Api.missing, blob) == {blob["sha256"]: 0}
    once(Api.upload, data)
    assert bucket.request("GET", key_of(blob)) == data
    assert once(Api.missing, blob) == {}
    result = once(Api.optimize, model={"blob": blob})
    assert not result.cached
    samples.assert_optimized_weighty(once(Api.content, result.files[0]), megabytes=17)
    assert once(Api.optimize, model={"blob": blob}).cached
    assert once(Api.download, once(Api.upload, b"")) == b""


def test_a_damaged_or_expired_object_is_sent_again(replica, bucket, tmp_path):
    model, out = samples.save_weighty(tmp_path / "m.onnx"), tmp_path / "out.onnx"
    first = Api(replica().address)
    blob = first.upload(model.read_bytes())
    bucket.request("PUT", key_of(blob), bytes(blob["size"]))
    second = replica()
    second.smelt("optimize", model, "-o", out)
    samples.assert_optimized_weighty(out)
    assert [entry["code"] for entry in second.events("job")] == ["NOT_FOUND", "OK"]

    bucket.request("DELETE", key_of(blob))
    assert first.missing(blob)  # although it has a copy


def test_a_job_of_a_minute_survives_its_client_and_is_fetched_from_another_replica(
    replica, tmp_path
):
    first, second = replica("--plugin-dir", faulty.folder()), replica()
    model, out = samples.save_weighty(tmp_path / "m.onnx"), tmp_path / "out.onnx"
    gate = faulty.Gate(tmp_path / "gate")
    with running_smelt("optimize", model, "-o", out, *gate.flags, "--server", first.address):
        gate.wait_for_job()
        time.sleep(6)
    time.sleep(54)
    (job,) = json.loads(run_smelt("jobs", "--json", "--server", second.address).stdout)["jobs"]
    assert (job["state"], job["progress"]["step"]) == ("RUNNING", "prepare.misbehave")
    gate.open()
    run_smelt("jobs", "fetch", job["id"], "-o", out, "--server", second.address)
    samples.assert_optimized_weighty(out)
    assert len(gate.entered()) == 1


def test_another_replica_cancels_a_job_and_finds_one_lost(replica, tmp_path):
    first = replica("--plugin-dir", faulty.folder())
    own, other = Api(first.address), Api(replica("--admin", "anonymous").address)
    gate = faulty.Gate(tmp_path / "gate")
    cancelled, lost = (own.submit(**gate.job(number)) for number in range(2))
    other.call("CancelJob", id=cancelled)
    assert state_of(other.call("WaitJob", id=cancelled)) == "CANCELLED"
    first.kill()
    assert state_of(other.call("WaitJob", id=lost)) == "LOST"
    assert [job.id for job in other.call("ListJobs").jobs] == [lost, cancelled]


def test_a_replica_copies_chunks_from_a_blob_that_another_received(replica, tmp_path):
    model = samples.weighty_model(16)
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    replica().smelt("inspect", tmp_path / "m.onnx")
    model.doc_string = "changed"
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    with proxy_to(replica().address) as proxy:
        run_smelt(
            "optimize", tmp_path / "m.onnx", "-o", tmp_path / "o.onnx", "--server", proxy.address
        )
    assert proxy.bytes < 2 << 20
    samples.assert_optimized_weighty(tmp_path / "o.onnx", 16)


def test_nothing_is_acknowledged_while_the_bucket_is_down(replica, bucket):
    api = Api(replica().address)
    bucket.process.kill()
    bucket.process.wait()
    data = random.Random(0).randbytes(CHUNK)
    assert refusal(api.upload, data)[0] == "UNAVAILABLE"
    assert refusal(api.download, blob_of(data))[0] == "UNAVAILABLE"
    assert refusal(api.optimize, model={"text": samples.text_model()})[0] == "UNAVAILABLE"


def test_a_wrong_bucket_or_password_stops_the_start(bucket, tmp_path):
    own = ["--listen", "127.0.0.1:0", "--cache-dir", tmp_path / "cache"]
    assert "HTTP 404" in run_program("smeltd", *own, *bucket.flags("s3://none"), status=1).stderr
    env = {"AWS_SECRET_ACCESS_KEY": "not-the-password"}
    assert "HTTP 403" in run_program("smeltd", *own, *bucket.flags(), env=env, status=1).stderr


@contextlib.contextmanager
def behind_tls(address, authority, key):
    """Passes connections on to `address`, and gives the port that takes them."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(authority, key)

    async def copy(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(CHUNK):
                writer.write(data)

    async def serve(reader, writer):
        inner = await asyncio.open_connection(*address.split(":"))
        await asyncio.gather(copy(reader, inner[1]), copy(inner[0], writer))

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(serve, "127.0.0.1", 0, ssl=context))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    yield server.sockets[0].getsockname()[1]
    loop.call_soon_threadsafe(server.close)


def test_an_installation_trusts_the_system_without_the_toolchain(bucket, tmp_path, monkeypatch):
    prefix, (authority, key) = tmp_path / "prefix", certificate(tmp_path / "authority")
    subprocess.run([sys.executable, ROOT / "tools/distribute.py", "install", prefix], check=True)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/smelt").symlink_to(prefix / "bin/smelt")
    (tmp_path / "bin/smeltd").write_text(f"""#!/bin/sh
    exec unshare -rm sh -ec '
      mount -t tmpfs none "$SMELT_TOOLCHAIN"
      mount -t tmpfs none /etc/ssl/certs
      cp {authority} /etc/ssl/certs/ca-certificates.crt
      exec {prefix}/bin/smeltd "$@"' smeltd "$@"
    """)
    (tmp_path / "bin/smeltd").chmod(0o755)
    monkeypatch.setattr(programs, "BIN", tmp_path / "bin")

    model = samples.save_weighty(tmp_path / "m.onnx")
    with behind_tls(bucket.address, authority, key) as port:
        flags = [*bucket.flags(), "--s3-endpoint", f"https://127.0.0.1:{port}"]
        flags += ["--cache-dir", tmp_path / "cache"]
        with programs.Daemon(tmp_path, *flags, program=programs.BIN / "smeltd") as daemon:
            daemon.smelt("compile", model, "-o", tmp_path / "bundle", "--verify")
    assert bucket.request("GET", key_of(blob_of(model.read_bytes()))) == model.read_bytes()
