"""The flags and the reports of `optimize`, `compile` and `describe`."""

import json
import re

import onnx
import pytest

from tests import samples
from tests.programs import ROOT, run_smelt


@pytest.fixture
def model(tmp_path):
    return samples.save_text(tmp_path / "m.onnxtxt")


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("", "optimize"),
        ("polish m.onnx", "polish"),
        ("optimize", "MODEL"),
        ("optimize m.onnx", "-o"),
        ("optimize m.onnx -o o.onnx -O7", "7"),
        ("optimize m.onnx -o o.onnx --target cpu", "--target"),
        ("optimize m.onnx -o o.onnx --dim batch", "NAME=N"),
        ("optimize m.onnx -o o.onnx --dim batch=-1", "NAME=N"),
        ("optimize m.onnx -o o.onnx --shape x=1,,3", "--shape"),
        ("optimize m.onnx -o o.onnx --option fast", "KEY=VALUE"),
        ("optimize m.onnx -o o.onnx --opset 1.5", "--opset"),
        ("optimize m.onnx -o o.onnx --report r.txt", ".json or .html"),
        ("optimize m.onnx -o o.onnx --dump-after all", "--debug-dir"),
        ("compile m.onnx -o b --precision f8", "f8"),
        ("describe --server unix:none --plugin-dir d", "--plugin-dir"),
    ],
)
def test_wrong_usage(tmp_path, words, named):
    assert named in run_smelt(*words.split(), status=2, cwd=tmp_path).stderr


def test_the_short_report(smelt, model, tmp_path):
    done = smelt("optimize", model, "-o", tmp_path / "out.onnx")
    assert re.search(r"nodes +2 -> 1 \(-50%\)", done.stdout)
    assert re.search(r"\w+\.[\w-]+ +[\d.]+ m?s +1 +-1\n", done.stdout)
    assert re.search(r"Identity +1 +0 +-1\n", done.stdout)
    assert done.stderr == ""
    assert smelt("optimize", "-q", model, "-o", tmp_path / "out.onnx").stdout == ""


def test_the_report_of_a_bundle(smelt, model, tmp_path):
    text = smelt("compile", model, "-o", tmp_path / "bundle").stdout
    assert re.search(r"target +cpu:(x86-64-v\d|aarch64)\n", text)
    assert re.search(r"kernels +1\n", text)
    assert re.search(r"arena bytes +\d+", text)


def test_flags_reach_the_job(smelt, model, tmp_path):
    out = tmp_path / "out.onnx"
    for flags in (["--dim", "batch=3"], ["--shape", "x=3,4"]):
        smelt("optimize", *flags, model, "-o", out, "--opset", 20)
        result = onnx.load(out)
        assert result.graph.input[0].type.tensor_type.shape.dim[0].dim_value == 3
        assert result.opset_import[0].version == 20
    for flags in (["-O0"], ["--disable", "all"], ["--stop-after", 0]):
        smelt("optimize", model, "-o", out, *flags)
        assert len(onnx.load(out).graph.node) == 2
    assert "relative error" in smelt("optimize", model, "-o", out, "--verify").stdout


def test_a_printed_pipeline_is_the_same_job(smelt, tmp_path):
    model, file = samples.save_text(tmp_path / "m.onnxtxt", 201), tmp_path / "p.txtpb"
    smelt("optimize", model, "-o", tmp_path / "a.onnx", "-O1")
    printed = smelt("optimize", "-O1", "--print-pipeline").stdout
    file.write_text("\ufeff" + printed, encoding="utf-8", newline="\r\n")
    again = smelt("optimize", model, "-o", tmp_path / "a.onnx", "--pipeline", file)
    assert "(cached)" in again.stdout

    file.write_text("\nstagez {}")
    assert (
        f"{file}:2:" in smelt("optimize", "--pipeline", file, "--print-pipeline", status=1).stderr
    )


def test_json(smelt, model, tmp_path):
    out, saved = tmp_path / "out.onnx", tmp_path / "r.json"
    report = json.loads(smelt("optimize", model, "-o", out, "--json", "--report", saved).stdout)
    assert report == json.loads(saved.read_text())
    assert report["before"]["nodes_by_type"] == {"Identity": 1, "Add": 1}

    done = smelt("optimize", model, "-o", out, "--json", "--dim", "beam=1", status=1)
    failed = json.loads(done.stdout)
    assert "beam" in failed["failure"]["message"]
    assert failed["job_id"] in done.stderr


def test_names_from_a_model_stay_text(smelt, tmp_path):
    model = onnx.parser.parse_model(samples.text_model())
    model.opset_import.add(domain="example", version=1)
    model.graph.node[1].domain, model.graph.node[1].op_type = "example", "<script>\x1b[2J"
    onnx.save(model, tmp_path / "m.onnx")
    page = tmp_path / "r.html"
    done = smelt("optimize", tmp_path / "m.onnx", "-o", tmp_path / "o.onnx", "-v", "--report", page)
    assert "<script>\\x1b[2J" in done.stdout
    assert "&lt;script&gt;" in page.read_text()
    assert "<script>" not in page.read_text()


def test_a_large_report_travels_as_a_blob(smelt, tmp_path):
    names = [f"Op{i}{'x' * 200}" for i in range(1000)]
    body = "\n".join(f"v{i + 1} = example.{name}(v{i})" for i, name in enumerate(names))
    (tmp_path / "m.onnxtxt").write_text(
        '<ir_version: 10, opset_import: ["" : 18, "example" : 1]>'
        f"g (float[2] v0) => (float[2] v1000) {{ {body} }}"
    )
    done = smelt("optimize", tmp_path / "m.onnxtxt", "-o", tmp_path / "out.onnx", "--json")
    assert len(json.loads(done.stdout)["after"]["nodes_by_type"]) == 1000
    # So long a failure does not fit a gRPC status either.
    done = smelt("compile", tmp_path / "m.onnxtxt", "-o", tmp_path / "bundle", status=1)
    assert all(name in done.stderr for name in names)


def test_describe(smelt):
    server = json.loads(smelt("describe", "--json").stdout)
    text = run_smelt("describe").stdout
    assert "simplify" in [plugin["name"] for plugin in server["catalog"]["plugins"]]
    assert all(entry["name"] in text for entry in server["catalog"]["passes"])
    assert server["limits"]["request_bytes"] == 4 << 20


@pytest.mark.parametrize("command", ["optimize", "compile", "describe"])
def test_the_manual_has_every_flag(command):
    manual = (ROOT / "docs" / "cli.md").read_text()
    flags = set(re.findall(r"--[a-z][a-z0-9-]+", run_smelt(command, "--help").stdout))
    assert {flag for flag in flags if flag not in manual} == set()
