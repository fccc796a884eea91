"""Which files the CLI reads and writes."""

import json
import os
import resource
import stat

import onnx
import pytest
from onnx import numpy_helper

from tests import samples
from tests.programs import run_smelt


def relocate(path, location):
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location
    path.write_bytes(model.SerializeToString())


@pytest.mark.parametrize("private", [False, True])
def test_external_data_comes_back_beside_the_result(smelt, tmp_path, private):
    (tmp_path / "in" / "sub").mkdir(parents=True)
    samples.save_weighty(tmp_path / "in" / "modèle 1.ONNX", location="sub/w é.bin")
    out = tmp_path / "new" / "folder" / "résultat 1.onnx"
    run = run_smelt if private else smelt
    run("optimize", "in/modèle 1.ONNX", "-o", out.relative_to(tmp_path), cwd=tmp_path)
    assert sorted(path.name for path in out.parent.iterdir()) == [out.name, f"{out.name}.data"]
    samples.assert_optimized_weighty(out)


def test_a_hub_cache_of_links(smelt, tmp_path):
    samples.save_weighty(tmp_path / "blobs" / "1a.onnx", location="w")
    (tmp_path / "blobs" / "w").rename(tmp_path / "blobs" / "2b")
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot" / "m.onnx").symlink_to("../blobs/1a.onnx")
    (tmp_path / "snapshot" / "w").symlink_to("../blobs/2b")
    smelt("optimize", tmp_path / "snapshot" / "m.onnx", "-o", tmp_path / "out.onnx")
    samples.assert_optimized_weighty(tmp_path / "out.onnx")


def test_files_outside_the_models_folder_stay_home(smelt, tmp_path):
    model = samples.save_weighty(tmp_path / "in" / "m.onnx", location="w")
    outside = (tmp_path / "in" / "w").rename(tmp_path / "in-law")
    (tmp_path / "in" / "link").symlink_to(outside)
    for location, cause in (
        ("../in-law", "relative"),
        (str(outside), "relative"),
        ("link", "outside"),
    ):
        relocate(model, location)
        assert cause in smelt("optimize", model, "-o", tmp_path / "out.onnx", status=1).stderr


