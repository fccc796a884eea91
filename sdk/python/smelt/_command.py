"""Runs the `smelt` program against one server, and turns what it prints into values and errors."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Any

from smelt._errors import JobError
from smelt._program import find_program

_WRONG_USAGE = 2


class Command:
    def __init__(self, flags: Sequence[str], secrets: Mapping[str, str]) -> None:
        self._flags = flags
        self._secrets = secrets

    def run(self, words: str, *arguments: str, lenient: bool = False) -> dict[str, Any]:
        """If `lenient`, what a failing command prints counts as its answer."""
        text = ""
        try:
            for line in self.lines(words, *arguments):
                text += line
        except JobError as error:
            answer: dict[str, Any] = json.loads(text) if text.endswith("}\n") else {}
            if lenient and answer:
                return answer
            raise JobError(str(error), answer) from None
        return dict(json.loads(text or "{}"))

    def lines(self, words: str, *arguments: str) -> Generator[str, None, None]:
        with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as errors:
            with _ending_gently(
                subprocess.Popen(
                    [find_program("smelt"), *words.split(), *self._flags, *arguments],
                    env={"SMELT_PYTHON": sys.executable, **os.environ, **self._secrets},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    encoding="utf-8",
                    errors="replace",
                )
            ) as process:
                yield from process.stdout or ()
            if process.returncode == 0:
                return
            errors.seek(0)
            lines = (line for line in errors if not line.startswith("smelt: warning:"))
            message = "".join(lines).removeprefix("smelt: ").rstrip("\n")
        if process.returncode == _WRONG_USAGE:
            raise ValueError(message.partition("\n")[0])
        raise JobError(message or f"smelt ended with status {process.returncode}")


@contextlib.contextmanager
def _ending_gently(process: subprocess.Popen[str]) -> Iterator[subprocess.Popen[str]]:
    """A program that is killed cannot cancel its job, which then runs on for the grace period."""
    with process:
        try:
            yield process
        except BaseException:
            process.terminate()
            raise
