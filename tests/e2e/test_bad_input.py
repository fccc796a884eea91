"""A bad model gets a message that names the cause, exit status 1, and no output."""

import onnx
import pytest

from tests import samples

HEADER = '<ir_version: 10, opset_import: ["" : 18, "example" : 1]>\n'


def binary(body, signature="(float[2] x) => (float[2] y)"):
    return onnx.parser.parse_model(f"{HEADER}g {signature} {{ {body} }}").SerializeToString()


LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 1234\n"
WHOLE = samples.weighty_model().SerializeToString()

BAD_FILES = {
    "empty": ("m.onnx", b"", "empty"),
    "truncated": ("m.onnx", WHOLE[: len(WHOLE) // 2], "truncated"),
    "not onnx": ("m.onnx", b"<!DOCTYPE html><html>Not found</html>", "not an ONNX model"),
    "lfs pointer": ("m.onnx", LFS_POINTER.encode(), "git-lfs pointer"),
    "cycle": ("m.onnx", binary("a = Add(x, b) b = Sin(a) y = Cos(b)"), "cycle"),
    "dangling input": ("m.onnx", binary("y = Add(x, nowhere)"), "nowhere"),
    "bad text": ("m.onnxtxt", f"{HEADER}g (float x) => (float y) {{ y = }}".encode(), "line"),
}


def assert_refused(smelt, command, model, *causes):
    before = sorted(model.parent.rglob("*"))
    done = smelt(command, model, "-o", model.parent / "out", status=1)
    assert done.stderr.startswith(f"smelt: cannot {command} {model}")
    for cause in causes:
        assert cause.lower() in done.stderr.replace(str(model.parent), "").lower()
    assert "/scratch/" not in done.stderr
    assert done.stdout == ""
    assert sorted(model.parent.rglob("*")) == before


@pytest.mark.parametrize("command", ["optimize", "compile"])
@pytest.mark.parametrize("case", BAD_FILES)
def test_bad_file(smelt, tmp_path, command, case):
    name, content, cause = BAD_FILES[case]
    (tmp_path / name).write_bytes(content)
    assert_refused(smelt, command, tmp_path / name, cause)


def test_no_file(smelt, tmp_path):
    assert_refused(smelt, "optimize", tmp_path / "m.onnx", "No such file")
    (tmp_path / "m.onnx").mkdir()
    assert_refused(smelt, "optimize", tmp_path / "m.onnx", "is a folder")


def test_missing_or_short_external_data(smelt, tmp_path):
    model = samples.save_weighty(tmp_path / "m.onnx", location="weights.bin")
    (tmp_path / "weights.bin").write_bytes(b"too short")
    assert_refused(smelt, "optimize", model, "weights.bin")
    (tmp_path / "weights.bin").unlink()
    assert_refused(smelt, "optimize", model, "weights.bin", "missing")


def test_compile_lists_all_unsupported_operators(smelt, tmp_path):
    body = "a = example.Blend(x) b = example.Blend(a) y = example.Stir(b)"
    (tmp_path / "m.onnx").write_bytes(binary(body))
    assert_refused(
        smelt, "compile", tmp_path / "m.onnx", "example.Blend", "2 nodes", "example.Stir"
    )


def test_an_untidy_model_is_ordinary(smelt, tmp_path):
    model = onnx.load_from_string(
        binary("y = Cos(b) b = Identity(a) a = Sin(x)", "(float[?, 3, 2] x) => (float[?, ?, 2] y)")
    )
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = -1
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("a", 1, [5, 5]))
    onnx.save(model, tmp_path / "m.onnx")
    smelt("optimize", tmp_path / "m.onnx", "-o", tmp_path / "out.onnx")
    result = onnx.load(tmp_path / "out.onnx")
    assert [node.op_type for node in result.graph.node] == ["Sin", "Cos"]
    assert result.graph.input == model.graph.input