def test_external_data_in_a_subgraphs_attribute(smelt, tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 18]>
    g (bool c, float[4, ?] x) => (float[4, ?] y) {
      y = If (c) <
        then_branch = t () => (float[4, ?] a) { w = Constant <value = float {0}> () a = Add(w, x) },
        else_branch = e () => (float[4, ?] b) { b = Neg(x) }>
    }""")
    constant = model.graph.node[0].attribute[0].g.node[0].attribute[0].t
    constant.CopyFrom(numpy_helper.from_array(samples.weights(1)))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, convert_attribute=True)
    assert (tmp_path / "m.onnx").stat().st_size < 1000
    smelt("optimize", tmp_path / "m.onnx", "-o", tmp_path / "out.onnx")
    assert samples.weights(1).tobytes() in (tmp_path / "out.onnx.data").read_bytes()


def test_a_text_model_as_windows_saves_it_with_external_data(smelt, tmp_path):
    (tmp_path / "w.bin").write_bytes(samples.weights(1).tobytes())
    text = """\ufeff# ["location": "in a comment"]
    <ir_version: 10, opset_import: ["" : 18], metadata_props: ["location": "Paris"]>
    g (float[n, 4] x) => (float[n, 65536] y) <float[4, 65536] w = ["location": "w.bin"]> {
      y = MatMul(x, w)
    }"""
    (tmp_path / "M.ONNXTXT").write_text(text, encoding="utf-8", newline="\r\n")
    smelt("optimize", tmp_path / "M.ONNXTXT", "-o", tmp_path / "out.onnx")
    samples.assert_optimized_weighty(tmp_path / "out.onnx")


def test_a_model_may_be_replaced_but_not_robbed_of_its_weights(smelt, tmp_path):
    model = samples.save_weighty(tmp_path / "m.onnx", location="out.onnx.data")
    assert "weights" in smelt("optimize", model, "-o", tmp_path / "out.onnx", status=1).stderr
    for _ in range(2):
        smelt("optimize", model, "-o", model)
        samples.assert_optimized_weighty(model)


def test_only_a_regular_file_is_replaced(smelt, tmp_path):
    model = samples.save_text(tmp_path / "m.onnxtxt")
    os.mkfifo(tmp_path / "pipe")
    for out, cause in (
        (tmp_path, "is a folder"),
        (tmp_path / "pipe", "not a regular file"),
        (model / "out.onnx", "Not a directory"),
        (model, "should end in .onnx"),
        (tmp_path / os.fsdecode(b"\xe9.onnx"), "must be UTF-8"),
    ):
        assert cause in smelt("optimize", model, "-o", out, status=1).stderr
    assert stat.S_ISFIFO((tmp_path / "pipe").stat().st_mode)
    assert model.read_text() == samples.text_model()


def test_a_failed_write_leaves_the_old_result(smelt, tmp_path):
    model = samples.save_weighty(tmp_path / "in" / "m.onnx", location="w")
    out = tmp_path / "out.onnx"
    out.write_text("old")

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    assert (
        "too large" in smelt("optimize", model, "-o", out, status=1, preexec_fn=small_disk).stderr
    )
    assert out.read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out.onnx"]


def test_a_bundle_replaces_a_bundle_and_nothing_else(smelt, tmp_path):
    model, bundle = samples.save_text(tmp_path / "m.onnxtxt"), tmp_path / "bundle"
    smelt("compile", model, "-o", f"{bundle}/")
    first = (bundle / "manifest.json").read_text()
    (bundle / "notes.txt").write_text("mine")
    smelt("compile", model, "-o", bundle, "--dim", "batch=2")
    assert (bundle / "manifest.json").read_text() != first
    assert (bundle / "notes.txt").read_text() == "mine"

    (bundle / "manifest.json").write_text('{"name": "a web app"}')
    assert "neither empty nor a bundle" in smelt("compile", model, "-o", bundle, status=1).stderr
    assert "web app" in (bundle / "manifest.json").read_text()


def test_an_old_bundles_files_go_and_no_others(smelt, tmp_path):
    model, bundle = samples.save_text(tmp_path / "m.onnxtxt"), tmp_path / "bundle"
    smelt("compile", model, "-o", bundle)
    own = {path.name for path in bundle.iterdir()}
    smelt("compile", model, "-o", bundle, "--option", "cpu.keep-ir=true")
    assert (bundle / "kernels.txt").exists()

    (bundle / "link").symlink_to(tmp_path)
    gone = ["part-0/module.so", "part-1/module.so"]
    kept = ["edited.txt", "../above", "link/linked", str(tmp_path / "absolute")]
    for name in [*gone, *kept, "part-1/notes.txt"]:
        (bundle / name).parent.mkdir(exist_ok=True)
        (bundle / name).write_text("four")
    manifest = json.loads((bundle / "manifest.json").read_text())
    manifest["files"] |= dict.fromkeys(gone + kept, 4) | {"edited.txt": 3}
    (bundle / "manifest.json").write_text(json.dumps(manifest))

    smelt("compile", model, "-o", bundle)
    assert {path.name for path in bundle.iterdir()} == own | {"edited.txt", "link", "part-1"}
    assert os.listdir(bundle / "part-1") == ["notes.txt"]
    assert all((bundle / name).read_text() == "four" for name in kept)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_pipeline_file_with_any_line_ends(smelt, tmp_path, newline):
    path = tmp_path / "p.txtpb"
    path.write_text('\ufeffname: "mine"\n# exact\nlevel: O1\n', encoding="utf-8", newline=newline)
    printed = smelt("optimize", "--pipeline", path, "--print-pipeline").stdout
    assert printed.startswith('name: "mine"\nlevel: O1\n')


@pytest.mark.parametrize("text", ["", "# nothing yet\n"])
def test_an_empty_pipeline_file_is_refused(smelt, tmp_path, text):
    path = tmp_path / "p.txtpb"
    path.write_text(text)
    done = smelt("optimize", "--pipeline", path, "--print-pipeline", status=1)
    assert f"{path} is empty" in done.stderr
