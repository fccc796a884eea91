"""Makes a failing case small, while it keeps failing in the same way."""

from tests.fuzz.builder import I64
from tests.fuzz.judge import NoVerdict, reference


def shrink(case, fault, find_fault):
    """Returns the smaller case and its fault. `find_fault` maps a case to a Fault or None."""

    def accept(candidate):
        nonlocal case, fault
        try:
            found = find_fault(candidate)
        except NoVerdict:
            return False
        if found and found.signature == fault.signature:
            case, fault = candidate, found
            return True
        return False

    for name in outputs(case):
        if len(outputs(case)) > 1 and name in outputs(case):
            accept(case.rebuilt([other for other in outputs(case) if other != name]))
    any(accept(case.rebuilt([name])) for name in inner_values(case))
    for name in reversed(inner_values(case)):
        if name in inner_values(case):
            accept(as_input(case, name))
    return case, fault


def outputs(case):
    return [value.name for value in case.model.graph.output]


def inner_values(case):
    """Not those that hold shapes, without which the graph would be of another kind."""
    names = (node.output[0] for node in case.model.graph.node if len(node.output) == 1)
    values = [case.values[name] for name in names if name in case.values]
    tensors = [value.name for value in values if value.dtype != I64 or value.rank > 1]
    return [name for name in tensors if name not in outputs(case)]


def as_input(case, name):
    """The case with `name` fed the values that it had."""
    values = [value for (value,) in reference(case.rebuilt([name]))]
    return case.rebuilt(outputs(case), cut={name: values})
