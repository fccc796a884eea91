"""The benchmark's sections. Each prints one table, and `measure` adds one export's rows to it."""

import contextlib
import functools
import itertools
import statistics
import sys
import tempfile

import numpy as np
import onnx

from tests.bench.models import CACHING_GPT2, Export
from tests.bench.optimizers import Optimizer
from tests.bench.race import GENERATED_TOKENS, Generator, Runner, paired_ratio, race, runner
from tests.bench.table import Table
from tests.bench.workbench import RESULTS, checked_error
from tests.isolation import Failed, Isolated


def count_nodes(path):
    def count(nodes):
        bodies = (a.g for node in nodes for a in node.attribute if a.HasField("g"))
        return sum(node.op_type != "Constant" for node in nodes) + sum(
            count(b.node) for b in bodies
        )

    model = onnx.load(path, load_external_data=False)
    return count(model.graph.node) + sum(count(function.node) for function in model.functions)


def sizes(export, batches, tokens):
    return list(itertools.product(batches, tokens if export.model.is_text else [0]))


def timed_sizes(export, batches, tokens):
    """Each batch at the first length, and each length at the first batch."""
    every = sizes(export, batches, tokens)
    return [size for size in every if size[0] == every[0][0] or size[1] == every[0][1]]


def checked_sizes(export):
    return sizes(export, (1, 3), (1, 7, 128, 384))


@functools.cache
def reference_outputs(export):
    with runner("onnxruntime", export.path, 0) as engine:
        feeds = (export.model.feeds(*size, padded=True) for size in checked_sizes(export))
        return [engine.call("feed", inputs) for inputs in feeds]


def worst_error(export, engine_name, path):
    """Against ONNX Runtime on the export itself, at every checked size, with padded masks."""
    expected = reference_outputs(export)
    with runner(engine_name, path, 0) as engine:
        return max(
            checked_error(
                engine.call("feed", export.model.feeds(*size, padded=True)),
                output,
                f"at batch and tokens {size}",
            )
            for size, output in zip(checked_sizes(export), expected, strict=True)
        )


class Section:
    def __init__(self, bench):
        self.bench = bench
        self.options = bench.options
        self.table = Table(" ".join(self.__doc__.split()), *self.columns())

    @staticmethod
    def subjects(exports):
        """What it measures when these exports are asked for."""
        return exports

    def engines(self, export):
        bundle = self.bench.result("compile", export)
        return {"smelt": bundle} | dict.fromkeys(self.options.peers, export.path)

    @contextlib.contextmanager
    def runners(self, export, threads, kind=Runner):
        with contextlib.ExitStack() as stack:
            yield {
                name: stack.enter_context(runner(name, path, threads, kind))
                for name, path in self.engines(export).items()
            }

    def first_feeds(self, export):
        return export.model.feeds(self.options.batch[0], self.options.tokens[0])


class Optimize(Section):
    """`smelt optimize`: fewer nodes, ONNX's full check, and the same outputs in ONNX Runtime."""

    def columns(self):
        return ["nodes before", "nodes after", "relative L2 error"]

    def measure(self, export):
        result = self.bench.result("optimize", export)
        try:
            onnx.checker.check_model(result, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            raise Failed(error) from None
        before, after = count_nodes(export.path), count_nodes(result)
        self.table.row(export, before, after, f"{worst_error(export, 'onnxruntime', result):.1e}")
        # An image model can come from its exporter with nothing left to remove.
        if after > before or (after == before and export.model.is_text):
            raise Failed("the result does not have fewer nodes")


class Compile(Section):
    """`smelt compile`: one bundle against ONNX Runtime at batch 1 and 3, and at 1, 7, 128 and 384
    tokens with padded masks."""

    def columns(self):
        return ["worst relative L2 error"]

    def measure(self, export):
        bundle = self.bench.result("compile", export)
        self.table.row(export, f"{worst_error(export, 'smelt', bundle):.1e}")


class Speed(Section):
    """Median milliseconds of a run in f32, and how many times faster Smelt is."""

    def columns(self):
        peers = self.options.peers
        return [
            "threads",
            "batch",
            "tokens",
            "smelt",
            *peers,
            *(f"vs {p}" for p in peers),
            "vs best",
        ]

    def measure(self, export):
        for threads in self.options.threads:
            with self.runners(export, threads) as runners:
                for size in timed_sizes(export, self.options.batch, self.options.tokens):
                    self.measure_size(export, runners, threads, size)

    def measure_size(self, export, runners, threads, size):
        feeds = export.model.feeds(*size)
        outputs = {name: engine.call("feed", feeds) for name, engine in runners.items()}
        checked_error(outputs["smelt"], outputs[self.options.peers[0]], f"on {threads} threads")
        times = race(runners, self.options.seconds)
        ratios = {peer: paired_ratio(times[peer], times["smelt"]) for peer in self.options.peers}
        ratios["the best peer"] = min(ratios.values())
        series = f"{threads} thread(s), batch {size[0]}, {size[1] or self.options.tokens[0]} tokens"
        self.table.row(
            export,
            threads,
            size[0],
            size[1] or "",
            *(f"{statistics.median(rounds) * 1e3:.2f}" for rounds in times.values()),
            *(self.table.ratio(f"{series}, vs {p}", r) for p, r in ratios.items()),
        )


class Generation(Section):
    """GPT-2 with a key-value cache that starts empty: tokens a second over 32 greedy tokens, which
    must be the peers' too, and how many times faster Smelt is."""

    # "The quick brown fox jumps over the lazy dog. Then"
    PROMPT = (464, 2068, 7586, 21831, 18045, 625, 262, 16931, 3290, 13, 3244)

    @staticmethod
    def subjects(exports):
        return [Export(CACHING_GPT2, e.exporter) for e in exports if e.model.name == "gpt2"]

    def columns(self):
        return ["threads", "smelt", *self.options.peers, "vs best"]

    def measure(self, export):
        ids = np.array([self.PROMPT])
        feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), **export.model.cache(1, 0)}
        for threads in self.options.threads:
            with self.runners(export, threads, Generator) as runners:
                tokens = {name: engine.call("feed", feeds) for name, engine in runners.items()}
                if any(theirs != tokens["smelt"] for theirs in tokens.values()):
                    raise Failed(f"the tokens differ: {tokens}")
                times = race(runners, self.options.seconds)
            ratio = min(paired_ratio(times[peer], times["smelt"]) for peer in self.options.peers)
            rates = (f"{GENERATED_TOKENS / statistics.median(t):.1f}" for t in times.values())
            self.table.row(export, threads, *rates, self.table.ratio(f"{threads} thread(s)", ratio))


