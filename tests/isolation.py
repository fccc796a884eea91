"""Keeps an object in a process of its own, which is stopped except during a call.

So a benchmark's engine may spin its threads without slowing another, and has a peak memory of its
own; and generated code may crash without ending the test.
"""

import ctypes
import multiprocessing
import os
import signal
from pathlib import Path

PR_SET_PDEATHSIG = 1


class Failed(Exception):
    """A check failed, or an isolated object raised an exception or died."""


def peak_bytes(pid="self"):
    """The most that a process has had resident, mapped files included; 0 if it has ended."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return int((status.partition("VmHWM:")[2] or "0").split()[0]) * 1024


def _serve(connection, kind, arguments):
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)  # a stopped orphan would stay forever
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    subject = kind(*arguments)
    while True:
        method, arguments = connection.recv()
        try:
            connection.send((getattr(subject, method)(*arguments), None))
        except Exception as error:
            connection.send((None, f"{type(error).__name__}: {error}"))


class Isolated:
    """An object `kind(*arguments)` that lives in another process."""

    def __init__(self, kind, *arguments):
        self.recipe = kind, arguments
        self._start()

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, *self.recipe))
        self.process.start()
        theirs.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.process.kill()
        self.process.join()

    def revive(self):
        """Makes the object anew if its process has ended."""
        if not self.process.is_alive():
            self._start()

    def call(self, method, *arguments, timeout=None):
        os.kill(self.process.pid, signal.SIGCONT)
        try:
            self.connection.send((method, arguments))
            if not self.connection.poll(timeout):
                self.close()
                raise Failed(f"no answer in {timeout} s")
            result, error = self.connection.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            raise Failed(f"its process ended with status {self.process.exitcode}") from None
        os.kill(self.process.pid, signal.SIGSTOP)
        if error:
            raise Failed(error)
        return result
