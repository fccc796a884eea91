"""Times whole networks beside PyTorch, from tensors on the GPU until the results are complete."""

import contextlib
import fcntl
import functools
import importlib.util
import os
import signal
import sys
from pathlib import Path

import smelt
from measures import TOLERANCES, race, relative_error, samples
from tasks import KIT, folders, own_task, parse_options, run_all

BATCHES = (1, 32)
SECONDS_TO_PREPARE = 400


@contextlib.contextmanager
def gpu_held(how):
    """All prepare at once, which for torch.compile takes minutes. Then each is timed alone."""
    with (KIT / "gpu.lock").open("w") as file:
        fcntl.flock(file, how)
        yield


def smelt_runs(bundle):
    runs = {}
    for name, graphs in (("smelt", "1"), ("smelt, captured", "capture")):
        os.environ["SMELT_CUDA_GRAPHS"] = graphs
        runs[name] = smelt.load(bundle, threads=1).run
    return runs


def contestants_for(bundle, batch):
    """What the results must be, and functions that return theirs."""
    ((feeds, (expected,)),) = samples(bundle.parent)
    feeds = {name: x.repeat(batch, 0) for name, x in feeds.items()}
    expected, runs = expected.repeat(batch, 0), smelt_runs(bundle)
    if importlib.util.find_spec("torch") is None:
        return expected, {name: lambda run=run: run(feeds)[0] for name, run in runs.items()}
    import peers

    tensors = peers.on_gpu(feeds)
    own = {name: functools.partial(peers.through, run, tensors) for name, run in runs.items()}
    own["smelt, not waiting"] = functools.partial(peers.without_waiting, runs["smelt"], tensors)
    return expected, own | peers.contestants(bundle.parent.name, bundle.stem, tensors)


def measure(bundle, batch):
    with gpu_held(fcntl.LOCK_SH):
        signal.alarm(SECONDS_TO_PREPARE)
        expected, contestants = contestants_for(bundle, batch)
        errors = {}
        for name, run in contestants.items():
            result = [run() for _ in range(4)][-1]
            errors[name] = relative_error(result.tolist(), expected)
        signal.alarm(0)
    with gpu_held(fcntl.LOCK_EX):
        race({f"{name} ({errors[name]:.0e})": run for name, run in contestants.items()})
    # Errors add up over the layers, so eager PyTorch's at the same precision is the measure.
    allowed = max(TOLERANCES[bundle.stem], 2 * errors.get("eager", 0))
    assert all(errors[name] <= allowed for name in errors if name.startswith("smelt")), errors


def main():
    options = parse_options(__doc__)
    if options.task:
        return measure(Path(options.task[0]), int(options.task[1]))
    commands = {
        f"{folder.name}, {bundle.stem}, batch {batch}": own_task(bundle, batch)
        for folder in folders("networks", options.patterns)
        for bundle in sorted(folder.glob("*.smelt"))
        for batch in BATCHES
    }
    return run_all(commands, options.seconds, at_once=len(commands))


if __name__ == "__main__":
    sys.exit(main())
