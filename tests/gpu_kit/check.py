"""Checks the kit's bundles on this machine's GPU, and times them beside PyTorch if that is here.

python3 check.py
compute-sanitizer python3 check.py --no-timing
"""

import argparse
import ctypes
import functools
import importlib.util
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import smelt

KIT = Path(__file__).parent
# Of the relative L2 error. TF32 and f16 keep 11 bits of an operand, and bf16 keeps 8.
TOLERANCES = {
    "f32": 1e-4,
    "f32-sm_90": 1e-4,
    "generated": 1e-4,
    "tf32": 5e-3,
    "f16": 5e-3,
    "bf16": 2e-2,
}
TIMED = ("f32", "generated", "tf32")
ROUNDS, RUNS, THREADS = 9, 50, 3


def load_libraries_from_pip():
    """A bundle asks for them by name, which finds one that is loaded already."""
    package = importlib.util.find_spec("nvidia")
    for folder in package.submodule_search_locations if package else []:
        for name in ("libcublasLt.so.13", "libcudnn.so.9"):
            for path in Path(folder).glob(f"*/lib/{name}"):
                ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)


def samples(folder):
    for path in sorted(folder.glob("sample-*.npz")):
        feeds = dict(np.load(path))
        yield feeds, feeds.pop("expected")


def is_right(what, pairs, tolerance):
    """`pairs` has each output with what it should be."""
    errors = [
        np.linalg.norm(a - b) / max(np.linalg.norm(b), 1e-30) if a.shape == b.shape else np.inf
        for a, b in pairs
    ]
    error = np.max(errors)
    print(f"{what}: error {error:.1e}", "ok" if error <= tolerance else "FAILED", flush=True)
    return error <= tolerance


def check(bundle):
    """Samples of equal shapes take turns, so a stale replay shows. Then threads run at once."""
    what = bundle.relative_to(KIT)
    try:
        model, turns = smelt.load(bundle, threads=1), list(samples(bundle.parent)) * 3
        outputs = [model.run(feeds)[0] for feeds, _ in turns]
        with ThreadPoolExecutor(THREADS) as pool:
            outputs += pool.map(lambda turn: model.run(turn[0])[0], turns)
    except smelt.Error as error:
        is_for_later_gpus = "too old for sm_90" in str(error)
        print(f"{what}: {'left out' if is_for_later_gpus else 'FAILED'}: {error}")
        return is_for_later_gpus
    return is_right(
        what, zip(outputs, [right for _, right in turns * 2], strict=True), TOLERANCES[bundle.stem]
    )


def torch_sees_a_gpu():
    return (
        importlib.util.find_spec("torch") and importlib.import_module("torch").cuda.is_available()
    )


def torch_contestants(folder, feeds):
    import torch
    from networks import NETWORKS

    torch.backends.cudnn.allow_tf32 = False
    torch.set_grad_enabled(False)
    network = NETWORKS[folder.name]().eval().cuda()
    network.load_state_dict(torch.load(folder / "weights.pt"))

    def contestant(function):
        return lambda: function(*(torch.from_numpy(x).cuda() for x in feeds.values())).cpu()

    return {
        "eager": contestant(network),
        "torch.compile": contestant(torch.compile(network)),
        "torch.compile with graphs": contestant(torch.compile(network, mode="reduce-overhead")),
    }


def check_torch_tensors(folder):
    import torch

    feeds, expected = next(samples(folder))
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        tensors = {name: torch.from_numpy(x).cuda() for name, x in feeds.items()}
        (output,) = smelt.load(folder / "f32.smelt").run(tensors, stream=stream.cuda_stream)
        result = torch.from_dlpack(output).cpu().numpy()
    return is_right(f"{folder.name} on PyTorch's tensors", [(result, expected)], TOLERANCES["f32"])


def race(folder, with_torch):
    """In turns, from the host's arrays to the host's."""
    feeds, _ = next(samples(folder))
    models = {way: smelt.load(folder / f"{way}.smelt", threads=1) for way in TIMED}
    contestants = {way: functools.partial(model.run, feeds) for way, model in models.items()}
    contestants |= torch_contestants(folder, feeds) if with_torch else {}
    times = {name: [] for name in contestants}
    for _ in range(ROUNDS):
        for name, run in contestants.items():
            start = time.perf_counter()
            for _ in range(RUNS):
                run()
            times[name].append((time.perf_counter() - start) / RUNS)
    for name, rounds in times.items():
        ratio = statistics.median(a / b for a, b in zip(rounds, times["f32"], strict=True))
        print(
            f"{folder.name}, {name}: {statistics.median(rounds) * 1e3:.3f} ms",
            f"({ratio:.2f}x f32's time)",
        )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--no-timing", action="store_true", help="and leave PyTorch out")
    timing = not parser.parse_args().no_timing
    with_torch = timing and torch_sees_a_gpu()
    load_libraries_from_pip()
    verdicts = list(map(check, sorted(KIT.glob("*/*.smelt"))))
    for weights in sorted(KIT.glob("*/weights.pt")) if timing and all(verdicts) else []:
        verdicts += [check_torch_tensors(weights.parent)] if with_torch else []
        race(weights.parent, with_torch)
    return 0 if verdicts and all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
