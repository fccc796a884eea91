"""Only what has changed travels, and whatever goes wrong with that, the result is right."""

import random

import numpy as np
import onnx
import pytest
import smelt
from onnx import numpy_helper

from tests import samples
from tests.api import Api, blob_of, refusal
from tests.programs import run_smelt
from tests.relay import proxy_to

SIDE = 1024
LAYERS = 4
BYTES = LAYERS * SIDE * SIDE * 4


def save_layers(path, tuned=None, external=False, doc=""):
    """Returns what it computes from ones. The layer `tuned` has another bias."""
    rng, weights, y = np.random.default_rng(0), [], np.ones((1, SIDE), np.float32)
    for i in range(LAYERS):
        w, b = rng.standard_normal((SIDE, SIDE), np.float32) / 32, np.full(SIDE, i == tuned, "f")
        weights += [numpy_helper.from_array(w, f"w{i}"), numpy_helper.from_array(b + i, f"b{i}")]
        y = np.tanh(y @ w + b + i)
    nodes = (f"g{i} = Gemm(x{i}, w{i}, b{i}) x{i + 1} = Tanh(g{i})" for i in range(LAYERS))
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 18]>
        layers (float[n, {SIDE}] x0) => (float[n, {SIDE}] x{LAYERS}) {{ {" ".join(nodes)} }}""")
    model.graph.initializer.extend(weights)
    model.doc_string = doc
    path.with_suffix(".data").unlink(missing_ok=True)
    onnx.save(model, path, save_as_external_data=external, location=f"{path.stem}.data")
    return y


def assert_computes(bundle, expected):
    (got,) = smelt.load(bundle).run({"x0": np.ones((1, SIDE), np.float32)})
    np.testing.assert_allclose(got, expected, atol=1e-4)


def moved(daemon, *words, **options):
    """The bytes on the wire, both ways."""
    with proxy_to(daemon.address) as proxy:
        run_smelt(*words, "--server", proxy.address, **options)
    return proxy.bytes


@pytest.mark.parametrize("external", [False, True])
def test_a_changed_bias_moves_little_even_if_all_else_shifts(start_daemon, tmp_path, external):
    daemon, model, bundle = start_daemon(), tmp_path / "m.onnx", tmp_path / "bundle"
    save_layers(model, external=external)
    assert moved(daemon, "compile", model, "-o", bundle) > 2 * BYTES
    expected = save_layers(model, tuned=2, external=external, doc="fine-tuned")
    assert moved(daemon, "compile", model, "-o", bundle) < 0.1 * BYTES
    assert_computes(bundle, expected)
    for direction in ("upload", "download"):
        spared = daemon.metrics()[f'smelt_transfer_spared_bytes_total{{direction="{direction}"}}']
        assert spared > 0.9 * BYTES


def test_an_optimized_model_takes_its_weights_from_the_input(start_daemon, tmp_path):
    model, out = samples.save_weighty(tmp_path / "m.onnx", 16), tmp_path / "out.onnx"
    assert moved(start_daemon(), "optimize", model, "-o", out) < 1.1 * (16 << 20)
    samples.assert_optimized_weighty(out, 16)


def test_no_identity_learns_of_anothers_chunks(start_daemon, tmp_path):
    (tmp_path / "tokens").write_text("ann a\nbob b\n")
    daemon, model = start_daemon("--token-file", tmp_path / "tokens"), tmp_path / "m.onnx"
    save_layers(model)
    daemon.smelt("inspect", model, env={"SMELT_TOKEN": "a"})
    theirs = blob_of(model.read_bytes())
    save_layers(model, tuned=1)
    assert moved(daemon, "inspect", model, env={"SMELT_TOKEN": "b"}) > BYTES
    assert moved(daemon, "inspect", model, env={"SMELT_TOKEN": "a"}) < 0.05 * BYTES

    start = model.read_bytes()[:8]
    upload = Api(daemon.address, "b").upload
    copy = {"blob": theirs, "size": 8}
    assert refusal(upload, b"", blob_of(start), copy=copy)[0] == "NOT_FOUND"


@pytest.mark.parametrize("fault", ["gone", "damaged", "short", "damaged list"])
def test_a_bad_source_on_the_server_costs_only_a_whole_upload(start_daemon, tmp_path, fault):
    daemon, model, bundle = start_daemon(), tmp_path / "m.onnx", tmp_path / "bundle"
    save_layers(model)
    daemon.smelt("inspect", model)
    (path,) = daemon.store.glob(f"v1/owners/*/{'chunks' if 'list' in fault else 'blobs'}/*")
    if fault == "gone":
        path.unlink()
    else:
        path.write_bytes(bytes(path.stat().st_size - (fault == "short")))
    expected = save_layers(model, tuned=0)
    daemon.smelt("compile", model, "-o", bundle)
    assert_computes(bundle, expected)


def test_chunked_transfers_resume(start_daemon, tmp_path):
    daemon, model, bundle = start_daemon(), tmp_path / "m.onnx", tmp_path / "bundle"
    save_layers(model)
    daemon.smelt("compile", model, "-o", bundle)
    changed = onnx.load(model)
    for tensor in changed.graph.initializer[::4]:  # half of the weights
        tensor.CopyFrom(numpy_helper.from_array(-numpy_helper.to_array(tensor), tensor.name))
    onnx.save(changed, model)
    with proxy_to(daemon.address, 3 << 20) as proxy:
        run_smelt("compile", model, "-o", bundle, "--server", proxy.address)
    assert proxy.cuts >= 4
    run_smelt("compile", model, "-o", tmp_path / "whole")
    for path in (tmp_path / "whole").iterdir():
        assert path.read_bytes() == (bundle / path.name).read_bytes()


def test_the_calls_as_the_proto_describes_them(start_daemon):
    api, rng = Api(start_daemon().address), random.Random(1)
    a, b, c, new = (rng.randbytes(size) for size in (100, 200, 300, 50))
    old = blob_of(a + b + c)
    assert not api.call("OfferChunks", blob=old, digests=[1, 2, 3], sizes=[100, 200, 300]).held
    api.upload(a + b + c)

    blob = blob_of(new + b + c)
    (part,) = api.call("OfferChunks", blob=blob, digests=[4, 2, 3], sizes=[50, 200, 300]).held
    source = part.source
    assert (part.offset, source.blob.sha256, source.offset, source.size) == (
        50,
        old["sha256"],
        100,
        500,
    )
    first = {"blob": blob, "data": new, "copy": {"blob": old, "offset": 100, "size": 500}}
    api.methods["Upload"](iter([first]))
    assert api.download(blob, held=[12345]) == new + b + c

    for copy in ({"offset": 599, "size": 2}, {"offset": -1, "size": 2}, {"size": -1}):
        status = refusal(api.upload, b"", blob_of(b"xy"), copy={"blob": old, **copy})
        assert status[0] == "INVALID_ARGUMENT"
    for wrong in ({"digests": [1]}, {"digests": [1], "sizes": [601]}):
        assert refusal(api.call, "OfferChunks", blob=old, **wrong)[0] == "INVALID_ARGUMENT"
    assert refusal(api.call, "OfferChunks", blob={"sha256": "../x"})[0] == "INVALID_ARGUMENT"
