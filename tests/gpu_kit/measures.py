"""Samples, errors and times."""

import statistics
import time

import numpy as np

ROUNDS = 7
TURN_SECONDS = 0.05
# Of the relative L2 error. TF32 and f16 keep 11 bits of an operand, and bf16 keeps 8.
TOLERANCES = {"tf32": 5e-3, "f16": 5e-3, "bf16": 2e-2}


def save_sample(path, feeds, outputs):
    arrays = {f"in:{name}": x for name, x in feeds.items()}
    np.savez(path, **arrays, **{f"out:{number}": y for number, y in enumerate(outputs)})


def samples(folder):
    """Yields the feeds of each, and the right outputs."""
    for path in sorted(folder.glob("sample-*.npz")):
        with np.load(path) as file:
            feeds = {name[3:]: file[name] for name in file if name.startswith("in:")}
            yield feeds, [file[name] for name in file if name.startswith("out:")]


def relative_error(actual, expected):
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    return np.linalg.norm(actual - expected) / max(np.linalg.norm(expected), 1e-30)


def assert_right(outputs, expected, way):
    for actual, right in zip(outputs, expected, strict=True):
        assert (actual.dtype, actual.shape) == (right.dtype, right.shape), way
        if right.dtype.kind != "f":
            np.testing.assert_array_equal(actual, right, way)
        elif way in TOLERANCES:
            np.testing.assert_array_equal(np.isnan(actual), np.isnan(right), way)
            assert relative_error(*np.nan_to_num([actual, right])) <= TOLERANCES[way], way
        else:
            np.testing.assert_allclose(actual, right, 1e-4, 1e-4, err_msg=way)


def _turn(run):
    times = []
    while sum(times) < TURN_SECONDS:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def race(contestants):
    """Prints each one's milliseconds, and its time over the first's. They take turns."""
    rounds = [[_turn(run) for run in contestants.values()] for _ in range(ROUNDS)]
    for number, name in enumerate(contestants):
        seconds = statistics.median(times[number] for times in rounds)
        ratio = statistics.median(times[number] / times[0] for times in rounds)
        print(f"  {name:28} {seconds * 1e3:9.3f} ms {ratio:6.2f}x")
