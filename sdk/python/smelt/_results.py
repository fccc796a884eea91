"""What jobs give."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from smelt._model import Model

if TYPE_CHECKING:
    import onnx


class Optimized:
    """The result of `optimize`. `report` is report.proto's Report."""

    def __init__(self, result: Path | onnx.ModelProto, report: dict[str, Any]) -> None:
        self._result = result
        self.path = result if isinstance(result, Path) else None
        self.report = report

    @property
    def model(self) -> onnx.ModelProto:
        """Read from `path` on first use, if there is one."""
        if isinstance(self._result, Path):
            self._result = read_model(self._result)
        return self._result


class Compiled:
    """The result of `compile`. `report` is report.proto's Report."""

    def __init__(self, path: Path, report: dict[str, Any]) -> None:
        self.path = path
        self.report = report

    def load(self, threads: int | None = None) -> Model:
        return Model(self.path, threads)


def read_model(path: Path) -> onnx.ModelProto:
    import onnx

    return onnx.load(path, format="protobuf")
