"""The section that times each operator alone. On one thread none spins, so all share a process."""

import ctypes
import fnmatch
import statistics
import time
from pathlib import Path

import numpy as np
import onnx

from tests.bench.engines import ENGINES
from tests.bench.operator_cases import CASES
from tests.bench.race import ROUNDS, paired_ratio
from tests.bench.scale import Made
from tests.bench.section import Section
from tests.bench.workbench import RESULTS
from tests.isolation import Failed, peak_bytes

FACTORS = (1, 10)
SMALL_OPERANDS = 4e6  # Beside fewer bytes, code and whole pages would decide the ratio.


def spectrum(feeds):
    bins = np.fft.rfft(feeds["x0"][..., 0].astype(np.float64))
    return [np.stack([bins.real, bins.imag], -1)]


# ONNX Runtime's transform of 160,000 samples is off by over 1%.
REFERENCES = {"DFT": spectrum}


def turn(run, feeds, seconds):
    times = []
    while len(times) < 2 or sum(times) < seconds:
        start = time.perf_counter()
        run(feeds)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def first_run(load, path, feeds):
    """What runs the model, its outputs, and how far loading and running it grew this process."""
    ctypes.CDLL(None).malloc_trim(0)  # Or freed memory would be used again, unseen.
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts anew.
    before = peak_bytes()
    run = load(str(path), 1, False)
    outputs = run(feeds)
    return run, outputs, peak_bytes() - before


def check(actual, expected):
    """Only that it is the same function; the sweep judges the last digits."""
    if actual.shape != expected.shape:
        raise Failed(f"the shape is {actual.shape}, not {expected.shape}")
    gap, size = (
        np.abs(each.astype(np.float64)).sum() for each in (actual - 1.0 * expected, expected)
    )
    if not gap <= 0.01 * size:
        raise Failed(f"the result is off by {gap / size:.2g} of its size")


class Operators(Section):
    """Each operator alone, on one thread, from Python: microseconds at a size from real models and
    at ten times that, and Smelt's time over ONNX Runtime's. Then, at the larger size, the MB that
    each takes to load and run it, those of its operands and results, and Smelt's over those."""

    @staticmethod
    def subjects(_exports):
        return [Made(name) for name in sorted(CASES)]

    def columns(self):
        times = ["smelt", "onnxruntime", "over it"] * len(FACTORS)
        return [*times, "MB: smelt", "onnxruntime", "operands", "over them"]

    def costs(self, name, factor):
        """Smelt's times and ONNX Runtime's; and the bytes of each and of the operands."""
        model, feeds = CASES[name](factor)
        path, bundle = RESULTS / "operator.onnx", RESULTS / "operator.smelt"
        onnx.save(model, path)
        done = self.bench.daemon.smelt("compile", path, "-o", bundle, "--no-cache", status=None)
        if done.returncode != 0:
            raise Failed(done.stderr.strip())
        theirs, expected, their_bytes = first_run(ENGINES["onnxruntime"](), path, feeds)
        ours, actual, our_bytes = first_run(ENGINES["smelt"](), bundle, feeds)
        operands = model.ByteSize() + sum(each.nbytes for each in [*feeds.values(), *actual])
        if name in REFERENCES:
            expected = REFERENCES[name](feeds)
        for pair in zip(actual, expected, strict=True):
            check(*pair)
        del actual, expected, pair  # The engines may use that memory again.
        seconds = self.options.seconds / 100
        turns = [[turn(run, feeds, seconds) for run in (ours, theirs)] for _ in range(ROUNDS)]
        return list(zip(*turns, strict=True)), (our_bytes, their_bytes, operands)

    def measure(self, subject):
        if not any(fnmatch.fnmatch(subject.name, each) for each in self.options.operators):
            return
        cells = []
        for factor in FACTORS:
            (ours, theirs), memory = self.costs(subject.name, factor)
            cells += [f"{statistics.median(each) * 1e6:.0f}" for each in (ours, theirs)]
            cells.append(
                self.table.ratio(f"at {factor} times the size", paired_ratio(ours, theirs))
            )
        cells += [f"{each / 1e6:.1f}" for each in memory]
        share = max(memory[0], SMALL_OPERANDS) / max(memory[2], SMALL_OPERANDS)
        cells.append(self.table.ratio("memory over the operands", share))
        self.table.row(subject, *cells)
