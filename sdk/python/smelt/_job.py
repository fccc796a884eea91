"""A job on a server, by its id."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from smelt._command import Command
from smelt._errors import JobError
from smelt._options import PathLike, to_flags
from smelt._results import Compiled, Optimized


class Job:
    """Comes from a `Client`. A status is jobs.proto's Job, without its result."""

    def __init__(self, command: Command, id: str) -> None:
        self._command = command
        self.id = id

    def __repr__(self) -> str:
        return f"smelt.Job({self.id!r})"

    def status(self) -> dict[str, Any]:
        return self._command.run("jobs show --json", "--", self.id)

    def watch(self) -> Iterator[dict[str, Any]]:
        """The status at each change. The last is done."""
        status = {"done": False}
        try:
            with contextlib.closing(
                self._command.lines("jobs watch --json", "--", self.id)
            ) as lines:
                for line in lines:
                    yield (status := json.loads(line))
        except JobError:
            if not status["done"]:
                raise

    def wait(self, timeout: float | None = None) -> dict[str, Any]:
        """The status once it is done, however it ended. A TimeoutError leaves it running."""
        flags = to_flags({"timeout": timeout})
        status = self._command.run("jobs wait --json", *flags, "--", self.id, lenient=True)
        if not status["done"]:
            raise TimeoutError(f"the job {self.id} is not done after {timeout} s")
        return status

    def fetch(self, path: PathLike, *, debug_dir: PathLike | None = None) -> Optimized | Compiled:
        """Waits, and writes the model or the bundle. Raises JobError unless the job succeeds."""
        flags = [*to_flags({"debug_dir": debug_dir}), f"--output={os.fspath(path)}"]
        report = self._command.run("jobs fetch --json --quiet", *flags, "--", self.id)
        return (Compiled if "bundle" in report else Optimized)(Path(path), report)

    def cancel(self) -> dict[str, Any]:
        return self._command.run("jobs cancel --json", "--", self.id)

    def delete(self) -> None:
        """Forgets a job that is done."""
        self._command.run("jobs delete", "--", self.id)
