"""A loaded bundle."""

import ctypes
import operator
import os
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from smelt import _nvidia, _tensors
from smelt._errors import InputError
from smelt._library import ContextOptions, RawTensorInfo, RunOptions, check, library
from smelt._sequence import Sequence

_PLAIN_RUN = RunOptions(ctypes.sizeof(RunOptions))


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output of a model."""

    name: str
    type: str  # numpy's name, or "bfloat16"
    shape: tuple[int | str | None, ...]  # fixed, named (equal names are equal sizes) or free
    optional: bool = False  # an input that has a default


def _describe(raw: RawTensorInfo) -> TensorInfo:
    axes = zip(raw.sizes[: raw.rank], raw.size_names[: raw.rank], strict=True)
    shape = tuple(size if size >= 0 else name and name.decode() for size, name in axes)
    return TensorInfo(raw.name.decode(), raw.type_name.decode(), shape, bool(raw.optional))


def _find(name: str, positions: Mapping[str, int], what: str) -> int:
    if name not in positions:
        known = ", ".join(f'"{other}"' for other in positions) or "none"
        raise InputError(f'the model has no {what} "{name}"; it has {known}')
    return positions[name]


def _free(bundle: ctypes.c_void_p, contexts: list[ctypes.c_void_p]) -> None:
    for context in contexts:
        library.smelt_rt_context_free(context)
    library.smelt_rt_bundle_free(bundle)


class Model:
    """A bundle, as `smelt.load` returns it. Several threads may call `run` at once."""

    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    target: str
    threads: int  # of each call of `run`
    is_decoder: bool  # whether a sequence can append tokens
    token_limit: int | None  # the longest context that the graph allows

    def __init__(self, path: str | os.PathLike[str], threads: int | None = None) -> None:
        _nvidia.preload_for(path)
        self._bundle = ctypes.c_void_p()
        check(library.smelt_rt_bundle_load(os.fsencode(path), self._bundle))
        # A run takes a context and puts it back, so there are as many as ever ran at once.
        self._idle: list[ctypes.c_void_p] = []
        # At exit a daemon thread may still be running the model.
        weakref.finalize(self, _free, self._bundle, self._idle).atexit = False

        info = library.smelt_rt_bundle_info(self._bundle).contents
        self.target = info.target.decode()
        self.is_decoder = bool(info.is_decoder)
        self.token_limit = info.token_limit or None
        self.inputs = tuple(_describe(raw[0]) for raw in info.inputs[: info.input_count])
        self.outputs = tuple(_describe(raw[0]) for raw in info.outputs[: info.output_count])
        self._positions = {input.name: position for position, input in enumerate(self.inputs)}
        self._output_types = [output.type for output in self.outputs]
        self._input_array = ctypes.c_void_p * len(self.inputs)
        self._output_array = ctypes.c_void_p * len(self.outputs)
        self._idle.append(self._new_context(operator.index(threads or 0)))
        self.threads = library.smelt_rt_context_threads(self._idle[0])

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        stream: int = 0,
        seed: int | None = None,
        wait: bool = True,
    ) -> list[Any]:
        """Returns the outputs, in the graph's order.

        Each input is a numpy array, any tensor with `__dlpack__`, or Python numbers. The outputs
        are numpy arrays, or each a `DeviceTensor` if an input is on a GPU. There the run comes
        after the work that is queued on `stream`, a CUDA stream's handle; without `wait` it may
        return early, and its outputs are then only for that stream. Runs with one `seed` draw the
        same random numbers.
        """
        return self._run(library.smelt_rt_run, inputs, stream, seed, wait)

    def sequence(
        self,
        inputs: Mapping[str, Any] | None = None,
        *,
        state: Mapping[str, str] | None = None,
        token_limit: int | None = None,
    ) -> Sequence:
        """An empty sequence: a decoder's cache, or the state of a model that streams.

        `inputs` are copied, and serve every run, as an encoder's output does. `state` maps inputs
        to the outputs that they take from the run before, where the compiler cannot tell.
        """
        keep: list[object] = []
        tensors = self._borrow(inputs or {}, keep, 0)
        outputs = {output.name: position for position, output in enumerate(self.outputs)}
        pairs = [
            (_find(input, self._positions, "input"), _find(output, outputs, "output"))
            for input, output in (state or {}).items()
        ]
        return Sequence._create(self, tensors, pairs, operator.index(token_limit or 0))

    def __repr__(self) -> str:
        inputs, outputs = ([tensor.name for tensor in side] for side in (self.inputs, self.outputs))
        return f"<smelt.Model {inputs} -> {outputs} for {self.target}, {self.threads} threads>"

    def __reduce__(self) -> str:
        raise TypeError("a smelt.Model cannot be copied or pickled; load the bundle again instead")

    def _borrow(self, inputs: Mapping[str, Any], keep: list[object], stream: int) -> Any:
        tensors = self._input_array()
        for name, value in inputs.items():
            position = _find(name, self._positions, "input")
            try:
                tensors[position] = _tensors.borrow(value, self.inputs[position].type, keep, stream)
            except (BufferError, OverflowError, TypeError, ValueError) as error:
                raise InputError(f'input "{name}" is not a usable tensor: {error}') from error
        return tensors

    def _run(
        self,
        function: Callable[..., int],
        inputs: Mapping[str, Any],
        stream: int,
        seed: int | None,
        wait: bool = True,
    ) -> list[Any]:
        """Returns the outputs that `function` gives."""
        keep: list[object] = []
        tensors = self._borrow(inputs, keep, stream)
        results = self._output_array()
        options = _PLAIN_RUN
        if stream or seed is not None or not wait:
            options = RunOptions(ctypes.sizeof(RunOptions), 0, stream, returns_early=not wait)
            if seed is not None:
                options.seed = ctypes.pointer(ctypes.c_uint64(seed))
        self._with_context(function, options, tensors, len(tensors), results, len(results))
        return _tensors.adopt(results[:], self._output_types, None if wait else stream)

    def _with_context(self, function: Callable[..., int], *arguments: object) -> None:
        try:
            context = self._idle.pop()
        except IndexError:
            context = self._new_context(self.threads)
        try:
            check(function(context, *arguments))
        finally:
            self._idle.append(context)

    def _new_context(self, threads: int) -> ctypes.c_void_p:
        context = ctypes.c_void_p()
        options = ContextOptions(ctypes.sizeof(ContextOptions), threads)
        check(library.smelt_rt_context_create(self._bundle, options, context))
        return context


def load(path: str | os.PathLike[str], threads: int | None = None) -> Model:
    """Loads a bundle. By default a run uses one thread for each core that the process may use.

    A bundle holds native code: load only those that you trust.
    """
    return Model(path, threads)
