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
from pathlib import Path

import numpy as np
import smelt

KIT = Path(__file__).parent
TOLERANCES = {"f32": 1e-4, "generated": 1e-4, "tf32": 1e-2}  # of the relative L2 error
ROUNDS, RUNS = 9, 50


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


def is_right(what, outputs, expected, tolerance):
    error = np.max([np.linalg.norm(x - expected) / np.linalg.norm(expected) for x in outputs])
    print(f"{what}: error {error:.1e}", "ok" if error <= tolerance else "FAILED", flush=True)
    return error <= tolerance


def check(bundle):
    """Each sample runs directly, as it is captured, and as a replay."""
    model, tolerance = smelt.load(bundle, threads=1), TOLERANCES[bundle.stem]
    verdicts = [
        is_right(
            bundle.relative_to(KIT), [model.run(feeds)[0] for _ in range(3)], expected, tolerance
        )
        for feeds, expected in samples(bundle.parent)
    ]
    return all(verdicts)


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
    return is_right(f"{folder.name} on PyTorch's tensors", [result], expected, TOLERANCES["f32"])


def race(folder, with_torch):
    """In turns, from the host's arrays to the host's."""
    feeds, _ = next(samples(folder))
    models = {way: smelt.load(folder / f"{way}.smelt", threads=1) for way in TOLERANCES}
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
            f"{folder.name}, {name}: {statistics.median(rounds) * 1e3:.3f} ms, {ratio:.2f}x f32's time"
        )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--no-timing", action="store_true", help="and leave PyTorch out")
    timing = not parser.parse_args().no_timing
    with_torch = timing and importlib.util.find_spec("torch") is not None
    load_libraries_from_pip()
    bundles = sorted(KIT.glob("*/*.smelt"))
    verdicts = list(map(check, bundles))
    for folder in sorted({bundle.parent for bundle in bundles}) if timing else []:
        verdicts += [check_torch_tensors(folder)] if with_torch else []
        race(folder, with_torch)
    return 0 if verdicts and all(verdicts) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except smelt.Error as error:
        sys.exit(str(error))
