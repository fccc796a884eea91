"""The sections on `smelt optimize`."""

import contextlib
import statistics
import sys
import tempfile

import onnx

from tests.bench.optimizers import Optimizer
from tests.bench.race import paired_ratio, race, runner
from tests.bench.section import Section, worst_error
from tests.bench.workbench import RESULTS
from tests.isolation import Failed, Isolated


def count_nodes(path):
    def count(nodes):
        bodies = (a.g for node in nodes for a in node.attribute if a.HasField("g"))
        return sum(node.op_type != "Constant" for node in nodes) + sum(
            count(b.node) for b in bodies
        )

    model = onnx.load(path, load_external_data=False)
    return count(model.graph.node) + sum(count(function.node) for function in model.functions)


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
