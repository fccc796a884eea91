"""A random graph with its inputs, and its form on disk."""

import functools
from dataclasses import dataclass, field, replace

import numpy as np
import onnx
from onnx import helper

from tests.fuzz import consistency, contractions, control_flow, elementwise, movement, reductions
from tests.fuzz.builder import TRIALS, Builder

FAMILIES = (elementwise, movement, reductions, contractions, control_flow, consistency)


def names_used(node):
    """With those that its bodies use."""
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from names_used(inner)


def ancestors(graph, outputs, cut=()):
    """The nodes and the names that `outputs` need, where the values in `cut` are given."""
    needed, nodes = set(outputs), []
    for node in reversed(graph.node):
        if needed.intersection(node.output) - set(cut):
            nodes.append(node)
            needed.update(names_used(node))
    return nodes[::-1], needed


@dataclass(frozen=True)
class Case:
    model: onnx.ModelProto
    feeds: list  # for each trial
    values: dict = field(default_factory=dict)  # the builder's, for shrinking

    def rebuilt(self, outputs, cut=None):
        """With only what `outputs` need. `cut` maps values that become inputs to their feeds."""
        graph, cut = self.model.graph, cut or {}
        nodes, needed = ancestors(graph, outputs, cut)
        inputs = [name for name in (*(v.name for v in graph.input), *cut) if name in needed]
        model = onnx.ModelProto(ir_version=10, opset_import=self.model.opset_import)
        model.graph.CopyFrom(
            helper.make_graph(
                nodes,
                "fuzz",
                [self.values[name].info(as_input=True) for name in inputs],
                [self.values[name].info(as_input=False) for name in outputs],
                [tensor for tensor in graph.initializer if tensor.name in needed],
            )
        )
        feeds = [
            {name: cut[name][trial] if name in cut else old[name] for name in inputs}
            for trial, old in enumerate(self.feeds)
        ]
        return replace(self, model=model, feeds=feeds)

    def save(self, path, comment):
        """Writes PATH.onnxtxt, which also suits tests/data/cases, and its inputs in PATH.npz."""
        dims = (dim for v in self.model.graph.input for dim in v.type.tensor_type.shape.dim)
        names = sorted({dim.dim_param for dim in dims} - {""})
        sizes = " ".join(f"{name}={name[1:].replace('_', ',')}" for name in names)
        lines = [*comment.splitlines(), *([f"dims: {sizes}"] if sizes else [])]
        text = "".join(f"# {line}\n" for line in lines) + onnx.printer.to_text(self.model)
        path.with_suffix(".onnxtxt").write_text(text + "\n")
        arrays = {
            f"{t}.{name}": a for t, feeds in enumerate(self.feeds) for name, a in feeds.items()
        }
        np.savez(path.with_suffix(".npz"), **arrays)


def load(path):
    model, arrays = onnx.parser.parse_model(path.read_text()), np.load(path.with_suffix(".npz"))
    names = [value.name for value in model.graph.input]
    return Case(model, [{name: arrays[f"{t}.{name}"] for name in names} for t in range(TRIALS)])


@functools.lru_cache(1)  # for one command after another
def generate(seed):
    g = Builder(seed)
    recipes = {}
    for family in FAMILIES:
        emphasis = g.choice((0.3, 1, 1, 3))
        offered = family.RECIPES | ({} if g.non_finite else family.FINITE_RECIPES)
        recipes |= {recipe: weight * emphasis for recipe, weight in offered.items()}
    for _ in range(g.choice((2, 4, 6, 9, 14))):
        while not g.attempt(*g.choices(list(recipes), list(recipes.values()))):
            pass

    used = {name for node in g.nodes for name in names_used(node)}
    results = dict.fromkeys(value.name for value in g.pool if value not in g.inputs)
    outputs = [name for name in results if name not in used or g.chance(0.1)]
    inputs = [value.info(as_input=True) for value in g.inputs]
    graph = helper.make_graph(g.nodes, "fuzz", inputs, [], g.initializers)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", g.opset)])
    return Case(model, g.feeds, g.values).rebuilt(outputs or list(results)[-1:])