class Costs(Section):
    """Seconds to compile, beside OpenVINO's load and compile; then seconds to load and give a
    first result, and peak resident MB, of a process that has only imported its engine. Each is the
    median of three turns."""

    def columns(self):
        names = " / ".join(["smelt", *self.options.peers])
        return [
            "compile",
            "vs openvino",
            f"first result: {names}",
            "vs onnxruntime",
            f"MB: {names}",
        ]

    def start_up(self, export, name, path):
        with runner(name, path, self.options.threads[-1]) as engine:
            return engine.call("start_up", self.first_feeds(export))

    def measure(self, export):
        engines = self.engines(export)
        compiles, turns = [], {name: [] for name in engines}
        for _ in range(3):
            compiles.append(self.bench.cold_cost("compile", export)[0])
            for name, path in engines.items():
                turns[name].append(self.start_up(export, name, path))
        seconds = statistics.median(compiles)
        loads, firsts, peaks = {}, {}, {}
        for name, costs in turns.items():
            loads[name], firsts[name], peaks[name] = np.median(costs, axis=0)
        slower = sooner = ""
        if "openvino" in loads:
            slower = self.table.ratio("compile time over OpenVINO's", seconds / loads["openvino"])
        if "onnxruntime" in firsts:
            ratio = firsts["onnxruntime"] / firsts["smelt"]
            sooner = self.table.ratio("first result sooner than ONNX Runtime's", ratio)
        leanest = min(peaks[peer] for peer in self.options.peers)
        self.table.ratio("memory over the leaner peer's", peaks["smelt"] / leanest)
        self.table.row(
            export,
            f"{seconds:.2f}",
            slower,
            " / ".join(f"{first:.3f}" for first in firsts.values()),
            sooner,
            " / ".join(f"{peak / 1e6:.0f}" for peak in peaks.values()),
        )


class Optimizers(Section):
    """Graph optimizers from file to file: nodes left, not counting Constant / seconds / peak MB
    of the largest process."""

    def columns(self):
        cells = (name.rjust(18) for name in ("smelt", *self.options.optimizers))
        return ["exported", *cells, "nodes over best"]

    def measure(self, export):
        nodes = count_nodes(self.bench.result("optimize", export))
        ours = (nodes, *self.bench.cold_cost("optimize", export))
        theirs = [self.measure_peer(name, export) for name in self.options.optimizers]
        cells = (
            f"{r[0]} / {r[1]:.1f} / {r[2] / 1e6:.0f}" if r else "fails" for r in (ours, *theirs)
        )
        counts = [result[0] for result in theirs if result]
        ratio = (
            self.table.ratio("nodes over the best peer's", nodes / min(counts)) if counts else ""
        )
        self.table.row(export, count_nodes(export.path), *cells, ratio)

    def measure_peer(self, name, export):
        with tempfile.TemporaryDirectory(dir=RESULTS) as folder, Isolated(Optimizer, name) as peer:
            result = f"{folder}/model.onnx"
            try:
                cost = peer.call("cost", export.path, result)
                return count_nodes(result), *cost
            except (Failed, OSError) as error:
                print(f"{name} on {export}: {str(error)[:200]}", file=sys.stderr)
                return None


class Slowdown(Section):
    """Time in ONNX Runtime, with all its optimizations, over the original's: of the optimized
    model, and as a control of the original in a second process."""

    def columns(self):
        return ["original, ms", "optimized", "control"]

    def measure(self, export):
        optimized = self.bench.result("optimize", export)
        paths = {"original": export.path, "optimized": optimized, "control": export.path}
        with contextlib.ExitStack() as stack:
            runners = {
                name: stack.enter_context(runner("onnxruntime", path, self.options.threads[-1]))
                for name, path in paths.items()
            }
            for engine in runners.values():
                engine.call("feed", self.first_feeds(export))
            times = race(runners, self.options.seconds)
        original = times.pop("original")
        ratios = (self.table.ratio(name, paired_ratio(t, original)) for name, t in times.items())
        self.table.row(export, f"{statistics.median(original) * 1e3:.2f}", *ratios)
