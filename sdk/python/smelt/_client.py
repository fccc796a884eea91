"""Optimizing and compiling, through the `smelt` program, which does the transfers and retries."""

from __future__ import annotations

import os
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from smelt._command import Command
from smelt._job import Job
from smelt._model import Model
from smelt._options import (
    CompileOptions,
    InspectOptions,
    OptimizeOptions,
    Options,
    PathLike,
    to_flags,
)
from smelt._results import Compiled, Optimized, read_model

if TYPE_CHECKING:
    import onnx
    from typing_extensions import Unpack

    class ONNXProgram(Protocol):
        """What torch.onnx.export returns."""

        def save(self, destination: str, *, external_data: bool) -> None: ...

    ModelLike = PathLike | bytes | onnx.ModelProto | ONNXProgram

_EXTERNAL_DATA_BYTES = 2**30  # with room to spare under protobuf's limit of 2 GB


class Client:
    """Sends jobs to the server at `address`, HOST:PORT or unix:PATH. Safe to share among threads.

    Without an address it uses SMELT_SERVER, or else starts a private daemon for each job, to which
    `plugin_dirs` adds plugins. `tls` trusts the system's authorities, and `tls_ca` only that one.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        token: str | None = None,
        tls: bool = False,
        tls_ca: PathLike | None = None,
        tls_cert: PathLike | None = None,
        tls_key: PathLike | None = None,
        plugin_dirs: Sequence[PathLike] = (),
    ) -> None:
        security = {"tls": tls, "tls_ca": tls_ca, "tls_cert": tls_cert, "tls_key": tls_key}
        flags = list(to_flags({"server": address, "plugin_dirs": plugin_dirs, **security}))
        # Other users can read a process's arguments, but not its environment.
        secrets = {} if token is None else {"SMELT_TOKEN": token, "SMELT_TOKEN_FILE": ""}
        self._command = Command(flags, secrets)

    def optimize(
        self,
        model: ModelLike,
        path: PathLike | None = None,
        **options: Unpack[OptimizeOptions],
    ) -> Optimized:
        """Writes a better ONNX model to `path`, or without one keeps it in memory."""
        _check_keywords(options, OptimizeOptions.__optional_keys__)
        if path is not None:
            return Optimized(Path(path), self._run_job("optimize", model, path, options))
        with tempfile.TemporaryDirectory(prefix="smelt-") as folder:
            result = Path(folder, "model.onnx")
            report = self._run_job("optimize", model, result, options)
            return Optimized(read_model(result), report)

    def compile(
        self, model: ModelLike, path: PathLike, **options: Unpack[CompileOptions]
    ) -> Compiled:
        """Writes a bundle to the folder `path`; by default for this machine's processor."""
        _check_keywords(options, CompileOptions.__optional_keys__)
        return Compiled(Path(path), self._run_job("compile", model, path, options))

    def submit_optimize(self, model: ModelLike, **options: Unpack[OptimizeOptions]) -> Job:
        """Leaves the job to the server, and returns once that has the model."""
        _check_keywords(options, OptimizeOptions.__optional_keys__)
        return self.job(self._run_job("optimize", model, None, options)["id"])

    def submit_compile(self, model: ModelLike, **options: Unpack[CompileOptions]) -> Job:
        """Likewise."""
        _check_keywords(options, CompileOptions.__optional_keys__)
        return self.job(self._run_job("compile", model, None, options)["id"])

    def job(self, id: str) -> Job:
        """Asks the server nothing yet."""
        return Job(self._command, id)

    def jobs(self, limit: int = 50) -> list[dict[str, Any]]:
        """The status of this identity's jobs, or for an admin of all, the newest first."""
        return list(self._command.run("jobs list --json", f"--limit={limit}")["jobs"])

    def inspect(self, model: ModelLike, **options: Unpack[InspectOptions]) -> dict[str, Any]:
        """What a model or a bundle takes, gives and holds: report.proto's Inspection."""
        _check_keywords(options, InspectOptions.__optional_keys__)
        with tempfile.TemporaryDirectory(prefix="smelt-") as folder:
            return self._command.run(
                "inspect --json", *to_flags(options), "--", _as_file(model, folder)
            )

    def describe(self) -> dict[str, Any]:
        """The server's version, limits, plugins, passes and backends: a DescribeResponse."""
        return self._command.run("describe --json")

    def _run_job(
        self,
        command: str,
        model: ModelLike,
        output: PathLike | None,
        options: Options,
    ) -> dict[str, Any]:
        """Without an output it detaches."""
        with tempfile.TemporaryDirectory(prefix="smelt-") as folder:
            inputs = _write_arrays(options.get("verify_inputs") or {}, folder)
            calibration = options.get("calibrate")
            if isinstance(calibration, Mapping):
                calibration = _write_archive(calibration, folder)
            files = {"verify_inputs": inputs, "calibrate": calibration}
            flags = [*to_flags({**options, **files}), "--json", "--quiet"]
            flags.append("--detach" if output is None else f"--output={os.fspath(output)}")
            return self._command.run(command, *flags, "--", _as_file(model, folder))


