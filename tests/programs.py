"""Runs the built `smelt` and `smeltd`."""

import contextlib
import json
import os
import subprocess
import time
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BIN = ROOT / "build" / "bin"
LOCAL_COMMANDS = ("run", "bench")


def run_program(name, *args, status=0, env=None, timeout=60, **options):
    """Returns the finished process, with its output as text. A status of None allows any."""
    done = subprocess.run(
        [BIN / name, *map(str, args)],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env={**os.environ, **(env or {})},
        timeout=timeout,
        check=False,
        **options,
    )
    assert status in (None, done.returncode), f"exit status {done.returncode}: {done.stderr}"
    return done


def run_smelt(*args, timeout=600, **options):
    """Without --server, that is with a private daemon."""
    return run_program("smelt", *args, timeout=timeout, **options)


@contextlib.contextmanager
def running_smelt(*args):
    """For a test that disturbs it."""
    command = ["env", "--default-signal=INT", BIN / "smelt", *map(str, args)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(condition, seconds=30):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for path in lists for child in read_proc(path).split()]


def read_proc(path):
    """Empty once the process or the thread has gone."""
    try:
        return Path(path).read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def is_running(pid):
    return read_proc(f"/proc/{pid}/stat").rpartition(") ")[2][:1] not in ("", "Z")


def http_get(url):
    """Through no proxy, whatever the environment says."""
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        return response.read().decode()


class Daemon:
    """A running smeltd, with its store and its log in `folder`."""

    def __init__(self, folder, *flags, env=None, program=BIN / "smeltd", **options):
        self.store = folder / "store"
        self.log_file = folder / "log"
        defaults = {
            "SMELTD_LISTEN": "127.0.0.1:0",
            "SMELTD_METRICS_LISTEN": "127.0.0.1:0",
            "SMELTD_STORE": str(self.store),
        }
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen(
                [program, *map(str, flags)],
                stderr=log,
                env={**os.environ, **defaults, **(env or {})},
                **options,
            )
        try:
            wait_for(lambda: self.events("listening") or self.process.poll() is not None)
            assert self.process.poll() is None, self.log_file.read_text()
        except BaseException:
            self.kill()
            raise
        (started,) = self.events("listening")
        self.address = started["address"]
        self.metrics_address = started["metrics_address"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def smelt(self, command, *args, **options):
        server = [] if command in LOCAL_COMMANDS else ["--server", self.address]
        return run_smelt(command, *server, *args, **options)

    def events(self, name):
        """The log's entries for one kind of event."""
        lines = self.log_file.read_text(errors="replace").splitlines(keepends=True)
        entries = (json.loads(line) for line in lines if line[0] == "{" and line[-1] == "\n")
        return [entry for entry in entries if entry["event"] == name]

    def metrics(self):
        """Every sample, by its name with its labels: 'smelt_reloads_total{result="ok"}'."""
        lines = http_get(f"http://{self.metrics_address}/metrics").splitlines()
        samples = (line.rpartition(" ") for line in lines if not line.startswith("#"))
        return {name: float(value) for name, _, value in samples}

    def workers(self):
        return children(self.process.pid)
