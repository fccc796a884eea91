"""Writes build/dist/gpu-kit.tar.xz: the runtime, CUDA bundles, their results, and check.py."""

import shutil
import tarfile
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch

from tests.gpu_kit.networks import NETWORKS
from tests.programs import ROOT, run_smelt
from tests.text_models import reference_runner, save_case

ARCHIVE = ROOT / "build" / "dist" / "gpu-kit.tar.xz"
LIMIT_BYTES = 50e6
CASES = ROOT / "tests/plugins/cuda/kernels/libraries.kernels"
KEEP_SOURCE = ("--option", "cuda.keep-source=true")
WAYS = {
    "f32": ["--target", "cuda:sm_80"],
    "f32-sm_90": ["--target", "cuda:sm_90"],
    "generated": ["--target", "cuda:sm_80", "--disable", "call-nvidia-libraries"],
    "tf32": ["--target", "cuda:sm_80", "--precision", "tf32"],
}
CASE_WAYS = {way: ["--target", "cuda:sm_80", "--precision", way] for way in ("f32", "f16", "bf16")}


def samples(name):
    """The first is timed, and the second has its shapes."""
    if name == "convolutional":
        return [{"image": torch.randn(batch, 3, 128, 128)} for batch in (1, 1, 3)]
    return [
        {
            "ids": torch.randint(1000, (batch, tokens)),
            "mask": (torch.arange(tokens) < tokens - 5 * torch.arange(batch)[:, None]).long(),
        }
        for batch, tokens in ((1, 128), (1, 128), (5, 37))
    ]


def write_folder(folder, source, ways, all_feeds, results):
    folder.mkdir()
    for number, (feeds, expected) in enumerate(zip(all_feeds, results, strict=True)):
        np.savez(folder / f"sample-{number}.npz", **feeds, expected=expected)
    for way, flags in ways.items():
        run_smelt("compile", source, "-o", folder / f"{way}.smelt", *flags, *KEEP_SOURCE)


@torch.no_grad()
def write_network(name, folder, source):
    network, all_feeds = NETWORKS[name]().eval(), samples(name)
    results = [network(*feeds.values()) for feeds in all_feeds]
    assert (results[0] - results[1]).norm() > 0.03 * results[0].norm(), "the input must matter"
    feeds = all_feeds[-1]
    axes = {0: "batch"} if name == "convolutional" else {0: "batch", 1: "sequence"}
    torch.onnx.export(
        network,
        tuple(feeds.values()),
        source,
        input_names=list(feeds),
        dynamic_shapes=[axes] * len(feeds),
        verbose=False,
    )
    write_folder(folder, source, WAYS, all_feeds, results)
    torch.save(network.state_dict(), folder / "weights.pt")


def write_cases(kit, source):
    for text in CASES.read_text().split("---\n"):
        model = save_case(text, source)
        all_feeds, reference = [*model.feeds(), *model.feeds()], reference_runner(model.proto)
        results = [reference(feeds)[0] for feeds in all_feeds]
        write_folder(kit / model.proto.graph.name, source, CASE_WAYS, all_feeds, results)


def main():
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    ARCHIVE.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as staging:
        kit = Path(staging) / "gpu-kit"
        shutil.copytree(
            ROOT / "build/python/smelt",
            kit / "smelt",
            ignore=shutil.ignore_patterns("__pycache__", "_home"),
        )
        for script in ("check.py", "networks.py"):
            shutil.copy(Path(__file__).with_name(script), kit)
        for name in NETWORKS:
            write_network(name, kit / name, Path(staging) / "model.onnx")
        write_cases(kit, Path(staging) / "model.onnx")
        with tarfile.open(ARCHIVE, "w:xz", preset=7) as archive:
            archive.add(kit, kit.name)
    print(f"{ARCHIVE}: {ARCHIVE.stat().st_size / 1e6:.0f} MB")
    assert ARCHIVE.stat().st_size < LIMIT_BYTES


if __name__ == "__main__":
    main()