def optimize(
    model: ModelLike,
    path: PathLike | None = None,
    **options: Unpack[OptimizeOptions],
) -> Optimized:
    """As `Client().optimize`."""
    return Client().optimize(model, path, **options)


def compile(model: ModelLike, path: PathLike, **options: Unpack[CompileOptions]) -> Compiled:
    """As `Client().compile`."""
    return Client().compile(model, path, **options)


def inspect(model: ModelLike, **options: Unpack[InspectOptions]) -> dict[str, Any]:
    """As `Client().inspect`."""
    return Client().inspect(model, **options)


def load_compiled(model: ModelLike, threads: int | None, options: Mapping[str, Any]) -> Model:
    """Leaves no bundle behind. The daemon's cache spares the next process the work."""
    with tempfile.TemporaryDirectory(prefix="smelt-") as folder:
        return compile(model, Path(folder, "bundle"), **options).load(threads)


def _check_keywords(given: Mapping[str, object], known: frozenset[str]) -> None:
    for keyword in given.keys() - known:
        raise TypeError(f"unknown option {keyword!r}; there are {', '.join(sorted(known))}")


def _as_file(model: ModelLike, folder: str) -> str:
    if isinstance(model, str | os.PathLike):
        return os.fspath(model)
    path = os.path.join(folder, "model.onnx")
    if isinstance(model, bytes | bytearray | memoryview):
        Path(path).write_bytes(model)
    elif hasattr(model, "exported_program") and hasattr(model, "save"):
        model.save(path, external_data=True)
    else:
        _write_message(model, path)
    return path


def _write_message(model: object, path: str) -> None:
    import onnx

    if not isinstance(model, onnx.ModelProto):
        kinds = "a path, bytes, an onnx.ModelProto or an ONNXProgram"
        raise TypeError(f"a model is {kinds}, not {type(model).__name__}")
    weights = sum(len(tensor.raw_data) for tensor in model.graph.initializer)
    external = weights > _EXTERNAL_DATA_BYTES
    if external:  # saving moves the weights out of the message
        original, model = model, onnx.ModelProto()
        model.CopyFrom(original)
    onnx.save(model, path, save_as_external_data=external, location="model.onnx.data")


def _write_arrays(arrays: Mapping[str, ArrayLike], folder: str) -> dict[str, Path]:
    paths = {name: Path(folder, f"{number}.npy") for number, name in enumerate(arrays)}
    for name, path in paths.items():
        np.save(path, arrays[name], allow_pickle=False)
    return paths


def _write_archive(arrays: Mapping[str, ArrayLike], folder: str) -> Path:
    """As numpy.savez does, which would take an input named "file" for its own parameter."""
    path = Path(folder, "calibration.npz")
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, array, allow_pickle=False)
    return path
