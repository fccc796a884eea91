import os

import pytest

from tests.isolation import Isolated
from tests.plugins.cuda.emulation import FLAGS, STAND_INS, Emulator


@pytest.fixture(scope="session", autouse=True)
def _needs_the_backend():
    if not os.environ.get("SMELT_CUDA"):
        pytest.skip("there is no CUDA toolkit; ./dev setup --cuda installs one")
    assert STAND_INS.exists(), "there is a CUDA toolkit, but the build left the backend out"


@pytest.fixture(scope="session")
def emulator():
    with Isolated(Emulator) as isolated:
        yield isolated


@pytest.fixture
def gpu(emulator):
    """An Emulator, which must hold nothing once its bundle is unloaded."""
    emulator.revive()
    yield emulator
    emulator.call("unload")
    assert emulator.call("count", "handles") == 0


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.fixture
def load_on_gpu(smelt, gpu, tmp_path):
    """Compiles a model to tmp_path/bundle, and returns what runs it."""

    def load(path, *flags, **settings):
        smelt("compile", path, "-o", tmp_path / "bundle", *FLAGS, *flags)
        gpu.call("load", tmp_path / "bundle", settings)
        return lambda feeds: gpu.call("run", feeds)

    return load
