"""Past a limit comes a refusal with the right status; below it, service."""

import onnx

from tests import samples
from tests.api import CHUNK, Api, blob_of, refusal, result_of
from tests.programs import wait_for

HEADER = '<ir_version: 10, opset_import: ["" : 18]>\n'


def chain(nodes):
    body = "".join(f"v{i + 1} = Sin(v{i})\n" for i in range(nodes))
    return {"text": f"{HEADER}g (float[2] v0) => (float[2] v{nodes}) {{ {body} }}"}


def nested(depth):
    def body(level):
        if level == depth:
            return f"y{level} = Sin(x)"
        then = f"t () => (float[2] y{level + 1}) {{ {body(level + 1)} }}"
        other = f"e () => (float[2] e{level}) {{ e{level} = Cos(x) }}"
        return f"y{level} = If <then_branch = {then}, else_branch = {other}> (c)"

    return {"text": f"{HEADER}g (bool c, float[2] x) => (float[2] y0) {{ {body(0)} }}"}


def test_limits_on_a_model(start_daemon):
    flags = ["--max-nodes", 20, "--max-nesting", 2, "--max-model-bytes", "10kB"]
    api = Api(start_daemon(*flags).address)
    limits = api.call("Describe").limits
    assert (limits.nodes, limits.nesting, limits.model_bytes) == (20, 2, 10_000)

    for within, past in ((chain(20), chain(21)), (nested(2), nested(3))):
        assert api.optimize(model=within).files
        assert refusal(api.optimize, model=past)[0] == "RESOURCE_EXHAUSTED"

    blob = api.upload(bytes(10_000))
    assert refusal(api.upload, b"", blob_of(bytes(10_001)))[0] == "RESOURCE_EXHAUSTED"
    together = {**chain(1), "external_data": {"w": blob}}
    assert refusal(api.optimize, model=together)[0] == "RESOURCE_EXHAUSTED"
    assert refusal(api.optimize, model={"data": bytes(5 * CHUNK)})[0] == "RESOURCE_EXHAUSTED"


def test_a_huge_declared_tensor_costs_no_memory(start_daemon):
    api = Api(start_daemon("--worker-memory", "256MiB").address)
    text = f"""{HEADER}g (float x) => (float[100000, 100000] y) <int64[2] s = {{100000, 100000}}> {{
      ones = ConstantOfShape <value = float[1] {{1}}> (s)
      e = Exp(ones)
      y = Add(e, x)
    }}"""
    assert len(api.optimize(model={"text": text}).files[0].data) < 1000


def test_a_full_queue_refuses_at_once(start_faulty, gate):
    daemon = start_faulty("--workers", 1, "--max-queue-length", 1)
    api = Api(daemon.address)
    running = api.call("Optimize", **gate.job(1))
    gate.wait_for_job()
    waiting = api.call("Optimize", **gate.job(2))
    assert next(waiting).progress.step == "queued"
    code, message = refusal(api.optimize, **gate.job(3))
    assert code == "RESOURCE_EXHAUSTED"
    assert "queue" in message

    waiting.cancel()
    wait_for(lambda: daemon.metrics()["smelt_jobs_queued"] == 0)
    admitted = api.call("Optimize", **gate.job(3))
    next(admitted)
    gate.open()
    samples.assert_optimized_text(result_of(running).files[0].data, 1)
    samples.assert_optimized_text(result_of(admitted).files[0].data, 3)
    assert len(gate.entered()) == 2


def test_malformed_requests(daemon):
    api = Api(daemon.address)
    assert refusal(api.optimize) == ("INVALID_ARGUMENT", "the request has no model")
    assert refusal(api.optimize, model={"blob": blob_of(b"never sent")})[0] == "NOT_FOUND"
    assert refusal(result_of, api.call("Compile", model=chain(1)))[0] == "INVALID_ARGUMENT"
    for name in ("../m.onnx", "a/b.onnx", "..", ".", "m" * 300):
        assert refusal(api.optimize, model=chain(1), output_name=name)[0] == "INVALID_ARGUMENT"


def test_a_location_is_a_key_and_never_a_path(daemon, tmp_path):
    api = Api(daemon.address)
    path = samples.save_weighty(tmp_path / "m.onnx", location="w")
    model = onnx.load(path, load_external_data=False)
    location = model.graph.initializer[0].external_data[0].value = str(tmp_path / "w")
    request = {"data": model.SerializeToString()}
    assert refusal(api.optimize, model=request)[0] == "INVALID_ARGUMENT"

    other = samples.weights(1, seed=9).tobytes()
    result = api.optimize(model={**request, "external_data": {location: api.upload(other)}})
    assert {file.name: api.content(file) for file in result.files}["model.onnx.data"] == other
