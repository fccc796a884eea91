"""Smelt's results for the exports, made once each by a daemon that listens on TCP."""

import os
import subprocess
import tempfile
import time

import numpy as np

from tests.isolation import Failed, peak_bytes
from tests.programs import BIN, ROOT, children

RESULTS = ROOT / "build" / "bench"
SUFFIXES = {"optimize": ".onnx", "compile": ".smelt"}
TOLERANCE = 1e-4


class Workbench:
    def __init__(self, daemon, options):
        self.daemon = daemon
        self.options = options
        self.results = set()

    def arguments(self, command, export, output):
        flags = self.options.compile_flags if command == "compile" else []
        return [command, export.path, "-o", output, "--no-cache", *flags]

    def result(self, command, export, variant="", flags=()):
        """The optimized model or the bundle. It stays in build/bench, for `smelt bench`."""
        path = RESULTS / f"{export}{variant}{SUFFIXES[command]}"
        if path not in self.results:
            done = self.daemon.smelt(*self.arguments(command, export, path), *flags, status=None)
            if done.returncode != 0:
                raise Failed(done.stderr.strip())
            self.results.add(path)
        return path

    def cold_cost(self, command, export):
        """Seconds from file to file with a private daemon and an empty store, and the peak bytes
        of the largest of its processes."""
        with tempfile.TemporaryDirectory(dir=RESULTS) as folder:
            arguments = self.arguments(command, export, f"{folder}/result{SUFFIXES[command]}")
            environment = os.environ | {"SMELTD_STORE": f"{folder}/store", "SMELT_SERVER": ""}
            start = time.perf_counter()
            process = subprocess.Popen([BIN / "smelt", *arguments, "--quiet"], env=environment)
            peak = 0
            while process.poll() is None:
                time.sleep(0.01)
                peak = max(peak, largest_peak(process.pid))
            if process.returncode != 0:
                raise Failed(f"smelt {command} ended with status {process.returncode}")
            return time.perf_counter() - start, peak


def largest_peak(pid):
    try:
        descendants = children(pid)
    except OSError:  # it ended meanwhile
        descendants = []
    return max([peak_bytes(pid), *map(largest_peak, descendants)])


def checked_error(actual, expected, what, tolerance=TOLERANCE):
    """The relative L2 error, which must be within the tolerance."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        raise Failed(f"{what}: {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}")
    error = np.sqrt(np.square(actual - expected).sum() / np.square(expected).sum())
    if not error <= tolerance:
        raise Failed(f"{what}: the relative L2 error is {error:.2e}")
    return error
