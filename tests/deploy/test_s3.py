"""Replicas that share a MinIO server, which each test starts on loopback."""

import os
import random
import subprocess

import pytest

from tests import samples
from tests.api import CHUNK, Api, blob_of, refusal
from tests.programs import run_program

USER, PASSWORD = "smelt-test", "smelt-test-password"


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
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name, value in {
        "AWS_ACCESS_KEY_ID": USER,
        "AWS_SECRET_ACCESS_KEY": PASSWORD,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }.items():
        monkeypatch.setenv(name, value)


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
