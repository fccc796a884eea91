"""The keyword arguments of `optimize` and `compile`, and the flags that they stand for."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, TypedDict

from numpy.typing import ArrayLike

PathLike = str | os.PathLike[str]


class ModelOptions(TypedDict, total=False):
    dims: Mapping[str, int]
    shapes: Mapping[str, Sequence[int]]
    separate_dims: Sequence[str]
    inputs: Sequence[str]
    outputs: Sequence[str]
    freeze_initializers: bool


class InspectOptions(ModelOptions, total=False):
    target: str


class Options(ModelOptions, total=False):
    level: Literal[0, 1, 2, 3]
    pipeline: PathLike
    enable: Sequence[str]
    disable: Sequence[str]
    mode: Literal["infer", "train"]
    options: Mapping[str, bool | int | float | str]
    precision: Literal["f32", "bf16", "f16", "tf32", "int8", "int4"]
    calibrate: PathLike | Mapping[str, ArrayLike]
    verify: bool
    verify_inputs: Mapping[str, ArrayLike]
    verify_dims: Mapping[str, int]
    tolerance: float
    seed: int
    no_cache: bool
    debug_dir: PathLike
    dump_before: Sequence[str]
    dump_after: Sequence[str]
    stop_after: int


class OptimizeOptions(Options, total=False):
    opset: int


class CompileOptions(Options, total=False):
    target: str
    fallback: str
    measure: bool
    measure_dims: Mapping[str, int]
    measure_shapes: Mapping[str, Sequence[int]]
    measure_threads: int


# The others are spelled as their keyword is.
_FLAGS = {
    "level": "-O",
    "options": "--option",
    "dims": "--dim",
    "shapes": "--shape",
    "separate_dims": "--separate-dim",
    "verify_inputs": "--verify-input",
    "verify_dims": "--verify-dim",
    "measure_dims": "--measure-dim",
    "measure_shapes": "--measure-shape",
    "plugin_dirs": "--plugin-dir",
}


def to_flags(keywords: Mapping[str, Any]) -> Iterator[str]:
    for keyword, value in keywords.items():
        flag = _FLAGS.get(keyword, "--" + keyword.replace("_", "-"))
        if value is None or isinstance(value, bool):
            yield from [flag] if value else []
            continue
        if isinstance(value, Mapping):
            items = [f"{key}={_spell(item)}" for key, item in value.items()]
        else:
            items = [_spell(item) for item in (value if _is_list(value) else [value])]
        if keyword in ("inputs", "outputs") and _is_list(value):
            items = [item.replace(",", "\\,") for item in items]
        for item in items:
            yield from (flag, item)


def _is_list(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str)


def _spell(value: Any) -> str:
    if isinstance(value, os.PathLike):
        # Without a slash, a pipeline's file would be a name.
        return os.path.abspath(os.fsdecode(value))
    if isinstance(value, bool):
        return str(value).lower()
    return ",".join(map(str, value)) if _is_list(value) else str(value)
