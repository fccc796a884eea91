import json

import onnx
import pytest

from tests.programs import ROOT, Daemon
from tests.text_models import TextModel

MODEL = """
sample (float[N,2] x) => (float[N,2] y) <float[2] a = {1, 2}, float[2] b = {3, 5}> {
  k = Add(a, b)
  same = Identity(x)
  bent = Tanh(same)
  [raise] raised = Exp(bent)
  y = Mul(raised, k)
}
"""


class Jobs:
    """Runs jobs on one model, in a folder of their own."""

    def __init__(self, daemon, folder):
        self.smelt = daemon.smelt
        self.folder = folder
        self.source = folder / "in.onnx"
        self.output = folder / "out"
        self.use(MODEL)

    def use(self, text):
        onnx.save(TextModel(text).proto, self.source)

    def pipeline(self, text):
        path = self.folder / "pipeline.txtpb"
        path.write_text(text)
        return f"--pipeline={path}"

    def report(self, *flags, command="optimize"):
        done = self.smelt(command, self.source, "-o", self.output, "--json", *flags)
        return json.loads(done.stdout)

    def passes(self, *flags, **options):
        return {each["full_name"]: each for each in self.report(*flags, **options)["passes"]}

    def result(self, *flags):
        self.report(*flags)
        return onnx.load(self.output, format="protobuf")

    def error(self, *flags, command="optimize"):
        output = self.folder / "never-written"
        done = self.smelt(command, self.source, "-o", output, *flags, status=1)
        assert not output.exists()
        return done.stderr


@pytest.fixture(scope="session")
def pipeline_daemon(tmp_path_factory):
    plugins = ROOT / "build" / "tests" / "plugins" / "pipeline"
    with Daemon(tmp_path_factory.mktemp("daemon"), "--plugin-dir", plugins) as daemon:
        yield daemon


@pytest.fixture
def jobs(pipeline_daemon, tmp_path):
    return Jobs(pipeline_daemon, tmp_path)
