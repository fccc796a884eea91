"""Fixtures that run the real programs. Every server listens on loopback, on a port that is free."""

import contextlib
import os

import pytest

from tests.programs import Daemon

pytest_plugins = ["tests.conformance.fixtures"]


def pytest_addoption(parser):
    parser.addoption(
        "--all-node-tests", action="store_true", help="run all of ONNX's node tests, not a sample"
    )


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """Keeps the user's settings out of the tests, and the tests out of the user's store."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("SMELTD_", "SMELT_SERVER", "SMELT_TOKEN", "SMELT_TLS")):
                patch.delenv(name)
        patch.setenv("SMELTD_STORE", str(tmp_path_factory.mktemp("private-store")))
        patch.setenv("no_grpc_proxy", "127.0.0.1,localhost")
        yield


@pytest.fixture(scope="session")
def daemon(tmp_path_factory):
    """One daemon with the bundled plugins, for all the tests that leave it in good order."""
    with Daemon(tmp_path_factory.mktemp("daemon"), "--workers", 2) as running:
        yield running


@pytest.fixture(scope="session")
def smelt(daemon):
    """Runs the CLI against the shared daemon: smelt("optimize", model, "-o", out, status=0)."""
    return daemon.smelt


@pytest.fixture
def start_daemon(tmp_path_factory):
    """Starts daemons that last for one test: start_daemon("--plugin-dir", folder)."""
    with contextlib.ExitStack() as stack:

        def start(*flags, **options):
            return stack.enter_context(Daemon(tmp_path_factory.mktemp("daemon"), *flags, **options))

        yield start
