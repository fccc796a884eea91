"""Optimizes, compiles and runs a small transformer layer, and checks it against ONNX Runtime."""

import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import smelt

ROOT = Path(__file__).resolve().parent.parent
FOLDER = Path("build/demo")
TOLERANCE = 1e-4


def write_model(path: Path) -> None:
    """The text has no room for weights: every input but the first becomes a seeded one."""
    model = onnx.parser.parse_model((ROOT / "tools/demo.onnxtxt").read_text())
    random = np.random.default_rng(0)
    for value in model.graph.input[1:]:
        shape = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        weights = random.normal(0, shape[0] ** -0.5, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, value.name))
    del model.graph.input[1:]
    onnx.save(model, path)


def run_smelt(*arguments: object) -> None:
    command = ["build/bin/smelt", *map(str, arguments)]
    print(f"\n$ {shlex.join(command)}", flush=True)
    if subprocess.run(command, check=False).returncode != 0:
        sys.exit(1)


def main() -> int:
    model, optimized, bundle = FOLDER / "layer.onnx", FOLDER / "optimized.onnx", FOLDER / "bundle"
    FOLDER.mkdir(exist_ok=True)
    write_model(model)
    run_smelt("optimize", model, "-o", optimized)
    run_smelt("compile", model, "-o", bundle)
    run_smelt("bench", bundle, "--dim", "sequence=128", "--seconds", 0.3, "--profile")

    print("\nRelative L2 error against ONNX Runtime on the original:")
    reference = onnxruntime.InferenceSession(model)
    rewritten = onnxruntime.InferenceSession(optimized)
    compiled = smelt.load(bundle)
    errors = []
    for shape in ((1, 128, 256), (3, 7, 256)):
        feeds = {"x": np.random.default_rng(1).standard_normal(shape, dtype=np.float32)}
        (expected,) = reference.run(None, feeds)
        for path, (actual,) in (
            (optimized, rewritten.run(None, feeds)),
            (bundle, compiled.run(feeds)),
        ):
            errors.append(np.linalg.norm(actual - expected) / np.linalg.norm(expected))
            print(f"  {path} at {list(shape)}: {errors[-1]:.1e}")
    return 0 if all(error <= TOLERANCE for error in errors) else 1


if __name__ == "__main__":
    sys.exit(main())
