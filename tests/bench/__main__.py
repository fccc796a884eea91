"""Checks Smelt's results on real models, then times it and its peers in turns.

The first run downloads and exports each model into the cache folder. The exit status is 1 if a
result is wrong; speed is only reported.

  ./dev bench minilm bert
  ./dev bench minilm --exporters dynamo --sections speed --threads 2
  ./dev bench gpt2 --sections generation
  ./dev bench --sections quantized,int8,int4
  ./dev bench --sections decoding
  ./dev bench --sections operators --operators 'Reduce*,TopK*'
  ./dev bench --sections all --batch 1,8 --tokens 128,16,384
"""

import argparse
import importlib.metadata
import itertools
import shlex
import sys
import tempfile
from pathlib import Path

from tests.bench.baseline import Baseline
from tests.bench.compiled import Compile, Costs, Generation, Speed
from tests.bench.decoding import Decoding
from tests.bench.engines import PEERS
from tests.bench.frameworks import Provider, Torch
from tests.bench.growth import Growth
from tests.bench.models import EXPORTERS, MODELS, Export
from tests.bench.operators import Operators
from tests.bench.optimizers import OPTIMIZERS
from tests.bench.others import Others
from tests.bench.quantized import Int4, Int8, Quantized
from tests.bench.rewritten import Optimize, Optimizers, Slowdown
from tests.bench.scale import Scale
from tests.bench.transfers import Transfers
from tests.bench.variants import Avx2, Bf16
from tests.bench.workbench import RESULTS, Workbench
from tests.isolation import Failed
from tests.programs import BIN, Daemon

SECTIONS = {
    section.__name__.lower(): section
    for section in (
        Optimize,
        Compile,
        Speed,
        Avx2,
        Bf16,
        Quantized,
        Int8,
        Int4,
        Generation,
        Decoding,
        Operators,
        Others,
        Provider,
        Torch,
        Costs,
        Optimizers,
        Slowdown,
        Scale,
        Growth,
        Baseline,
        Transfers,
    )
}


def parse_options():
    parser = argparse.ArgumentParser(
        "./dev bench", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )

    def add_names(flag, known, default="all"):
        def names(text):
            chosen = list(known) if text == "all" else text.split(",")
            if not set(chosen) <= set(known):
                raise argparse.ArgumentTypeError(f"choose from {', '.join(known)}")
            return chosen

        explanation = f"some of {','.join(known)}; default: {default}"
        parser.add_argument(flag, type=names, default=default, metavar="A,B", help=explanation)

    def numbers(text):
        return [int(number) for number in text.split(",")]

    parser.add_argument(
        "models", nargs="*", metavar="MODEL", help=f"{' '.join(MODELS)}; default: all"
    )
    add_names("--sections", SECTIONS, "optimize,compile,speed")
    add_names("--exporters", EXPORTERS)
    add_names("--peers", PEERS)
    add_names("--optimizers", OPTIMIZERS)
    for flag, default in (("--threads", "1,2"), ("--batch", "1"), ("--tokens", "128")):
        parser.add_argument(
            flag, type=numbers, default=default, metavar="N,N", help=f"default: {default}"
        )
    parser.add_argument("--seconds", type=float, default=1, help="of timed runs for each figure")
    parser.add_argument(
        "--operators", type=lambda text: text.split(","), default="*", help="patterns of names"
    )
    parser.add_argument("--compile-flags", type=shlex.split, default="", help="for smelt compile")
    parser.add_argument(
        "--baseline",
        metavar="PROGRAM",
        default=BIN / "smelt",
        help="another build's smelt; default: this one's, which shows the noise",
    )
    options = parser.parse_args()
    if unknown := set(options.models) - set(MODELS):
        parser.error(f"no model {', '.join(unknown)}; choose from {', '.join(MODELS)}")
    return options


def describe_setting(exports):
    processor = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0]
    versions = (f"{peer} {importlib.metadata.version(peer)}" for peer in PEERS)
    print("; ".join([processor.strip("\t :") or "Unnamed processor", *versions]))
    if invented := {e.model.name: None for e in exports if e.random_weights_marker.exists()}:
        print(f"Seeded random weights, for want of the published ones: {', '.join(invented)}")


def main():
    options = parse_options()
    exports = [
        Export(MODELS[name], exporter)
        for name in options.models or MODELS
        for exporter in options.exporters
    ]
    plan = {SECTIONS[name]: SECTIONS[name].subjects(exports) for name in options.sections}
    for export in itertools.chain(*plan.values()):
        export.ensure()
    describe_setting(exports)

    failures = 0
    RESULTS.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=RESULTS) as folder, Daemon(Path(folder)) as daemon:
        bench = Workbench(daemon, options)
        for kind in filter(plan.get, plan):
            section = kind(bench)
            for export in plan[kind]:
                try:
                    section.measure(export)
                except Failed as failure:
                    print(f"FAILED {export}: {failure}", flush=True)
                    failures += 1
            section.table.summarize()
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
