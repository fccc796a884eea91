"""The two ways to run a model, for tests of operators."""

import pytest

from tests.conformance.evaluator import Evaluator
from tests.isolation import Isolated


@pytest.fixture(scope="session")
def evaluator(tmp_path_factory):
    instance = Evaluator(tmp_path_factory.mktemp("evaluator"))
    yield instance
    instance.close()


@pytest.fixture(scope="session")
def executor():
    """The process that runs bundles, whose code may crash."""
    from tests.fuzz.judge import Executor  # needs the runtime, which most tests do not

    with Isolated(Executor) as isolated:
        yield isolated


@pytest.fixture
def compiled(smelt, executor, tmp_path):
    """Compiles a model's file to a function from feeds to outputs, with guard pages."""

    def compile_model(path):
        bundle = tmp_path / "bundle"
        smelt("compile", path, "-o", bundle)
        executor.revive()
        return lambda feeds: executor.call("compile", bundle, [feeds], timeout=60)[0]

    return compile_model
