"""Compiles the benchmark's models for two GPUs, and runs small versions under emulation."""

import argparse
import json
import tempfile
from collections import Counter
from pathlib import Path

import onnx

from tests.bench.models import EXPORTERS, MODELS, Export
from tests.bench.workbench import TOLERANCE, checked_error
from tests.bundles import step_kinds
from tests.gpu_kit.measures import TOLERANCES
from tests.isolation import Isolated
from tests.plugins.cuda.emulation import FLAGS, Emulator
from tests.programs import Daemon
from tests.text_models import reference_runner


def check_full_size(daemon, export, folder):
    export.ensure()
    for target, precision in (("cuda:sm_80", "f32"), ("cuda:sm_80", "tf32"), ("cuda:sm_90", "f16")):
        done = daemon.smelt(
            "compile",
            export.path,
            "-o",
            folder / "bundle",
            "--target",
            target,
            "--precision",
            precision,
            "--report",
            folder / "report.json",
            "-q",
        )
        figures = json.loads((folder / "report.json").read_text())["bundle"]["figures"]
        print(
            f"{export!s:24} {target}, {precision}: {figures['kernels']} kernels,",
            f"{figures['spilled_bytes']} bytes spilled,",
            dict(Counter(step_kinds(folder / "bundle"))),
            done.stderr,
            flush=True,
        )
        assert figures["spilled_bytes"] == 0


def check_small(daemon, export, folder):
    # PyTorch loads NVIDIA's real libraries, and the emulator's process imports this file too.
    from tests.plugins.cuda.small_models import write_small

    path = folder / "small.onnx"
    model = write_small(export, path)
    reference = reference_runner(onnx.load(path))
    for way, flags in {
        "with libraries": [],
        "generated only": ["--disable", "call-nvidia-libraries"],
        "f16": ["--precision", "f16"],
    }.items():
        daemon.smelt("compile", path, "-o", folder / "bundle", *FLAGS, *flags)
        with Isolated(Emulator) as gpu:
            gpu.call("load", folder / "bundle")
            all_feeds = [
                model.feeds(batch, tokens, padded=True) for batch, tokens in ((2, 37), (1, 5))
            ]
            error = max(
                checked_error(
                    gpu.call("run", feeds)[0],
                    reference(feeds)[0],
                    way,
                    TOLERANCES.get(way, TOLERANCE),
                )
                for feeds in all_feeds
            )
        print(f"{export!s:24} small, {way}: relative L2 error {error:.1e}", flush=True)


def main():
    parser = argparse.ArgumentParser("./dev test-cuda-models", description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=" ".join(MODELS))
    parser.add_argument("--exporter", choices=EXPORTERS, default="dynamo")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Daemon(Path(folder)) as daemon:
        for name in options.models or MODELS:
            for check in (check_full_size, check_small):
                check(daemon, Export(MODELS[name], options.exporter), Path(folder))


if __name__ == "__main__":
    main()
