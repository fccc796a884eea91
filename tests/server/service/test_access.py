"""TLS, tokens, and what keeps identities apart."""

import os
import subprocess

import pytest

from tests import samples
from tests.api import Api, refusal, result_of
from tests.programs import run_program
from tests.server.service import faulty

TOKENS = {"alice": "secret-of-alice", "bob": "secret-of-bob"}


@pytest.fixture
def token_file(tmp_path):
    path = tmp_path / "tokens"
    lines = ["\ufeff# who may call", "", *(f"{name}\t{token} " for name, token in TOKENS.items())]
    path.write_text("\r\n".join(lines), encoding="utf-8")
    return path


def clients(daemon):
    return [Api(daemon.address, token) for token in TOKENS.values()]


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    """NAME.crt and NAME.key of an authority, a server, carol, and a carol whom no one signed."""
    folder = tmp_path_factory.mktemp("pki")
    signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    for name, subject, extra in (
        ("ca", "authority", []),
        ("server", "smeltd", [*signed, "-addext", "subjectAltName=IP:127.0.0.1"]),
        ("carol", "carol", signed),
        ("stranger", "carol", []),
    ):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"]
        files = ["-keyout", f"{name}.key", "-out", f"{name}.crt"]
        command = ["openssl", "req", "-x509", "-subj", f"/CN={subject}", *key, *files, *extra]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder


def certificate(pki, name):
    return ["--tls-cert", pki / f"{name}.crt", "--tls-key", pki / f"{name}.key"]


def test_tokens(start_daemon, token_file, tmp_path):
    daemon = start_daemon("--token-file", token_file, "--admin", "alice")
    alice, bob = clients(daemon)
    assert bob.call("Describe").identity == "bob"
    for token in (None, "secret-of-no-one"):
        stranger = Api(daemon.address, token)
        for method in ("Describe", "Resolve", "FindMissing", "Reload"):
            assert refusal(stranger.call, method)[0] == "UNAUTHENTICATED"
        assert refusal(stranger.optimize)[0] == "UNAUTHENTICATED"
        assert refusal(stranger.download, {})[0] == "UNAUTHENTICATED"
        assert refusal(stranger.upload, b"")[0] == "UNAUTHENTICATED"

    assert "knows you as bob" in daemon.smelt("describe", env={"SMELT_TOKEN": TOKENS["bob"]}).stdout
    (tmp_path / "mine").write_text(TOKENS["alice"] + "\n")
    assert "as alice" in daemon.smelt("describe", "--token-file", tmp_path / "mine").stdout

    assert refusal(bob.call, "Reload")[0] == "PERMISSION_DENIED"
    token_file.write_text("secret-without-a-name")
    assert "line 1" in refusal(alice.call, "Reload")[1]
    token_file.write_text(f"alice {TOKENS['alice']}")
    alice.call("Reload")
    assert refusal(bob.call, "Describe")[0] == "UNAUTHENTICATED"
    assert daemon.events("call_failed")
    assert "secret" not in daemon.log_file.read_text()


def test_a_digest_gets_no_one_else_the_model(start_daemon, token_file):
    alice, bob = clients(start_daemon("--token-file", token_file))
    data = samples.weighty_model().SerializeToString()
    blob = alice.upload(data)
    result = alice.optimize(model={"blob": blob})

    assert bob.missing(blob) == {blob["sha256"]: 0}
    assert refusal(bob.download, blob)[0] == "NOT_FOUND"
    assert refusal(bob.content, result.files[0])[0] == "NOT_FOUND"
    assert refusal(bob.optimize, model={"blob": blob})[0] == "NOT_FOUND"
    assert not bob.optimize(model={"blob": bob.upload(data)}).cached


def test_quotas(start_daemon, token_file):
    daemon = start_daemon("--token-file", token_file, "--max-bytes-per-identity", "1MB")
    alice, bob = clients(daemon)
    first = alice.upload(b"a" * 600_000)
    code, message = refusal(alice.upload, b"b" * 600_000)
    assert code == "RESOURCE_EXHAUSTED"
    assert "quota" in message
    bobs = bob.upload(b"b" * 600_000)

    for path in daemon.store.glob("v1/owners/*/blobs/*"):
        os.utime(path, (0, 0))
    alice.upload(b"b" * 600_000)
    assert alice.missing(first)
    assert not bob.missing(bobs)


def test_identities_take_turns_and_have_their_own_limit(start_faulty, token_file, gate, tmp_path):
    daemon = start_faulty("--token-file", token_file, "--workers", 1, "--max-jobs-per-identity", 3)
    alice, bob = clients(daemon)
    second_gate = faulty.Gate(tmp_path / "second")
    calls = []
    for api, job in (
        (alice, gate.job()),
        (alice, second_gate.job(1)),
        (alice, second_gate.job(2)),
        (bob, gate.job()),
    ):
        calls.append(api.call("Optimize", **job))
        next(calls[-1])
        gate.wait_for_job()
    assert refusal(alice.optimize, **faulty.job())[0] == "RESOURCE_EXHAUSTED"

    gate.open()
    assert result_of(calls[-1]).files  # before alice's, which would never end
    assert len(gate.entered()) == 2  # and not shared with her equal job


def test_tls_with_a_token(start_daemon, pki, token_file):
    daemon = start_daemon(*certificate(pki, "server"), "--token-file", token_file)
    env = {"SMELT_TOKEN": TOKENS["bob"], "SMELT_RETRY_SECONDS": "0"}
    assert "as bob" in daemon.smelt("describe", "--tls-ca", pki / "ca.crt", env=env).stdout
    daemon.smelt("describe", env=env, status=1)
    daemon.smelt("describe", "--tls-ca", pki / "stranger.crt", env=env, status=1)


def test_mutual_tls(start_daemon, pki):
    daemon = start_daemon(*certificate(pki, "server"), "--tls-client-ca", pki / "ca.crt")
    describe = ["describe", "--tls-ca", pki / "ca.crt", "--retry-seconds", 0]
    assert "as carol" in daemon.smelt(*describe, *certificate(pki, "carol")).stdout
    daemon.smelt(*describe, status=1)
    daemon.smelt(*describe, *certificate(pki, "stranger"), status=1)
    run_program("smeltd", "--probe", "--metrics-listen", daemon.metrics_address)


def test_no_one_is_an_admin_by_default(daemon):
    assert refusal(Api(daemon.address).call, "Reload")[0] == "PERMISSION_DENIED"


def test_listening_beyond_loopback_needs_authentication_or_a_flag(tmp_path):
    """Were the guard to fail, the missing folder would stop the daemon before it listened."""
    flags = ["--listen", "0.0.0.0:0", "--plugin-dir", tmp_path / "missing"]
    done = run_program("smeltd", *flags, status=1)
    assert "--allow-anonymous" in done.stderr
    assert "missing" in run_program("smeltd", *flags, "--allow-anonymous", status=1).stderr
