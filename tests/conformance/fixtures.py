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
def executors():
    """The processes that have run bundles; a crash ends one, and the next test starts another."""
    started = []
    yield started
    for executor in started:
        executor.close()


@pytest.fixture
def compiled(smelt, executors, tmp_path):
    """Compiles a model's file to a function from feeds to outputs, with guard pages."""

    from tests.fuzz.judge import Executor  # needs the runtime, which most tests do not

    def compile_model(path):
        bundle = tmp_path / "bundle"
        smelt("compile", path, "-o", bundle)
        if not executors or not executors[-1].process.is_alive():
            executors.append(Isolated(Executor))
        return lambda feeds: executors[-1].call("compile", bundle, [feeds], timeout=60)[0]

    return compile_model
