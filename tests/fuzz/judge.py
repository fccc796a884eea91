"""Runs a case through Smelt, and compares the result with ONNX Runtime, optimizations off."""

import functools
import os
import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import onnx
import smelt

from tests.bundles import manifest_of
from tests.fuzz.exact import exact_output
from tests.isolation import Failed, Isolated
from tests.plugins.cuda.emulation import Emulator
from tests.text_models import reference_runner

# Of an output's largest magnitude, or of 1 if that is less.
TOLERANCE = 1e-4
# In tolerances. ONNX's reference code has faults too, so it settles no larger difference.
MOST_ROUNDING = 100
SECONDS = 30
NEEDS_AN_ELEMENT = re.compile(r"the model needs (1 <= |min|0 <= \w+ - 1;)")


class NoVerdict(Exception):
    """ONNX Runtime cannot run the case."""


@dataclass(frozen=True)
class Fault:
    kind: str
    message: str

    @property
    def signature(self):
        """Equal for faults that are probably one."""
        cause = "" if self.kind == "mismatch" else self.message
        return self.kind, re.sub(r'"[^"]*"|\[[^]]*]|\S*[\d/]\S*', "", cause)[:150]


class Executor:
    """Runs results, whose code may crash, with guard pages around their buffers."""

    def __init__(self):
        os.environ["SMELT_GUARD_PAGES"] = "1"

    def optimize(self, path, all_feeds):
        onnx.checker.check_model(path, full_check=True)
        return list(map(reference_runner(onnx.load(path)), all_feeds))

    @functools.cached_property
    def gpu(self):
        return Emulator()

    def compile(self, path, all_feeds):
        if manifest_of(path)["target"].startswith("cuda"):
            self.gpu.load(path)
            return list(map(self.gpu.run, all_feeds))
        return [smelt.load(path, threads).run(feeds) for threads, feeds in enumerate(all_feeds, 1)]


def reference(case, all_feeds=None):
    try:
        return list(map(reference_runner(case.model, quiet=True), all_feeds or case.feeds))
    except Exception as error:  # its exceptions have no base of their own
        raise NoVerdict(error) from None


def has_empty_trial(case):
    return any(array.size == 0 for array in case.feeds[-1].values())


def without_empty_trial(case):
    return replace(case, feeds=[*case.feeds[:-1], case.feeds[0]])


def is_stack_of_no_trips(case, actual, expected):
    """ONNX Runtime gives 0 for each size of a Loop's scan output that it cannot infer."""
    return (
        (actual.size, actual.ndim, actual.dtype) == (0, expected.ndim, expected.dtype)
        and expected.size == 0
        and all(
            theirs in (0, ours) for ours, theirs in zip(actual.shape, expected.shape, strict=True)
        )
        and any(node.op_type == "Loop" for node in case.model.graph.node)
    )


def difference(actual, expected):
    """In tolerances: anything over 1 is a mismatch."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return np.inf
    finite = np.isfinite(expected) if expected.dtype.kind == "f" else np.zeros(expected.shape, bool)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return np.inf
    if not finite.any():
        return 0
    error = np.abs(actual[finite] - expected[finite]).max()
    return np.nan_to_num(error / TOLERANCE / max(1, np.abs(expected[finite]).max()), nan=np.inf)


def sensitivity(case, trial, output, expected):
    """The difference that changing the inputs' last bits makes in ONNX Runtime itself."""
    random = np.random.default_rng(0)

    def shaken(array):
        if array.dtype.kind != "f":
            return array
        return np.asarray(array * random.normal(1, 2**-22, array.shape), array.dtype)

    variants = [{name: shaken(a) for name, a in case.feeds[trial].items()} for _ in range(4)]
    changes = [difference(outputs[output], expected) for outputs in reference(case, variants)]
    return np.median(changes)


def is_right_in_f64(case, trial, output, actual):
    exact = exact_output(case.model, case.feeds[trial], output)
    return exact is not None and difference(actual, exact.astype(actual.dtype)) <= 1


class Judge:
    """`run_smelt` runs the CLI. A job is its command and flags: ("compile", "-O2")."""

    def __init__(self, run_smelt, folder):
        self.run_smelt = run_smelt
        self.folder = folder
        self.executor = Isolated(Executor)
        self.excused = Counter()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.executor.close()

    def fault(self, case, job):
        """None if the result is right."""
        try:
            expected = reference(case)
        except NoVerdict:
            if has_empty_trial(case):
                return self.fault(without_empty_trial(case), job)
            raise
        command, *flags = job
        source = self.folder / "case.onnx"
        result = self.folder / ("result.onnx" if command == "optimize" else "bundle")
        onnx.save(case.model, source)
        done = self.run_smelt(
            command, source, "-o", result, "--no-cache", "-q", *flags, status=None
        )
        if done.returncode != 0:
            return Fault("job", done.stderr.strip())
        self.executor.revive()
        try:
            actual = self.executor.call(command, result, case.feeds, timeout=SECONDS)
        except Failed as failure:
            # A bundle may assume that a computed size is not 0, and says so if it is.
            if has_empty_trial(case) and NEEDS_AN_ELEMENT.search(str(failure)):
                self.excused["Bundles that refuse an empty input"] += 1
                return self.fault(without_empty_trial(case), job)
            return Fault("run" if self.executor.process.is_alive() else "crash", str(failure))
        return self.compare(case, actual, expected)

    def compare(self, case, all_actual, all_expected):
        for trial, outputs in enumerate(zip(all_actual, all_expected, strict=True)):
            for index, (actual, expected) in enumerate(zip(*outputs, strict=True)):
                distance = difference(actual, expected)
                if distance <= 1 or is_stack_of_no_trips(case, actual, expected):
                    continue
                # The graph magnifies rounding so much that ONNX Runtime is as far from itself.
                if distance < 4 * sensitivity(case, trial, index, expected) < np.inf:
                    self.excused["Outputs too ill-conditioned to judge"] += 1
                    continue
                if distance < MOST_ROUNDING and is_right_in_f64(case, trial, index, actual):
                    self.excused["Outputs that ONNX Runtime rounds too much"] += 1
                    continue
                where = f"{case.model.graph.output[index].name} in trial {trial}"
                return Fault("mismatch", f"{where}: {describe(actual, expected)}")
        return None


def describe(actual, expected):
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{actual.shape} instead of {expected.dtype}{expected.shape}"
    tolerance = TOLERANCE if expected.dtype.kind == "f" else 0
    wrong = np.argwhere(np.atleast_1d(~np.isclose(actual, expected, tolerance, tolerance, True)))
    first = tuple(wrong[0].tolist())[: expected.ndim] if len(wrong) else (0,) * expected.ndim
    example = f"{first} is {actual[first]}, not {expected[first]}"
    return f"{len(wrong)} of {expected.shape} differ; {example}"
