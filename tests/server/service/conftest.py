import pytest

from tests.server.service import faulty


@pytest.fixture
def gate(tmp_path):
    return faulty.Gate(tmp_path / "gate")


@pytest.fixture
def start_faulty(start_daemon):
    """Starts a daemon with the faulty plugin, and two workers unless the flags say otherwise."""
    return lambda *flags: start_daemon("--plugin-dir", faulty.folder(), "--workers", 2, *flags)
