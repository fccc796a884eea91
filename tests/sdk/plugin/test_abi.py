"""The plugin ABI only grows. v1/ holds the header as version 1 released it, and never changes."""

import re
import subprocess
from pathlib import Path

from tests.programs import ROOT, run_smelt

FROZEN = Path(__file__).parent / "v1"
CURRENT = ROOT / "sdk" / "include"
STRICT_C = ["-std=c11", "-pedantic", "-Wall", "-Werror"]


def layouts(include):
    """Each struct's fields, as clang prints them: offset, type and name."""
    dump = ["-Xclang", "-fdump-record-layouts-complete", "-fsyntax-only"]
    text = subprocess.check_output(
        ["clang", *STRICT_C, *dump, "-xc", include / "smelt/plugin.h"], text=True
    )
    records = re.findall(r"0 \| struct (Smelt\w+)\n(.*?)\n +\| \[sizeof", text, re.DOTALL)
    return {name: fields.splitlines() for name, fields in records}


def enumerators(include):
    return set(re.findall(r"SMELT_\w+ = \d+", (include / "smelt/plugin.h").read_text()))


def test_every_field_keeps_its_offset_and_type():
    frozen, current = layouts(FROZEN), layouts(CURRENT)
    assert {"SmeltHost", "SmeltPlugin", "SmeltAttribute"} <= frozen.keys()
    for name, fields in frozen.items():
        may_grow = fields[0].endswith("struct_size")
        assert (current[name][: len(fields)] if may_grow else current[name]) == fields, name


def test_every_enumerator_keeps_its_number():
    assert "SMELT_DECLINED = 2" in enumerators(FROZEN)
    assert enumerators(FROZEN) <= enumerators(CURRENT)


def test_a_plugin_of_version_1_from_another_compiler_works(tmp_path):
    library, model = tmp_path / "old.so", tmp_path / "model.onnxtxt"
    source = ROOT / "sdk/examples/plain_c/reciprocal.c"
    subprocess.check_call(
        ["clang", *STRICT_C, "-shared", "-fPIC", "-I", FROZEN, source, "-o", library]
    )
    model.write_text(
        '<ir_version: 8, opset_import: ["" : 17]>\n'
        "g (float[N] x) => (float[N] y) <float one = {1}> { y = Div(one, x) }"
    )
    done = run_smelt("plugin", "check", library, model, "--random", 0)
    assert "passes on 1 models, and acts on 1" in done.stdout
