"""Writes build/dist/gpu-kit.tar.xz: the runtime, CUDA bundles, their results, and the scripts."""

import itertools
import lzma
import shutil
import tarfile
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx

from tests.decoders import FORMS, VOCABULARY, WINDOW, decoder, expected_logits
from tests.e2e.test_cases import CASES
from tests.gpu_kit.measures import save_sample
from tests.graphs import model_of
from tests.plugins.cpu.kernel_cases import collect_cases
from tests.plugins.cpu.test_block_products import weights
from tests.programs import ROOT, Daemon
from tests.text_models import TextModel, reference_runner, save_case

ARCHIVE = ROOT / "build" / "dist" / "gpu-kit.tar.xz"
LIMIT_BYTES = 50e6
SCRIPTS = ["correctness", "measures", "networks", "peers", "rebuild", "tasks", "tiles", "timing"]
# The fastest method, with a window that reaches from one bundle's module to the next's.
COMPRESSION = [{"id": lzma.FILTER_LZMA2, "preset": 1, "dict_size": 32 << 20}]

TARGET = ["--target", "cuda:sm_90"]
GENERATED = [*TARGET, "--disable", "call-nvidia-libraries"]
PRECISIONS = {name: [*TARGET, "--precision", name] for name in ("f32", "tf32", "f16", "bf16")}
LIBRARY_WAYS = PRECISIONS | {"from-ptx": ["--target", "cuda:sm_80"]}
TILE_WAYS = {"chosen": GENERATED} | {
    f"{rows:02}x{columns:03}": [
        *GENERATED,
        f"--option=cuda.tile-rows={rows}",
        f"--option=cuda.tile-columns={columns}",
    ]
    for rows, columns in itertools.product((2, 4, 8, 16), (32, 64, 128))
}
APPEND_ENDS = (0, 3, 4, 5, 6, 7, 20, 21)
TILED = {
    "product": """# weights: w
        g (float[512,256] x, float[256,256] w) => (float[512,256] y) { y = MatMul(x, w) }""",
    "first_convolution": """# weights: w
        g (float[1,3,224,224] x, float[64,3,7,7] w) => (float[1,64,112,112] y) {
          y = Conv<pads = [3,3,3,3], strides = [2,2]>(x, w) }""",
    "attention": """g (float[12,128,64] q, float[12,64,128] k, float[12,128,64] v)
        => (float[12,128,64] y) { s = MatMul(q, k) p = Softmax(s) y = MatMul(p, v) }""",
}


class Kit:
    def __init__(self, folder, smelt):
        self.folder, self.smelt, self.source = folder, smelt, folder.with_name("model.onnx")
        leave_out = shutil.ignore_patterns("__pycache__", "_home")
        shutil.copytree(ROOT / "build/python/smelt", folder / "smelt", ignore=leave_out)
        for script in SCRIPTS:
            shutil.copy(Path(__file__).with_name(f"{script}.py"), folder)

    def add(self, name, ways, samples):
        """The model that is in `source`."""
        folder = self.folder / name
        folder.mkdir(parents=True)
        for number, sample in enumerate(samples):
            save_sample(folder / f"sample-{number:02}.npz", *sample)
        for way, flags in ways.items():
            bundle = folder / f"{way}.smelt"
            self.smelt(
                "compile", self.source, "-o", bundle, *flags, "--option=cuda.keep-source=true"
            )

    def add_text(self, name, text, ways, times=1):
        model = save_case(text, self.source)
        reference = reference_runner(model.proto)
        all_feeds = [feeds for _ in range(times) for feeds in model.feeds()]
        self.add(name, ways, [(feeds, reference(feeds)) for feeds in all_feeds])

    def add_decoder(self, form, ways):
        """Its samples are the appends of one sequence."""
        onnx.save(decoder(form), self.source)
        tokens = np.random.default_rng(0).integers(0, VOCABULARY, APPEND_ENDS[-1])
        window = WINDOW if form == "sliding" else None
        appends = [
            (
                {"tokens": tokens[first:end]},
                [expected_logits(tokens[:end], window).astype(np.float32)],
            )
            for first, end in itertools.pairwise(APPEND_ENDS)
        ]
        self.add(f"cases/sequence-{form}", ways, appends)

    def add_blocks(self, bits):
        parts = weights(200, 50, bits, 32, has_zeros=True)
        model = model_of(
            f"""g (float[M,200] x) => (float[M,50] y) {{
              y = com.microsoft.MatMulNBits<K = 200, N = 50, bits = {bits}, block_size = 32>(
                  x, codes, scales, zeros) }}""",
            **parts,
        )
        onnx.save(model, self.source)
        random, reference = np.random.default_rng(0), reference_runner(model)
        all_feeds = [
            {"x": random.normal(0, 0.1, (rows, 200)).astype(np.float32)} for rows in (1, 1, 19, 19)
        ]
        ways = {"f32": TARGET, "generated": GENERATED}
        self.add(f"cases/blocks-{bits}", ways, [(feeds, reference(feeds)) for feeds in all_feeds])

    def add_network(self, name):
        import torch

        from tests.gpu_kit.networks import build, sample

        network = build(name).requires_grad_(False)
        first, second, pair = (sample(network, batch) for batch in (1, 1, 2))
        result, other = network(*first.values()), network(*second.values())
        assert (result - other).norm() > 0.05 * result.norm(), f"{name}'s input must matter"
        axes = [{0: "batch"}] * len(pair)
        arguments = (network, tuple(pair.values()), self.source)
        torch.onnx.export(*arguments, input_names=list(pair), dynamic_shapes=axes, verbose=False)
        ways = {way: PRECISIONS[way] for way in ("tf32", "f16")}
        self.add(f"networks/{name}", ways, [(first, [result])])


def cases():
    """Yields the name, the text and the ways of each."""
    for case in collect_cases():
        yield case.id.replace("/", "-"), *case.values, {"generated": GENERATED}
    for case in collect_cases(ROOT / "tests/plugins/cuda"):
        yield case.id.replace("/", "-"), *case.values, LIBRARY_WAYS
    for path in CASES:
        text = path.read_text()
        if not {"not-runnable", "nondeterministic"} & set(TextModel(text).words("expect")):
            yield f"trap-{path.stem}", text, {"f32": TARGET}


def main():
    import torch

    from tests.gpu_kit.networks import NETWORKS

    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    ARCHIVE.parent.mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=ARCHIVE.parent) as staging,
        Daemon(Path(staging)) as daemon,
    ):
        kit = Kit(Path(staging) / "gpu-kit", daemon.smelt)
        for name in NETWORKS:
            kit.add_network(name)
        for name, text in TILED.items():
            kit.add_text(f"tiles/{name}", text, TILE_WAYS)
        for name, text, ways in cases():
            kit.add_text(f"cases/{name}", text, ways, times=2)
        for form in FORMS:
            kit.add_decoder(form, {"f32": TARGET})
        for bits in (4, 8):
            kit.add_blocks(bits)
        with (
            lzma.open(ARCHIVE, "w", filters=COMPRESSION) as packed,
            tarfile.open(fileobj=packed, mode="w") as archive,
        ):
            archive.add(kit.folder, kit.folder.name)
    print(f"{ARCHIVE}: {ARCHIVE.stat().st_size / 1e6:.0f} MB")
    assert ARCHIVE.stat().st_size < LIMIT_BYTES


if __name__ == "__main__":
    main()
