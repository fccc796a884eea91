"""Writes build/dist/gpu-kit.tar.gz: the runtime, CUDA bundles, their right results, and check.py."""

import shutil
import tarfile
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch

from tests.gpu_kit.networks import NETWORKS
from tests.programs import ROOT, run_smelt

ARCHIVE = ROOT / "build" / "dist" / "gpu-kit.tar.gz"
LIMIT_BYTES = 50e6
WAYS = {
    "f32": [],
    "generated": ["--disable", "call-nvidia-libraries"],
    "tf32": ["--precision", "tf32"],
}


def samples(name):
    """The one that is timed comes first."""
    if name == "convolutional":
        return [{"image": torch.randn(batch, 3, 128, 128)} for batch in (1, 3)]
    return [
        {
            "ids": torch.randint(1000, (batch, tokens)),
            "mask": (torch.arange(tokens) < tokens - 5 * torch.arange(batch)[:, None]).long(),
        }
        for batch, tokens in ((1, 128), (3, 37))
    ]


@torch.no_grad()
def write_model(name, folder, source):
    network, all_feeds = NETWORKS[name]().eval(), samples(name)
    folder.mkdir()
    torch.save(network.state_dict(), folder / "weights.pt")
    for number, feeds in enumerate(all_feeds):
        np.savez(folder / f"sample-{number}.npz", **feeds, expected=network(*feeds.values()))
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
    for way, flags in WAYS.items():
        run_smelt(
            "compile",
            source,
            "-o",
            folder / f"{way}.smelt",
            "--target",
            "cuda:sm_80",
            *flags,
            "--option",
            "cuda.keep-source=true",
        )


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
            write_model(name, kit / name, Path(staging) / "model.onnx")
        with tarfile.open(ARCHIVE, "w:gz", compresslevel=6) as archive:
            archive.add(kit, kit.name)
    print(f"{ARCHIVE}: {ARCHIVE.stat().st_size / 1e6:.0f} MB")
    assert ARCHIVE.stat().st_size < LIMIT_BYTES


if __name__ == "__main__":
    main()
