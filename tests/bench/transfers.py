"""A section on what travels between `smelt` and a daemon."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import onnx
from onnx import numpy_helper

from tests.bench.race import paired_ratio
from tests.bench.section import Section
from tests.bench.workbench import RESULTS
from tests.isolation import Failed
from tests.programs import BIN, Daemon, run_smelt
from tests.relay import proxy_to

ROUNDS = 12


def save_with_another_bias(source, path):
    model = onnx.load(source)
    vectors = [tensor for tensor in model.graph.initializer if len(tensor.dims) == 1]
    biases = [tensor for tensor in vectors if "bias" in tensor.name] or vectors
    bias = biases[len(biases) // 2]
    bias.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(bias) + 1, bias.name))
    onnx.save(model, path)


def time_first_upload(program, model):
    """The job is refused for its options as soon as the daemon has the model."""
    with (
        tempfile.TemporaryDirectory(dir=RESULTS) as folder,
        Daemon(Path(folder), "--workers", 1, program=program.with_name("smeltd")) as daemon,
    ):
        job = [program, "compile", model, "-o", f"{folder}/bundle", "--enable", "no-such-pass"]
        start = time.perf_counter()
        subprocess.run([*job, "--server", daemon.address], capture_output=True, check=False)
        seconds = time.perf_counter() - start
        if (
            daemon.metrics()['smelt_transfer_bytes_total{direction="upload"}']
            < model.stat().st_size
        ):
            raise Failed(f"{program} did not upload the model")
        return seconds


class Transfers(Section):
    """The bytes on the wire, both ways, for compiling into the same folder again after one bias has
    changed; and the seconds of a first upload on loopback, by this build and by --baseline."""

    def columns(self):
        return ["model, MB", "moved, MB", "share", "upload", "baseline", "time over the baseline's"]

    def bytes_after_tuning(self, export):
        with tempfile.TemporaryDirectory(dir=RESULTS) as name, Daemon(Path(name)) as daemon:
            model, bundle, whole = (Path(name, each) for each in ("m.onnx", "bundle", "whole"))
            onnx.save(onnx.load(export.path), model)
            daemon.smelt("compile", model, "-o", bundle)
            save_with_another_bias(export.path, model)
            with proxy_to(daemon.address) as proxy:
                run_smelt("compile", model, "-o", bundle, "--server", proxy.address)
            run_smelt("compile", model, "-o", whole, env={"SMELTD_STORE": f"{name}/own"})
            if any(p.read_bytes() != (bundle / p.name).read_bytes() for p in whole.iterdir()):
                raise Failed("the bundle differs from one that is made without a transfer")
            return model.stat().st_size, proxy.bytes

    def measure(self, export):
        size, moved = self.bytes_after_tuning(export)
        programs = (BIN / "smelt", Path(self.options.baseline))
        times = [[], []]
        for turn in [0, 1, 1, 0] * (ROUNDS // 2):
            times[turn].append(time_first_upload(programs[turn], export.path))
        self.table.row(
            export,
            f"{size / 1e6:.1f}",
            f"{moved / 1e6:.2f}",
            f"{moved / size:.2%}",
            *(f"{statistics.median(each):.3f}" for each in times),
            self.table.ratio("first upload", paired_ratio(*times)),
        )
