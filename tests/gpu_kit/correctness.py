"""Checks every case on this machine's GPU, and then under each of NVIDIA's sanitizers."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import smelt
from measures import assert_right, samples
from tasks import folders, own_task, parse_options, run_all

SANITIZERS = ("memcheck", "racecheck", "synccheck")
CASES_UNDER_ONE_SANITIZER = 16  # It takes seconds to start.
THREADS = 3


def check_samples(model, bundle):
    sequence = model.sequence() if bundle.parent.name.startswith("sequence-") else None
    for feeds, expected in samples(bundle.parent):
        outputs = model.run(feeds) if sequence is None else [sequence.append(feeds["tokens"])]
        assert_right(outputs, expected, bundle.stem)


def check_in_turns(bundle, times):
    """Samples of equal shapes take turns, so a stale replay shows."""
    model = smelt.load(bundle, threads=1)
    for _ in range(times):
        check_samples(model, bundle)


def check_at_once(bundle):
    """Several contexts of one bundle, while another copy of it is loaded and unloaded."""
    model = smelt.load(bundle, threads=1)
    with ThreadPoolExecutor(THREADS + 1) as pool:
        visitor = pool.submit(check_in_turns, bundle, 1)
        list(pool.map(check_samples, [model] * THREADS, [bundle] * THREADS))
        visitor.result()


def check(depth, *cases):
    for bundle in (path for case in cases for path in sorted(Path(case).glob("*.smelt"))):
        try:
            check_in_turns(bundle, 3 if depth == "thoroughly" else 1)
            if depth == "thoroughly":
                check_at_once(bundle)
                os.environ["SMELT_CUDA_GRAPHS"] = "capture"
                check_in_turns(bundle, 3)
                del os.environ["SMELT_CUDA_GRAPHS"]
        except (AssertionError, smelt.Error) as error:
            sys.exit(f"{bundle}: {error}")


def main():
    options = parse_options(__doc__)
    if options.task:
        return check(*options.task)
    cases = folders("cases", options.patterns)
    commands = {case.name: own_task("thoroughly", case) for case in cases}
    for tool in SANITIZERS:
        sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", "--quiet"]
        # The libraries try calls that may fail, and the module checks all its own.
        sanitizer += ["--report-api-errors", "no"]
        for first in range(0, len(cases), CASES_UNDER_ONE_SANITIZER):
            some = cases[first : first + CASES_UNDER_ONE_SANITIZER]
            commands[f"{tool} from {some[0].name}"] = sanitizer + own_task("once", *some)
    return run_all(commands, options.seconds)


if __name__ == "__main__":
    sys.exit(main())
